//! Track compression: a row's channels stand in for fewer *knots*.
//!
//! At each pixel, a row's phase grows in proportion to frequency. If it turns only a few times
//! across the band at every pixel of the image, each channel's phasor is a fixed mix of the phasors
//! at a few knot frequencies. So a prediction is made at the knots and *expanded* to the channels,
//! and the transpose *compresses* the samples before they are gridded.

mod cache;
mod fit;
mod panel;

use bytemuck::{Pod, Zeroable};
pub(crate) use cache::Cache;
use fearless_simd::{Simd, f32x16, prelude::*};
pub use panel::{Coefficients, PANEL_OUTPUTS, Panel};
use rayon::prelude::*;

use self::fit::Knots;
use self::panel::{Panels, STEP};
use crate::Complex32;
use crate::backend::Direction;
use crate::simd::prefetch;

/// The most knots for each channel. More would save less than they cost.
const FINEST_SHARE: f64 = 0.7;
/// Each grade has this share of the knots of the next finer one.
const GRADE_STEP: f64 = 0.8;
/// Fewer knots follow hardly any phase.
const FEWEST_KNOTS: usize = 4;
/// Shorter bands do not fill a panel, and have no knots.
pub(crate) const FEWEST_CHANNELS: usize = STEP;
/// The most grades with knots. The coarsest has about one for 32 channels, and fewer save little.
const KNOT_GRADES: usize = 15;
/// The most grades, that of the channels themselves included.
pub const MAX_GRADES: usize = KNOT_GRADES + 1;

/// One choice of samples for a row.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Grade {
    /// The number of its knots, or of the channels.
    pub length: u32,
    /// To compress, and to expand: its first panel, and one past its last. The channels have none.
    pub panels: [[u32; 2]; 2],
}

/// What to do with the lanes of one row.
#[derive(Clone, Copy)]
pub(crate) struct Resampling {
    /// From channels to the grade's samples when imaging, and back when predicting.
    pub direction: Direction,
    pub grade: usize,
    pub lanes: usize,
    /// Whether to conjugate them.
    pub mirrored: bool,
    /// The bytes from its channels to those that should be fetched meanwhile.
    pub ahead: usize,
}

impl Resampling {
    /// For a row that is not mirrored, and whose channels are in the cache.
    #[inline(always)]
    pub fn new(direction: Direction, grade: usize, lanes: usize) -> Self {
        Self {
            direction,
            grade,
            lanes,
            mirrored: false,
            ahead: 0,
        }
    }

    #[inline(always)]
    fn sign(&self) -> f32 {
        if self.mirrored { -1.0 } else { 1.0 }
    }
}

/// The grades of one band. They depend on its channels' places within it, not on their frequencies.
#[derive(Debug, Default)]
pub struct Compression {
    /// From the fewest knots up. The last is the channels themselves.
    pub grades: Vec<Grade>,
    /// For each grade: where its samples lie, from -½ to ½ across the band.
    positions: Vec<Vec<f64>>,
    /// For each grade with knots: the most turns of phase across the band that it can follow.
    max_turns: Vec<f64>,
    panels: Panels,
}

impl Compression {
    /// `channels` ascend from -½ to ½.
    fn new(channels: Vec<f64>, epsilon: f64) -> Self {
        let count = |step: usize| {
            let share = FINEST_SHARE * GRADE_STEP.powi(step as i32);
            (share * channels.len() as f64) as usize / 2 * 2
        };
        let mut counts: Vec<usize> = (0..KNOT_GRADES).rev().map(count).collect();
        counts.retain(|&count| count >= FEWEST_KNOTS && channels.len() >= FEWEST_CHANNELS);
        counts.dedup();
        let fitted = counts.into_par_iter().map(|count| {
            let knots = Knots::new(count, epsilon);
            (knots.interpolate(&channels), knots)
        });
        let mut compression = Self::default();
        for (taps, knots) in fitted.collect::<Vec<_>>() {
            let length = knots.positions.len();
            compression.grades.push(Grade {
                length: length as u32,
                panels: [
                    compression.panels.add_compressing(&taps),
                    compression.panels.add_expanding(&taps),
                ],
            });
            compression.positions.push(knots.positions);
            compression.max_turns.push(knots.max_turns);
        }
        compression.grades.push(Grade {
            length: channels.len() as u32,
            ..Grade::zeroed()
        });
        compression.positions.push(channels);
        compression.panels.list.shrink_to_fit();
        compression.panels.coefficients.shrink_to_fit();
        compression
    }

    /// The panels of all grades.
    pub fn panels(&self) -> &[Panel] {
        &self.panels.list
    }

    /// The coefficients of all panels.
    pub fn coefficients(&self) -> &[Coefficients] {
        &self.panels.coefficients
    }

    /// For each grade with knots: where they lie, from -½ to ½ across the band.
    pub(crate) fn knots(&self) -> &[Vec<f64>] {
        &self.positions[..self.max_turns.len()]
    }

    /// The coarsest grade for a row whose phase turns this often across the band.
    #[inline(always)]
    pub(crate) fn grade_for(&self, turns: f64) -> usize {
        self.max_turns.iter().filter(|&&max| max < turns).count()
    }

