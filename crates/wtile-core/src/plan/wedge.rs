//! Shares the planning of a chunk among threads.
//!
//! The rows are divided by direction into *wedges* of the uv plane, which share few boxes, so each
//! wedge is planned by one thread with no merging afterwards.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::boxes::Scratch;
use super::partition::{Cuts, Stretch};
use super::track::{Track, Tracker};
use super::{Chunk, Item, Run, Subgrid};
use crate::layout::{Layout, TileKey};
use crate::memory::Capacity;

/// Runs in a wedge: few enough that its tables stay in a core's cache.
const WEDGE_RUNS: usize = 1 << 17;

/// At worst each run has an item and a subgrid of its own.
pub(super) const BYTES_PER_RUN: usize = size_of::<Run>() + size_of::<Item>() + size_of::<Subgrid>();

pub(super) fn scratch_bytes(capacity: &Capacity) -> usize {
    capacity
        .chunk_runs
        .min(rayon::current_num_threads() * WEDGE_RUNS)
        * Scratch::BYTES_PER_RUN
        + capacity.chunk_rows * size_of::<Track>()
}

/// The subgrids of a wedge that lie in one leaf.
#[derive(Clone, Debug)]
pub(crate) struct LeafGroup {
    pub key: TileKey,
    /// Counted within the wedge.
    pub subgrids: Range<usize>,
    /// The most subgrids that fall on the same cells.
    pub additions: u32,
}

/// A number for each of a plan's lists.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Tally {
    pub runs: usize,
    pub items: usize,
    pub subgrids: usize,
    pub groups: usize,
}

/// One stretch of each of a chunk's lists. It has its own cache lines, since threads fill neighbours.
#[derive(Debug, Default)]
#[repr(align(128))]
#[allow(missing_docs)]
pub struct Wedge {
    /// Where its stretches begin.
    pub start: Tally,
    pub runs: Vec<Run>,
    pub items: Vec<Item>,
    pub subgrids: Vec<Subgrid>,
    pub(crate) groups: Vec<LeafGroup>,
}

impl Wedge {
    /// Where its stretches end.
    pub fn end(&self) -> Tally {
        Tally {
            runs: self.start.runs + self.runs.len(),
            items: self.start.items + self.items.len(),
            subgrids: self.start.subgrids + self.subgrids.len(),
            groups: self.start.groups + self.groups.len(),
        }
    }

    /// The items of one of its subgrids.
    #[inline]
    pub fn items_of(&self, subgrid: &Subgrid) -> &[Item] {
        &self.items[subgrid.first_item as usize - self.start.items..][..subgrid.items as usize]
    }

    /// The runs of one of its items.
    #[inline]
    pub fn runs_of(&self, item: &Item) -> &[Run] {
        &self.runs[item.first_run as usize - self.start.runs..][..item.runs as usize]
    }

    /// Makes its numbers, which count from its own start, count from the chunk's.
    fn renumber(&mut self) {
        for item in &mut self.items {
            item.first_run += self.start.runs as u32;
            item.subgrid += self.start.subgrids as u32;
        }
        for subgrid in &mut self.subgrids {
            subgrid.first_item += self.start.items as u32;
            subgrid.group += self.start.groups as u32;
        }
    }
}

/// Keeps its tables from chunk to chunk, since fresh pages cost more than planning does.
#[derive(Default)]
pub(crate) struct Planner {
    scratch: Mutex<Vec<Scratch>>,
    stretches: Vec<Stretch>,
}

impl Planner {
    /// Deals the chunk's rows out to its wedges.
    pub fn deal(&mut self, layout: &Layout, level: Level, chunk: &mut Chunk) {
        let run_bound = chunk.run_bound;
        let threads = rayon::current_num_threads();
        let shared = (2 * threads).min(run_bound / 4096).max(1);
        let tracker = Tracker::new(layout);
        let cuts = Cuts::new(&tracker, chunk, shared.max(run_bound / WEDGE_RUNS));
        let length = chunk.rows.len().div_ceil(threads).max(1 << 13);
        let count = chunk.rows.len().div_ceil(length);
        self.stretches.resize_with(count, Stretch::default);
        let stretches = self.stretches.par_iter_mut().enumerate();
        stretches.for_each(|(index, stretch)| {
            let rows = index * length..chunk.rows.len().min((index + 1) * length);
            dispatch!(level, simd => stretch.fill(simd, (&tracker, &cuts), chunk, rows));
        });
        chunk.wedges.resize_with(cuts.wedges(), Wedge::default);
    }

    /// Fills the wedges of the chunk that was dealt last. Returns the time that its threads spent, in all.
    pub fn fill(&self, layout: &Layout, level: Level, chunk: &mut Chunk) -> Duration {
        let frequencies = &chunk.band.frequencies;
        let wedges = chunk.wedges.par_iter_mut().enumerate().with_max_len(1);
        let spent = wedges.map(|(index, wedge)| {
            let start = Instant::now();
            let spare = || self.scratch.lock().expect("no planner thread panics");
            let mut scratch = spare().pop().unwrap_or_default();
            for stretch in &self.stretches {
                let tracks = stretch.tracks(index);
                dispatch!(level, simd => scratch.add_tracks(simd, layout, frequencies, tracks));
            }
            scratch.finish(layout, wedge);
            spare().push(scratch);
            start.elapsed()
        });
        let spent = spent.sum();
        let mut start = Tally::default();
        for wedge in &mut chunk.wedges {
            wedge.start = start;
            start = wedge.end();
        }
        chunk.wedges.par_iter_mut().for_each(Wedge::renumber);
        spent
    }
}
