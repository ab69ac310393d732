//! From an A-term configuration to the gridder's terms. Planes are read when they are needed.

mod in_use;
mod joined;
mod regrid;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use wtile::Correlation;
use wtile::aterm::{ATermSettings, ATerms, JonesKind, Product, ScreenAxes};
use wtile_io::aterm_config::read_aterm_config;
use wtile_io::fits::{ScreenKind, SkyGrid};

use crate::polarization::correlations;
use crate::ranks::Ranks;
use crate::selection::Observation;
use in_use::InUse;
use joined::Joined;

/// How far either side of a change of plane its two slots lie, in seconds or Hz.
const SLOT_MARGIN: f64 = 1e-4;

/// The product of all the configured terms.
pub struct Screens {
    product: Product,
    axes: Vec<ScreenAxes>,
    antennas: usize,
    times: [f64; 2],
    in_use: InUse,
    has_tec: bool,
    /// The correlations of every window, if the terms differ by feed and so act on those.
    pub correlations: Option<Vec<Correlation>>,
}

impl Screens {
    /// Checks that each term covers the image and the selected data.
    pub fn open(
        config: &Path,
        observation: &Observation,
        image: &SkyGrid,
        world: &Ranks,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let terms = read_aterm_config(config)?;
        let in_use = InUse::scan(observation, world)?;
        let (mut factors, mut axes) = (Vec::new(), Vec::new());
        for term in &terms {
            let mut open = || {
                let joined = Joined::open(term, observation, image)?;
                axes.push(joined.axes.clone());
                joined.into_term_for(image, &in_use.times, notes)
            };
            factors.push(open().with_context(|| format!("the term {}", term.name))?);
        }
        let product = Product::from_iter(factors);

        let mut shared = None;
        if product.kind() != JonesKind::Scalar {
            observation.check_windows(|window| {
                let its = correlations(&window.correlations)?;
                let first = shared.get_or_insert(its.clone());
                ensure!(*first == its, "diagonal A-terms need one list of correlations, but it has {its:?} and another {first:?}");
                Ok(())
            })?;
        }
        Ok(Self {
            product,
            axes,
            antennas: observation
                .sets
                .iter()
                .map(|selected| selected.set.diameters.len())
                .fold(0, usize::max),
            times: observation.times(),
            in_use,
            has_tec: terms.iter().any(|term| term.kind == ScreenKind::Tec),
            correlations: shared,
        })
    }

    /// The terms for a band with these ascending frequencies.
    pub fn settings(&self, frequencies: Vec<f64>) -> Result<ATermSettings> {
        let times = slots(self.axes.iter().map(|axes| &axes.times[..]), self.times);
        let band = [frequencies[0], frequencies[frequencies.len() - 1]];
        // The ionosphere's phase differs from each channel to the next.
        let candidates = match self.has_tec {
            true => frequencies.clone(),
            false => slots(self.axes.iter().map(|axes| &axes.frequencies[..]), band),
        };
        let mut all = ATermSettings::new(self.product.clone(), self.antennas, times, candidates);
        // Bands with the same slots share a plan, so none may be listed that is left unmeasured.
        let nearest = |&hz: &f64| all.frequencies[all.frequency_slot(hz)];
        all.frequencies = frequencies.iter().map(nearest).collect();
        all.frequencies.dedup();
        let InUse { antennas, times } = &self.in_use;
        Ok(all.only_for(antennas.iter().copied(), times.iter().copied(), frequencies)?)
    }
}

/// Slots for the values from `first` to `last`, such that the nearest slot has the same nearest
/// plane as the value itself, on each of the ascending `axes`.
fn slots<'a>(axes: impl Iterator<Item = &'a [f64]>, [first, last]: [f64; 2]) -> Vec<f64> {
    let mut varying: Vec<_> = axes.filter(|axis| axis.len() > 1).collect();
    varying.dedup();
    match varying[..] {
        [] => vec![first],
        [axis] => {
            let below = axis
                .partition_point(|&plane| plane < first)
                .saturating_sub(1);
            let above = axis
                .partition_point(|&plane| plane <= last)
                .min(axis.len() - 1);
            axis[below..=above].to_vec()
        }
        _ => {
            let changes = varying
                .iter()
                .flat_map(|axis| axis.windows(2))
                .map(|pair| pair[0].midpoint(pair[1]));
            let sides = changes
                .filter(|change| (first..=last).contains(change))
                .flat_map(|change| [change - SLOT_MARGIN, change + SLOT_MARGIN]);
            let mut slots: Vec<_> = sides.chain([first, last]).collect();
            slots.sort_by(f64::total_cmp);
            slots.dedup();
            slots
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nearest(planes: &[f64], value: f64) -> f64 {
        *planes
            .iter()
            .min_by(|a, b| (*a - value).abs().total_cmp(&(*b - value).abs()))
            .unwrap()
    }

    #[test]
    fn a_slot_has_the_planes_of_every_value_that_it_serves() {
        let (even, uneven) = (
            Vec::from_iter((0..40).map(|step| f64::from(step) * 10.0)),
            [-5.0, 7.0, 90.0, 131.0, 500.0],
        );
        for axes in [
            vec![&even[..]],
            vec![&uneven[..], &[3.0]],
            vec![&even[..], &even[..]],
            vec![&even[..], &uneven[..]],
        ] {
            let slots = slots(axes.iter().copied(), [33.0, 170.0]);
            assert!(slots.is_sorted_by(|a, b| a < b) && slots.len() < 40);
            for value in (33..=170).map(f64::from) {
                let slot = nearest(&slots, value);
                assert!(
                    axes.iter()
                        .all(|axis| nearest(axis, slot) == nearest(axis, value)),
                    "{value}"
                );
            }
        }
    }
}
