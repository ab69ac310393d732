//! The rule that gives each sample its value and its weight in each lane.

use fearless_simd::{Level, Simd, dispatch, f32x16, f64x8, prelude::*, u32x16};
use ndarray::{ArrayViewMut3, Axis, aview1};

use super::inputs::{Copies, Inputs};
use super::{BLOCK, Parts, STRIP_SAMPLES, WeightScales, add_product, gather, is_bundled};
use crate::aterm::JonesKind;
use crate::error::check_shape;
use crate::plan::Band;
use crate::polarization::{Lane, Mixing};
use crate::report::SampleCounts;
use crate::simd::Line;
use crate::visibility::Visibilities;
use crate::{Complex32, Error, Result};

/// One block of samples, with a vector for each part of each correlation.
#[derive(Clone, Copy)]
struct Dealt<S: Simd> {
    values: [Parts<S>; 4],
    /// As [`Inputs::load`] gives them.
    weights: [f32x16<S>; 4],
}

impl<S: Simd> Dealt<S> {
    #[inline(always)]
    fn fill<const C: usize, const F: usize>(&mut self, simd: S, block: Inputs) {
        let (values, weights) = block.load::<S, C, F>(simd);
        self.values.as_flattened_mut()[..F].copy_from_slice(&values);
        self.weights[..C].copy_from_slice(&weights);
    }
}

/// What has become of the samples of one weight group.
#[derive(Clone, Copy)]
struct Tally<S: Simd> {
    used: u32x16<S>,
    invalid: u32x16<S>,
    /// Of the least weights, with no factor.
    weight_sum: f64x8<S>,
    largest_value: f32x16<S>,
}

impl<S: Simd> Tally<S> {
    /// Gives each sample of a strip the least weight among the group's `members`, times both `factors`.
    #[inline(always)]
    fn join(
        &mut self,
        simd: S,
        (members, factors): (&[usize], [f32; 2]),
        strip: &[Dealt<S>],
        joint: &mut [Line],
    ) {
        let member = |index: usize| members[index.min(members.len() - 1)] % 4;
        let [a, b, c, d] = [member(0), member(1), member(2), member(3)];
        let (zero, mut tally) = (f32x16::splat(simd, 0.0), *self);
        for (Dealt { weights, .. }, joint) in strip.iter().zip(joint) {
            let least = weights[a].min(weights[b]).min(weights[c].min(weights[d]));
            let weight = least.max(zero);
            (weight * factors[0] * factors[1]).store_slice(&mut joint.0);
            tally.used = least.simd_gt(zero).select(tally.used + 1, tally.used);
            tally.invalid = least.simd_lt(zero).select(tally.invalid + 1, tally.invalid);
            let (low, high) = weight.widen();
            tally.weight_sum += low + high;
        }
        *self = tally;
    }
}

/// Weighs a row or a bundle at a time, and counts their samples.
pub(super) struct Weigher<'a, S: Simd> {
    /// Whether the values are multiplied by their weights.
    applies_weights: bool,
    /// For each weight group: what its least weights are multiplied by, one after the other.
    factors: [[f32; 2]; 4],
    simd: S,
    mixing: &'a Mixing,
    visibilities: &'a Visibilities<'a>,
    band: &'a Band,
    row: Copies,
    tail: Copies,
    strip: [Dealt<S>; STRIP_SAMPLES / BLOCK],
    /// The room for each lane and weight group.
    blocks: usize,
    values: Vec<[Line; 2]>,
    weights: Vec<Line>,
    samples: u64,
    tallies: [Tally<S>; 4],
}

