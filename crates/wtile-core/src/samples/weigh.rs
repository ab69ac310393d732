//! The rule that gives each sample its value and its weight in each lane.

use fearless_simd::{Level, Simd, dispatch, f32x16, f64x8, prelude::*};
use ndarray::{ArrayView3, ArrayViewMut3, Axis, aview1};

use super::{BLOCK, BUNDLE_SAMPLES, Parts, add_product, deal, gather, row_bytes, stretch};
use crate::aterm::JonesKind;
use crate::error::check_shape;
use crate::plan::Band;
use crate::polarization::Mixing;
use crate::report::SampleCounts;
use crate::simd::prefetch;
use crate::visibility::Visibilities;
use crate::{Complex32, Error, Result};

/// A block of one lane of a row or a bundle. Where the weight is zero, so is the value.
pub(super) struct Block<S: Simd> {
    pub lane: usize,
    pub channels: std::ops::Range<usize>,
    pub value: Parts<S>,
    pub weight: f32x16<S>,
}

impl<S: Simd> Block<S> {
    #[inline(always)]
    pub fn weighted(&self) -> Parts<S> {
        [self.value[0] * self.weight, self.value[1] * self.weight]
    }
}

/// A row's stretch of each of the caller's arrays, as `[channel, correlation]`.
struct Inputs<'a> {
    values: &'a [Complex32],
    weights: Option<&'a [f32]>,
    flags: Option<&'a [bool]>,
}

/// Copies of what cannot be read in place: strided rows, and a row's last few channels.
struct Copies {
    values: Vec<Complex32>,
    weights: Vec<f32>,
    flags: Vec<bool>,
    /// In a tail, the values and weights from here on are zero.
    filled: usize,
}

impl Copies {
    fn new(length: usize) -> Self {
        Self {
            values: vec![Complex32::ZERO; length],
            weights: vec![0.0; length],
            flags: vec![false; length],
            filled: 0,
        }
    }
}

/// What has become of the samples of one weight group.
#[derive(Clone, Copy)]
struct Tally<S: Simd> {
    used: u64,
    invalid: u64,
    weight_sum: f64x8<S>,
}

