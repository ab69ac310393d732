//! Finds the support that A-terms need: the least with which every slot in use holds its accuracy.
//!
//! `probe.rs` measures the error of one function of the sky, and `slot.rs` decides from such errors
//! whether all pairs of antennas are served.

mod probe;
mod slot;

use rayon::prelude::*;

use super::ATermSettings;
use crate::layout::Layout;
use crate::report::{Progress, ProgressCallback};
use crate::{Error, Result};
use probe::Probe;
use slot::{Effort, Slot};

/// About the terms that are probed between two reports of progress: enough for every thread.
const TERMS_AT_ONCE: usize = 256;

/// The layout for these A-terms. `layout_with` makes one for a given support.
pub fn layout_for(
    aterms: &ATermSettings,
    progress: Option<&ProgressCallback>,
    layout_with: impl Fn(usize) -> Result<Layout>,
) -> Result<Layout> {
    aterms.check()?;
    let mut search = Search {
        aterms,
        antennas: aterms.used_antennas(),
        slots: scattered(aterms.used_slots()),
        progress,
        layout_with: &layout_with,
    };
    let Some(stated) = aterms.support else {
        return search.least_from(0);
    };
    // The bound may ask for more than the terms need, so it alone never overrules the caller.
    let layout = layout_with(stated)?;
    if search.further_support(&layout, Effort::AllPairs)?.is_none() {
        return Ok(layout);
    }
    let needed = search.least_from(stated + 1)?.subgrid.aterm_support;
    Err(Error::SupportTooSmall { stated, needed })
}

/// In steps of the golden ratio, so that the roughest stretch of time or frequency comes early.
fn scattered<T>(items: Vec<T>) -> Vec<T> {
    let key = |index: u32| index.wrapping_mul(0x9E37_79B9);
    let mut keyed = Vec::from_iter((0..).map(key).zip(items));
    keyed.sort_by_key(|its| its.0);
    keyed.into_iter().map(|its| its.1).collect()
}

struct Search<'a> {
    aterms: &'a ATermSettings,
    antennas: Vec<usize>,
    /// Indices of a time and a frequency. The one that failed last is first.
    slots: Vec<[usize; 2]>,
    progress: Option<&'a ProgressCallback>,
    layout_with: &'a dyn Fn(usize) -> Result<Layout>,
}

impl<'a> Search<'a> {
    fn least_from(&mut self, least: usize) -> Result<Layout> {
        match self.widen(least, Effort::Bounded) {
            // The bound is at most about twice too wide, and nothing is refused on its word alone.
            Err(Error::ATermsTooRough { limit }) => {
                self.widen(least.max(limit / 2), Effort::AllPairs)
            }
            outcome => outcome,
        }
    }

    fn widen(&mut self, mut support: usize, effort: Effort) -> Result<Layout> {
        loop {
            let layout = (self.layout_with)(support).map_err(|error| match support {
                0 => error,
                _ => Error::ATermsTooRough { limit: support - 1 },
            })?;
            match self.further_support(&layout, effort)? {
                Some(cells) => support += cells,
                None => return Ok(layout),
            }
        }
    }

    /// The cells that the first slot to fail with this layout lacks, unless all hold.
    fn further_support(&mut self, layout: &Layout, effort: Effort) -> Result<Option<usize>> {
        let terms = self.antennas.len() * self.slots.len();
        let probe = Probe::new(layout, self.aterms, terms);
        let at_once = TERMS_AT_ONCE.min(slot::terms_held(&probe));
        let at_once = (at_once / self.antennas.len().max(1)).max(1);
        let mut done = 0;
        while done < self.slots.len() {
            let check_in = self.check_in(done);
            check_in()?;
            // The first goes alone, as it is the likeliest to fail.
            let count = if done == 0 {
                1
            } else {
                at_once.min(self.slots.len() - done)
            };
            let antennas = &self.antennas;
            let lacking = |&at: &[usize; 2]| {
                Slot::new(&probe, antennas, at, effort, &check_in)?.cells_lacking()
            };
            let lacking: Vec<_> =
                (self.slots[done..][..count].par_iter().map(lacking)).collect::<Result<_>>()?;
            let worst = (lacking.into_iter().zip(done..)).max();
            if let Some((cells @ 1.., index)) = worst {
                // Those that have held with this layout will most likely hold with the next.
                self.slots.swap(done, index);
                self.slots.rotate_left(done);
                return Ok(Some(cells));
            }
            done += count;
        }
        self.check_in(done)().map(|()| None)
    }

    /// What reports that so many slots are done, and fails if the caller cancels.
    fn check_in(&self, done: usize) -> impl Fn() -> Result<()> + Sync + use<'a> {
        let progress = Progress {
            slots_done: done as u64,
            slots_given: self.slots.len() as u64,
            ..Progress::default()
        };
        let callback = self.progress;
        move || progress.tell(callback)
    }
}