impl<'a, S: Simd> Weigher<'a, S> {
    #[inline(always)]
    pub fn new(
        simd: S,
        mixing: &'a Mixing,
        visibilities: &'a Visibilities<'a>,
        band: &'a Band,
        scales: WeightScales,
    ) -> Self {
        let stride = mixing.correlations.next_power_of_two();
        let room = if is_bundled(band) {
            STRIP_SAMPLES
        } else {
            band.channels.len()
        };
        let (zero, blocks) = (f32x16::splat(simd, 0.0), room.div_ceil(BLOCK));
        let dealt = Dealt {
            values: [[zero; 2]; 4],
            weights: [zero; 4],
        };
        let tally = Tally {
            used: u32x16::splat(simd, 0),
            invalid: u32x16::splat(simd, 0),
            weight_sum: f64x8::splat(simd, 0.0),
            largest_value: zero,
        };
        Self {
            applies_weights: true,
            factors: std::array::from_fn(|group| {
                let [first, second] = scales.factors(group);
                [first, second * mixing.weight_factor()]
            }),
            simd,
            mixing,
            visibilities,
            band,
            row: Copies::new(stride * room),
            tail: Copies::new(stride * BLOCK),
            strip: [dealt; _],
            blocks,
            values: bytemuck::zeroed_vec(mixing.lanes() * blocks),
            weights: bytemuck::zeroed_vec(mixing.weight_groups.len() * blocks),
            samples: 0,
            tallies: [tally; 4],
        }
    }

    /// The latest values of all lanes, each padded to whole blocks. Where the weight is zero, so is the value.
    #[inline(always)]
    pub fn lanes(&self) -> &[Complex32] {
        bytemuck::cast_slice(&self.values)
    }

    #[inline(always)]
    pub fn lane(&self, lane: usize) -> &[Complex32] {
        bytemuck::cast_slice(&self.values[lane * self.blocks..][..self.blocks])
    }

    /// The latest weights of a weight group, padded likewise.
    #[inline(always)]
    pub fn weights(&self, group: usize) -> &[f32] {
        bytemuck::cast_slice(&self.weights[group * self.blocks..][..self.blocks])
    }

    /// The counts so far for a plane.
    pub fn counts(&self, plane: usize) -> SampleCounts {
        let tally = &self.tallies[self.mixing.plane_groups[plane]];
        let total = |counts: u32x16<S>| counts.as_slice().iter().copied().map(u64::from).sum();
        let (used, invalid_data) = (total(tally.used), total(tally.invalid));
        SampleCounts {
            used,
            invalid_data,
            flagged: self.samples - used - invalid_data,
            weight_sum: tally.weight_sum.as_slice().iter().sum::<f64>()
                * f64::from(self.mixing.weight_factor()),
            ..SampleCounts::default()
        }
    }

    /// For each weight group: the largest part of any used value so far, before weighting.
    pub fn largest_values(&self) -> [f32; 4] {
        (self.tallies).map(|tally| {
            tally
                .largest_value
                .as_slice()
                .iter()
                .copied()
                .fold(0.0, f32::max)
        })
    }

    /// Weighs a row or a bundle, and starts to fetch the rows so many further on.
    #[inline(always)]
    pub fn weigh(&mut self, rows: &[usize], rows_ahead: usize) {
        match self.mixing.correlations {
            1 => self.weigh_with::<1, 2>(rows, rows_ahead),
            2 => self.weigh_with::<2, 4>(rows, rows_ahead),
            _ => self.weigh_with::<4, 8>(rows, rows_ahead),
        }
    }

