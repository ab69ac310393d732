//! The powers of two that keep a run's weighted samples, and their sums, within `f32`.

use crate::polarization::Mixing;
use crate::report::SampleCounts;
use crate::{Error, Result};

/// Weights, and weights times values, are brought within this many octaves of 1. The rest of the
/// range is left for sums, and for later chunks.
const OCTAVES: f64 = 64.0;
/// Likewise for the weights, if the values are all zero and so say nothing of later ones.
const OCTAVES_WITHOUT_VALUES: f64 = 24.0;
/// An image's factor is multiplied by the taper's correction, and must stay a normal number.
const LEAST_FACTOR: f64 = 1e-34;

/// The scale of each weight group. The first chunk in which a group has weight settles it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WeightScales {
    exponents: [Option<i32>; 4],
    /// Of the used values so far.
    largest_values: [f32; 4],
}

impl WeightScales {
    /// Two factors whose product is the group's scale, which alone may be beyond `f32`.
    pub(super) fn factors(&self, group: usize) -> [f32; 2] {
        let exponent = self.exponent(group);
        [exponent / 2, exponent - exponent / 2].map(|half| 2f32.powi(half))
    }

    fn exponent(&self, group: usize) -> i32 {
        self.exponents[group].unwrap_or(0)
    }

    /// Takes note of a chunk: the counts of each plane, and the largest value of each group.
    /// Returns whether a scale has changed, so that the chunk must be packed again.
    pub(super) fn settle(
        &mut self,
        mixing: &Mixing,
        (counts, largest_values): (&[SampleCounts], [f32; 4]),
        has_weights: bool,
    ) -> bool {
        let mut changed = false;
        for (counts, &group) in counts.iter().zip(&mixing.plane_groups) {
            let largest = &mut self.largest_values[group];
            *largest = largest.max(largest_values[group]);
            if counts.used > 0 && self.exponents[group].is_none() {
                let exponent = match has_weights {
                    true => least_exponent(counts.weight_sum / counts.used as f64, *largest),
                    false => 0,
                };
                self.exponents[group] = Some(exponent);
                changed |= exponent != 0;
            }
        }
        changed
    }

    /// What the gridded sums of a plane in this group are multiplied by.
    pub fn image_factor(&self, group: usize, weight_sum: f64, normalize: bool) -> Result<f32> {
        let scale = 2f64.powi(self.exponent(group));
        if normalize && weight_sum > 0.0 {
            let factor = (weight_sum * scale).recip();
            return (factor >= LEAST_FACTOR)
                .then_some(factor as f32)
                .ok_or(Error::Overflow);
        }
        let brightest = weight_sum * f64::from(self.largest_values[group]);
        match brightest > 0.0 && brightest < LEAST_FACTOR {
            true => Err(Error::Underflow),
            false => Ok(scale.recip() as f32),
        }
    }
}

/// The exponent nearest to zero that serves such weights and values.
fn least_exponent(weight: f64, value: f32) -> i32 {
    let [low, high] = match f64::from(value).log2() {
        f64::NEG_INFINITY => [-OCTAVES_WITHOUT_VALUES, OCTAVES_WITHOUT_VALUES],
        octave => {
            let octave = octave.clamp(-2.0 * OCTAVES, 2.0 * OCTAVES);
            [-OCTAVES - octave.min(0.0), OCTAVES - octave.max(0.0)]
        }
    };
    let octave = weight.log2();
    (octave.clamp(low, high) - octave).round() as i32
}