/// Weighs rows, and counts their samples.
pub(super) struct Weigher<'a, S: Simd> {
    simd: S,
    mixing: &'a Mixing,
    visibilities: &'a Visibilities<'a>,
    band: &'a Band,
    row: Copies,
    tail: Copies,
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
    ) -> Self {
        let stride = mixing.correlations.next_power_of_two();
        let tally = Tally {
            used: 0,
            invalid: 0,
            weight_sum: f64x8::splat(simd, 0.0),
        };
        Self {
            simd,
            mixing,
            visibilities,
            band,
            row: Copies::new(stride * band.channels.len().max(BUNDLE_SAMPLES)),
            tail: Copies::new(stride * BLOCK),
            samples: 0,
            tallies: [tally; 4],
        }
    }

    /// The counts so far for a plane.
    pub fn counts(&self, plane: usize) -> SampleCounts {
        let tally = &self.tallies[self.mixing.plane_groups[plane]];
        SampleCounts {
            used: tally.used,
            invalid_data: tally.invalid,
            flagged: self.samples - tally.used - tally.invalid,
            weight_sum: tally.weight_sum.as_slice().iter().sum(),
            ..SampleCounts::default()
        }
    }

    /// Hands every block of a row or a bundle to `take`, and starts to fetch the rows so many further on.
    #[inline(always)]
    pub fn weigh(&mut self, rows: (&[usize], usize), take: impl FnMut(Block<S>)) {
        match self.mixing.correlations {
            1 => self.weigh_with::<1, 2>(rows, take),
            2 => self.weigh_with::<2, 4>(rows, take),
            _ => self.weigh_with::<4, 8>(rows, take),
        }
    }

    /// `C` is the stride of the correlations, and `F` twice that.
    #[inline(always)]
    fn weigh_with<const C: usize, const F: usize>(
        &mut self,
        (rows, rows_ahead): (&[usize], usize),
        mut take: impl FnMut(Block<S>),
    ) {
        let (
            Visibilities {
                data,
                weights,
                flags,
            },
            band,
        ) = (self.visibilities, self.band);
        let inputs = Inputs {
            values: read::<_, C>(data, rows, band, &mut self.row.values),
            weights: weights
                .as_ref()
                .map(|view| read::<_, C>(view, rows, band, &mut self.row.weights)),
            flags: flags
                .as_ref()
                .map(|view| read::<_, C>(view, rows, band, &mut self.row.flags)),
        };
        let ahead = [
            row_bytes(data, rows_ahead),
            weights
                .as_ref()
                .map_or(0, |view| row_bytes(view, rows_ahead)),
            flags.as_ref().map_or(0, |view| row_bytes(view, rows_ahead)),
        ];
        let samples = rows.len() * band.channels.len();
        self.samples += samples as u64;
        let (per_hand, weight_scale) = (self.mixing.hands.recip(), self.mixing.hands.powi(2));
        for first in (0..samples).step_by(BLOCK) {
            let channels = first..samples.min(first + BLOCK);
            inputs.prefetch(self.simd, C * first..C * channels.end, ahead);
            let block = inputs.block(C * first..C * channels.end, &mut self.tail);
            let (values, usable) = block.load::<S, C, F>(self.simd);
            let zero = f32x16::splat(self.simd, 0.0);

            let mut weights = [zero; 4];
            let groups = self.mixing.weight_groups.iter().zip(&mut self.tallies);
            for ((members, tally), weight) in groups.zip(&mut weights) {
                let mut least = usable[members[0] % C];
                for member in &members[1..] {
                    least = least.min(usable[member % C]);
                }
                *weight = least.max(zero) * weight_scale;
                tally.used += u64::from(least.simd_gt(zero).to_bitmask().count_ones());
                tally.invalid += u64::from(least.simd_lt(zero).to_bitmask().count_ones());
                let (low, high) = weight.widen();
                tally.weight_sum += low + high;
            }
            for (index, lane) in self.mixing.lanes.iter().enumerate() {
                let mut sum = [zero; 2];
                for &(correlation, coefficient) in &lane.sources {
                    let value = [
                        values[2 * correlation % F],
                        values[(2 * correlation + 1) % F],
                    ];
                    sum = add_product(sum, coefficient.conj(), value);
                }
                // A select, since NaN times a weight of zero is NaN.
                let weight = weights[lane.weight_group % 4];
                let used = weight.simd_gt(zero);
                take(Block {
                    lane: index,
                    channels: channels.clone(),
                    value: [
                        used.select(sum[0] * per_hand, zero),
                        used.select(sum[1] * per_hand, zero),
                    ],
                    weight,
                });
            }
        }
    }
}

impl<'a> Inputs<'a> {
    #[inline(always)]
    fn prefetch(&self, simd: impl Simd, range: std::ops::Range<usize>, ahead: [usize; 3]) {
        prefetch(simd, self.values.get(range.clone()), ahead[0]);
        prefetch(
            simd,
            self.weights.and_then(|all| all.get(range.clone())),
            ahead[1],
        );
        prefetch(simd, self.flags.and_then(|all| all.get(range)), ahead[2]);
    }

    /// A whole block: these values, or a copy of them followed by weights of zero.
    #[inline(always)]
    fn block<'b>(&'b self, range: std::ops::Range<usize>, tail: &'b mut Copies) -> Inputs<'b> {
        let (length, values) = (range.len(), &self.values[range.clone()]);
        let weights = self.weights.map(|weights| &weights[range.clone()]);
        let flags = self.flags.map(|flags| &flags[range]);
        if length == tail.values.len() {
            return Inputs {
                values,
                weights,
                flags,
            };
        }
        if length < std::mem::replace(&mut tail.filled, length) {
            tail.values.fill(Complex32::ZERO);
            tail.weights.fill(0.0);
        }
        tail.values[..length].copy_from_slice(values);
        match weights {
            Some(weights) => tail.weights[..length].copy_from_slice(weights),
            None => tail.weights[..length].fill(1.0),
        }
        if let Some(flags) = flags {
            tail.flags[..length].copy_from_slice(flags);
        }
        Inputs {
            values: &tail.values,
            weights: Some(&tail.weights),
            flags: flags.and(Some(&tail.flags)),
        }
    }