    /// `C` is the stride of the correlations, and `F` twice that. It goes strip by strip, so that the
    /// choices of correlations stay outside the loops over blocks.
    #[inline(always)]
    fn weigh_with<const C: usize, const F: usize>(&mut self, rows: &[usize], rows_ahead: usize) {
        let (simd, mixing) = (self.simd, self.mixing);
        let inputs = Inputs::of::<C>(self.visibilities, rows, self.band, &mut self.row);
        let ahead = Inputs::bytes_ahead(self.visibilities, rows_ahead);
        let samples = rows.len() * self.band.channels.len();
        self.samples += samples as u64;
        for first in (0..samples).step_by(STRIP_SAMPLES) {
            let length = STRIP_SAMPLES.min(samples - first);
            let (strip, whole) = (&mut self.strip[..length.div_ceil(BLOCK)], length / BLOCK);
            for (index, dealt) in strip[..whole].iter_mut().enumerate() {
                let block = inputs.part(C * (first + index * BLOCK), C * BLOCK);
                block.prefetch(simd, ahead);
                dealt.fill::<C, F>(simd, block);
            }
            if let Some(dealt) = strip.get_mut(whole) {
                let rest = inputs.part(C * (first + whole * BLOCK), C * (length % BLOCK));
                rest.prefetch(simd, ahead);
                dealt.fill::<C, F>(simd, rest.padded(&mut self.tail));
            }
            let start = |index: usize| index * self.blocks + first / BLOCK;
            let groups = mixing.weight_groups.iter().zip(&mut self.tallies);
            for (group, (members, tally)) in groups.enumerate() {
                let joint = &mut self.weights[start(group)..];
                tally.join(simd, (members, self.factors[group]), strip, joint);
            }
            for (index, lane) in mixing.lanes.iter().enumerate() {
                let weights = &self.weights[start(lane.weight_group)..];
                let how = (lane, mixing.hands.recip(), self.applies_weights);
                let largest = &mut self.tallies[lane.weight_group].largest_value;
                *largest = fill_lane(
                    simd,
                    how,
                    (strip, weights),
                    &mut self.values[start(index)..],
                    *largest,
                );
            }
        }
    }
}

/// Writes a strip of a lane: `scale` times its mix of the correlations. Returns `largest`, raised
/// to the parts of the used values.
#[inline(always)]
fn fill_lane<S: Simd>(
    simd: S,
    (lane, scale, applies_weights): (&Lane, f32, bool),
    (strip, weights): (&[Dealt<S>], &[Line]),
    values: &mut [[Line; 2]],
    mut largest: f32x16<S>,
) -> f32x16<S> {
    let source = |&(correlation, coefficient): &(usize, Complex32)| {
        (correlation % 4, coefficient.conj() * scale)
    };
    let (one, other) = (source(&lane.sources[0]), lane.sources.get(1).map(source));
    let zero = f32x16::splat(simd, 0.0);
    for ((dealt, weight), values) in strip.iter().zip(weights).zip(values) {
        let mut sum = add_product([zero; 2], one.1, dealt.values[one.0]);
        if let Some((correlation, coefficient)) = other {
            sum = add_product(sum, coefficient, dealt.values[correlation]);
        }
        let weight = f32x16::from_slice(simd, &weight.0);
        // A select, since NaN times a weight of zero is NaN.
        let used = weight.simd_gt(zero);
        sum = [used.select(sum[0], zero), used.select(sum[1], zero)];
        if applies_weights {
            largest = largest.max(sum[0].abs().max(sum[1].abs()));
            sum = [sum[0] * weight, sum[1] * weight];
        }
        gather(sum, bytemuck::cast_slice_mut(values));
    }
    largest
}

impl Mixing {
    /// A sample's weight in a plane is this times the least weight of its correlations.
    pub fn weight_factor(&self) -> f32 {
        self.hands.powi(2)
    }

    /// Writes the weight that each sample has in each plane, zero where it is left out, and counts
    /// the samples of each plane. If `values` is given, the samples' values in each plane go there,
    /// which needs A-terms that are scalar at most. Both are `[row, channel, plane]`.
    ///
    /// It fails if a weight is then beyond `f32`, which [`Mixing::least_weights`] avoids.
    pub fn reduce(
        &self,
        visibilities: &Visibilities,
        mut weights: ArrayViewMut3<f32>,
        values: Option<ArrayViewMut3<Complex32>>,
    ) -> Result<Vec<SampleCounts>> {
        let factor = self.weight_factor();
        let counts = self.reduce_with(factor, visibilities, weights.view_mut(), values)?;
        let may_overflow = |counts: &SampleCounts| counts.weight_sum > f64::from(f32::MAX);
        if counts.iter().any(may_overflow) && weights.iter().any(|weight| weight.is_infinite()) {
            return Err(Error::invalid(
                "a weight",
                format!("over {:.1e}", f32::MAX / factor),
                format!("finite when multiplied by {factor}; scale the weights down"),
            ));
        }
        Ok(counts)
    }