    /// Takes a row's lanes from one form to the other. Those of channels may be padded alike.
    #[inline(always)]
    pub(crate) fn resample<S: Simd>(
        &self,
        simd: S,
        how: Resampling,
        input: &[Complex32],
        output: &mut [Complex32],
    ) {
        if how.grade == self.max_turns.len() {
            let channels = self.channels().len();
            let [from, to] = [input.len(), output.len()].map(|length| length / how.lanes);
            for lane in 0..how.lanes {
                copy(
                    simd,
                    how,
                    &input[lane * from..][..channels],
                    &mut output[lane * to..][..channels],
                );
            }
            return;
        }
        let matrix = (self.grades[how.grade].panels[how.direction as usize], how);
        // The lanes share each load of coefficients.
        match how.lanes {
            1 => self.panels.apply::<S, 1>(simd, matrix, input, output),
            2 => self.panels.apply::<S, 2>(simd, matrix, input, output),
            3 => self.panels.apply::<S, 3>(simd, matrix, input, output),
            _ => self.panels.apply::<S, 4>(simd, matrix, input, output),
        }
    }

    /// The host memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let positions = self.positions.iter().map(|grade| size_of_val(&grade[..]));
        size_of::<Self>()
            + size_of_val(self.panels())
            + size_of_val(self.coefficients())
            + positions.sum::<usize>()
    }

    fn channels(&self) -> &[f64] {
        &self.positions[self.max_turns.len()]
    }
}

/// Resamples a lane that has no knots.
#[inline(always)]
fn copy<S: Simd>(simd: S, how: Resampling, from: &[Complex32], to: &mut [Complex32]) {
    let signs = f32x16::from_fn(simd, |index| [1.0, how.sign()][index % 2]);
    let ((from, from_rest), (to, to_rest)) = (from.as_chunks::<8>(), to.as_chunks_mut::<8>());
    for (from, to) in from.iter().zip(to) {
        let channels = if how.direction == Direction::Image {
            from
        } else {
            &*to
        };
        prefetch(simd, Some(channels), how.ahead);
        let values = f32x16::from_slice(simd, bytemuck::cast_slice(from));
        (values * signs).store_slice(bytemuck::cast_slice_mut(to));
    }
    for (from, to) in from_rest.iter().zip(to_rest) {
        *to = Complex32::new(from.re, from.im * how.sign());
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use fearless_simd::{Level, dispatch};
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::Complex64;
    use crate::plan::MAX_BAND_CHANNELS;

    fn bands() -> Vec<Vec<f64>> {
        let mut rng = StdRng::seed_from_u64(1);
        let even = |count: usize| (0..count).map(|c| 1e8 + 1e4 * c as f64).collect();
        let mut uneven: Vec<f64> = (0..301).map(|_| rng.random::<f64>().powi(3)).collect();
        uneven.sort_by(f64::total_cmp);
        let two_ends = (0..90).map(|c| f64::from(c + 5000 * (c / 45))).collect();
        let mut bands = vec![
            uneven,
            two_ends,
            vec![1e8; 20],
            vec![1e8; MAX_BAND_CHANNELS],
        ];
        bands.extend([8, 17, 80, 768, MAX_BAND_CHANNELS].map(even));
        bands
    }

    fn resample(
        tables: &Compression,
        (direction, grade): (Direction, usize),
        input: &[Complex32],
    ) -> Vec<Complex32> {
        let mut lengths = [tables.channels().len(), tables.knots()[grade].len()];
        lengths.rotate_left(direction as usize);
        let lanes = input.len() / lengths[0];
        let mut output = vec![Complex32::from(f32::NAN); lanes * lengths[1]];
        dispatch!(Level::new(), simd => tables.resample(simd, Resampling::new(direction, grade, lanes), input, &mut output));
        output
    }

    #[test]
    fn every_grade_follows_a_phasor_up_to_its_limit() {
        for (band, epsilon) in bands()
            .iter()
            .flat_map(|b| [1e-2, 1e-4, 1e-5].map(|e| (b, e)))
        {
            let tables = Cache::default().get(band, epsilon);
            assert!(tables.bytes() <= Cache::BYTES / 2);
            assert!(!tables.knots().is_empty() && tables.max_turns.is_sorted());
            for (grade, knots) in tables.knots().iter().enumerate() {
                for share in [0.0, 0.37, 0.8, 0.93, -1.0] {
                    let turns = share * tables.max_turns[grade];
                    assert!(tables.grade_for(turns.abs()) <= grade);
                    let phasor = |x: &f64| {
                        let z = Complex64::cis(TAU * turns * x);
                        Complex32::new(z.re as f32, z.im as f32)
                    };
                    let at_knots: Vec<_> = knots.iter().map(phasor).collect();
                    let expanded = resample(&tables, (Direction::Predict, grade), &at_knots);
                    assert_eq!(expanded.len(), band.len());
                    for (value, x) in expanded.iter().zip(tables.channels()) {
                        let error = f64::from((value - phasor(x)).norm()) / epsilon;
                        assert!(error < 0.6, "{error} of {epsilon}, {} knots", knots.len());
                    }
                }
            }
        }
    }

    #[test]
    fn compressing_is_the_transpose_of_expanding() {
        let mut rng = StdRng::seed_from_u64(2);
        let mut three_lanes = |length: usize| -> Vec<Complex32> {
            let draw = |_| Complex32::new(rng.random(), rng.random());
            (0..3 * length).map(draw).collect()
        };
        let dot = |a: &[Complex32], b: &[Complex32]| -> f64 {
            a.iter()
                .zip(b)
                .map(|(a, b)| f64::from((a * b.conj()).re))
                .sum()
        };
        for band in bands() {
            let tables = Cache::default().get(&band, 1e-4);
            for (grade, knots) in tables.knots().iter().enumerate() {
                let (at_knots, at_channels) = (three_lanes(knots.len()), three_lanes(band.len()));
                let expanded = resample(&tables, (Direction::Predict, grade), &at_knots);
                let compressed = resample(&tables, (Direction::Image, grade), &at_channels);
                let ratio = dot(&expanded, &at_channels) / dot(&at_knots, &compressed);
                assert!((ratio - 1.0).abs() < 1e-6, "{ratio}");
            }
        }
    }
}
