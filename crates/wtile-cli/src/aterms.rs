//! From an A-term configuration to the gridder's terms. Planes are read when they are needed.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ndarray::{Array3, Axis, Zip};
use wtile::aterm::{
    ATermSettings, ATerms, JonesKind, PlaneIndex, Product, Screen, ScreenAxes, TecScreen,
};
use wtile::{Complex32, Correlation, ImageGeometry};
use wtile_io::aterm_config::{Term, read_aterm_config};
use wtile_io::fits::{ScreenFile, ScreenKind};

use crate::gridder::geometry;
use crate::polarization::correlations;
use crate::selection::Observation;

/// How far either side of a change of plane its two slots lie, in seconds or Hz.
const SLOT_MARGIN: f64 = 1e-4;

/// The product of all the configured terms.
pub struct Screens {
    product: Product,
    axes: Vec<ScreenAxes>,
    antennas: usize,
    times: [f64; 2],
    has_tec: bool,
    /// The correlations of every window, if the terms differ by feed and so act on those.
    pub correlations: Option<Vec<Correlation>>,
}

impl Screens {
    pub fn open(config: &Path, observation: &Observation) -> Result<Self> {
        let terms = read_aterm_config(config)?;
        let (mut factors, mut axes) = (Vec::new(), Vec::new());
        for term in &terms {
            let joined = Joined::open(term, observation)?;
            axes.push(joined.axes.clone());
            factors.push(
                joined
                    .into_term()
                    .with_context(|| term.images[0].display().to_string())?,
            );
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
            has_tec: terms.iter().any(|term| term.kind == ScreenKind::Tec),
            correlations: shared,
        })
    }

    /// The terms for a band with these ascending frequencies.
    pub fn settings(&self, frequencies: Vec<f64>) -> ATermSettings {
        let times = slots(self.axes.iter().map(|axes| &axes.times[..]), self.times);
        let band = [frequencies[0], frequencies[frequencies.len() - 1]];
        // The ionosphere's phase differs from each channel to the next.
        let frequencies = match self.has_tec {
            true => frequencies,
            false => slots(self.axes.iter().map(|axes| &axes.frequencies[..]), band),
        };
        ATermSettings::new(self.product.clone(), self.antennas, times, frequencies)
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

/// The files of one term, joined along time.
struct Joined {
    files: Vec<ScreenFile>,
    axes: ScreenAxes,
    /// For each of the axes' times, its file and its index there.
    time_planes: Vec<[usize; 2]>,
    /// For each of the axes' frequencies, its index in the files.
    frequency_planes: Vec<usize>,
}

/// The values in ascending order, and their labels in that order.
fn ascending<T>(mut labelled: Vec<(f64, T)>) -> (Vec<f64>, Vec<T>) {
    labelled.sort_by(|a, b| a.0.total_cmp(&b.0));
    labelled.into_iter().unzip()
}

impl Joined {
    fn open(term: &Term, observation: &Observation) -> Result<Self> {
        let files = term
            .images
            .iter()
            .map(|path| ScreenFile::open(path, term.kind))
            .collect::<Result<Vec<_>, _>>()?;
        let (first, name) = (&files[0], term.images[0].display());
        for (file, path) in files.iter().zip(&term.images) {
            let same_band = term.kind == ScreenKind::Tec || file.frequencies == first.frequencies;
            ensure!(
                file.grid.has_pixels_of(&first.grid)
                    && file.antennas == first.antennas
                    && same_band,
                "{} differs from {name} in its pixels, antennas or frequencies",
                path.display()
            );
        }
        for set in observation.sets.iter().map(|selected| &selected.set) {
            let (covered, antennas) = (first.antennas, set.diameters.len());
            ensure!(
                covered == 1 || covered == antennas,
                "{name} has {covered} antennas, but {} has {antennas}",
                set.path.display()
            );
        }
        let (centre, phase_centre) = (first.grid.centre, observation.centre);
        ensure!(
            first.grid.is_centred_on(phase_centre),
            "{name} is centred on {centre}, but the phase centre of the data is {phase_centre}"
        );

        let planes = files.iter().enumerate().flat_map(|(index, file)| {
            file.times
                .values()
                .zip(0..)
                .map(move |(time, plane)| (time, [index, plane]))
        });
        let (times, time_planes) = ascending(planes.collect());
        let [start, end] = observation.times();
        if let ([a, b, ..], [.., y, z]) = (&times[..], &times[..]) {
            let date = |time: f64| wtile_io::utc_text(time).unwrap_or(time.to_string());
            ensure!(
                2.0 * a - b <= start && end <= 2.0 * z - y,
                "the term {} ({name}) runs from {} to {}, but the data from {} to {}",
                term.name,
                date(*a),
                date(*z),
                date(start),
                date(end)
            );
        }
        let (frequencies, frequency_planes) =
            ascending(first.frequencies.values().zip(0..).collect());
        let [l, m, _] = phase_centre.cosines_of(centre);
        let geometry = ImageGeometry {
            shift: [first.grid.shift[0] + l, first.grid.shift[1] + m],
            ..geometry(&first.grid)
        };
        let axes = ScreenAxes {
            geometry,
            antennas: first.antennas,
            times,
            frequencies,
        };
        Ok(Self {
            files,
            axes,
            time_planes,
            frequency_planes,
        })
    }

    /// [part, y, x].
    fn read(&self, at: PlaneIndex) -> wtile_io::Result<Array3<f32>> {
        let [file, time] = self.time_planes[at.time];
        self.files[file].planes(time, self.frequency_planes[at.frequency], at.antenna)
    }

    fn into_term(self) -> Result<Arc<dyn ATerms>> {
        let axes = self.axes.clone();
        Ok(match self.files[0].kind {
            ScreenKind::Tec => Arc::new(TecScreen::lazy(
                axes.geometry,
                axes.times,
                axes.antennas,
                move |at, mut tec| {
                    tec.assign(&self.read(at)?.index_axis(Axis(0), 0));
                    Ok(())
                },
            )?),
            ScreenKind::Diagonal => Arc::new(Screen::lazy(
                axes,
                JonesKind::Diagonal,
                move |at, mut gains| {
                    let parts = self.read(at)?;
                    for (feed, gains) in gains.outer_iter_mut().enumerate() {
                        let [re, im] =
                            [0, 1].map(|part| parts.index_axis(Axis(0), 2 * feed + part));
                        Zip::from(gains)
                            .and(re)
                            .and(im)
                            .for_each(|gain, &re, &im| *gain = Complex32::new(re, im));
                    }
                    Ok(())
                },
            )?),
        })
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