    /// The weights of [`Mixing::reduce`], not yet multiplied by [`Mixing::weight_factor`].
    pub fn least_weights(
        &self,
        visibilities: &Visibilities,
        weights: ArrayViewMut3<f32>,
    ) -> Result<()> {
        self.reduce_with(1.0, visibilities, weights, None).map(drop)
    }

    fn reduce_with(
        &self,
        factor: f32,
        visibilities: &Visibilities,
        mut weights: ArrayViewMut3<f32>,
        mut values: Option<ArrayViewMut3<Complex32>>,
    ) -> Result<Vec<SampleCounts>> {
        let (rows, channels, _) = visibilities.data.dim();
        visibilities.check([rows, channels, self.correlations])?;
        check_shape(
            "the planes' weights",
            weights.shape(),
            &[rows, channels, self.planes()],
        )?;
        if let Some(values) = &values {
            check_shape("the planes' values", values.shape(), weights.shape())?;
            if let Some(kind) = self.jones.filter(|&kind| kind != JonesKind::Scalar) {
                let expected = "scalar, for values to be reduced to planes";
                return Err(Error::invalid(
                    "the kind of A-term",
                    format!("{kind:?}"),
                    expected,
                ));
            }
        }
        if channels == 0 {
            return Ok(vec![SampleCounts::default(); self.planes()]);
        }
        let band = Band {
            channels: (0..channels).collect(),
            contiguous: true,
            ..Band::default()
        };
        dispatch!(Level::new(), simd => {
            let mut weigher = Weigher::new(simd, self, visibilities, &band, WeightScales::default());
            (weigher.applies_weights, weigher.factors) = (false, [[1.0, factor]; 4]);
            for row in 0..rows {
                weigher.weigh(&[row], 1);
                let mut planes = weights.index_axis_mut(Axis(0), row);
                for (mut plane, &group) in planes.columns_mut().into_iter().zip(&self.plane_groups) {
                    plane.assign(&aview1(&weigher.weights(group)[..channels]));
                }
                let Some(values) = &mut values else { continue };
                for (lane, mut plane) in values.index_axis_mut(Axis(0), row).columns_mut().into_iter().enumerate() {
                    plane.assign(&aview1(&weigher.lane(lane)[..channels]));
                }
            }
            Ok((0..self.planes()).map(|plane| weigher.counts(plane)).collect())
        })
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array3;

    use super::*;
    use crate::polarization::{Correlation, Polarization};

    #[test]
    fn rows_of_any_length_reduce_to_planes() {
        let planes = [Polarization::Q, Polarization::U];
        let mixing = Mixing::new(&Correlation::LINEAR, &planes, None).unwrap();
        for channels in [0, 1, 16, STRIP_SAMPLES + 5] {
            let data = Array3::from_shape_fn((3, channels, 4), |(row, channel, correlation)| {
                Complex32::new(((row + channel) * correlation) as f32, 1.0)
            });
            let given = Array3::from_shape_fn(data.dim(), |(_, channel, correlation)| {
                (channel + correlation) as f32
            });
            let visibilities = Visibilities::new(data.view()).with_weights(given.view());
            let mut weights = Array3::zeros((3, channels, 2));
            let mut values = Array3::zeros(weights.dim());
            let counts = mixing.reduce(&visibilities, weights.view_mut(), Some(values.view_mut()));
            assert_eq!(counts.unwrap()[1].used, 3 * channels as u64);
            for ((row, channel, plane), &value) in values.indexed_iter() {
                let expected = match (plane, channel) {
                    (0, 0) => Complex32::ZERO,
                    (0, _) => Complex32::new(-1.5 * (row + channel) as f32, 0.0),
                    _ => Complex32::new(1.5 * (row + channel) as f32, 1.0),
                };
                assert_eq!(value, expected);
                assert_eq!(
                    weights[[row, channel, plane]],
                    4.0 * (channel + plane) as f32
                );
            }
        }
    }
}