    /// The parts of each correlation, and its weight: 0 if flagged, and -1 if it or the value is not
    /// a usable number. The smallest over several is then their joint weight, or why they have none.
    #[inline(always)]
    fn load<S: Simd, const C: usize, const F: usize>(
        &self,
        simd: S,
    ) -> ([f32x16<S>; F], [f32x16<S>; C]) {
        let values = deal::<S, F>(simd, bytemuck::cast_slice(self.values));
        let mut usable = match self.weights {
            Some(weights) => deal::<S, C>(simd, weights),
            None => [f32x16::splat(simd, 1.0); C],
        };
        let (zero, invalid) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, -1.0));
        for (index, weight) in usable.iter_mut().enumerate() {
            // Zero times infinity or NaN is NaN, which is not at least zero.
            let checked = values[2 * index].mul_add(
                zero,
                values[2 * index + 1].mul_add(zero, weight.mul_add(zero, *weight)),
            );
            *weight = checked.simd_ge(zero).select(*weight, invalid);
        }
        if let Some(flags) = self.flags {
            let mut raised = [0.0; 4 * BLOCK];
            for (raised, &flag) in raised.iter_mut().zip(&flags[..C * BLOCK]) {
                *raised = f32::from(flag);
            }
            for (weight, raised) in usable.iter_mut().zip(deal::<S, C>(simd, &raised)) {
                *weight = raised.simd_gt(zero).select(zero, *weight);
            }
        }
        (values, usable)
    }
}

/// The band's part of a row, if it is one stretch of memory.
#[inline(always)]
pub(super) fn adjacent<'a, T>(
    view: &ArrayView3<'a, T>,
    row: usize,
    band: &Band,
) -> Option<&'a [T]> {
    let correlations = view.dim().2;
    let values = view
        .index_axis_move(Axis(0), row)
        .to_slice()
        .filter(|_| band.contiguous)?;
    Some(&values[band.channels[0] * correlations..][..band.channels.len() * correlations])
}

/// The band's part of each row in turn, with correlations `C` apart: in place or as a copy.
#[inline(always)]
fn read<'a: 'b, 'b, T: Copy, const C: usize>(
    view: &ArrayView3<'a, T>,
    rows: &[usize],
    band: &Band,
    copy: &'b mut [T],
) -> &'b [T] {
    let in_place = match rows {
        _ if view.dim().2 != C => None,
        &[row] => adjacent(view, row, band),
        _ => stretch(view, rows, band).and_then(|values| view.to_slice()?.get(values)),
    };
    if let Some(values) = in_place {
        return values;
    }
    let copies = copy
        .as_chunks_mut::<C>()
        .0
        .chunks_exact_mut(band.channels.len());
    for (copy, &row) in copies.zip(rows) {
        for (copy, &channel) in copy.iter_mut().zip(&band.channels) {
            for (correlation, value) in copy.iter_mut().enumerate().take(view.dim().2) {
                *value = view[[row, channel, correlation]];
            }
        }
    }
    copy
}

impl Mixing {
    /// Writes the weight that each sample has in each plane, zero where it is left out, and counts
    /// the samples of each plane. If `values` is given, the samples' values in each plane go there,
    /// which needs A-terms that are scalar at most. Both are `[row, channel, plane]`.
    pub fn reduce(
        &self,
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
        let band = Band {
            channels: (0..channels).collect(),
            contiguous: channels > 0,
            ..Band::default()
        };
        let mut lane_values = vec![Complex32::ZERO; self.lanes() * channels];
        let mut lane_weights = vec![0.0; self.lanes() * channels];
        let lane_of = |&group: &usize| {
            self.lanes
                .iter()
                .position(|lane| lane.weight_group == group)
        };
        let weight_lanes: Vec<usize> = self.plane_groups.iter().filter_map(lane_of).collect();
        dispatch!(Level::new(), simd => {
            let mut weigher = Weigher::new(simd, self, visibilities, &band);
            for row in 0..rows {
                weigher.weigh((&[row], 1), #[inline(always)] |block| {
                    let range = block.lane * channels + block.channels.start..block.lane * channels + block.channels.end;
                    gather(block.value, bytemuck::cast_slice_mut(&mut lane_values[range.clone()]));
                    gather([block.weight], &mut lane_weights[range]);
                });
                let mut planes = weights.index_axis_mut(Axis(0), row);
                for (mut plane, lane) in planes.columns_mut().into_iter().zip(&weight_lanes) {
                    plane.assign(&aview1(&lane_weights[lane * channels..][..channels]));
                }
                let Some(values) = &mut values else { continue };
                for (lane, mut plane) in values.index_axis_mut(Axis(0), row).columns_mut().into_iter().enumerate() {
                    plane.assign(&aview1(&lane_values[lane * channels..][..channels]));
                }
            }
            Ok((0..self.planes()).map(|plane| weigher.counts(plane)).collect())
        })
    }
}
