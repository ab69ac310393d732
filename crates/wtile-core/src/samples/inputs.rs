//! Reads rows from the caller's arrays, whatever their strides.

use fearless_simd::{Simd, f32x16, prelude::*};
use ndarray::{ArrayView3, Axis};

use super::{BLOCK, deal, row_bytes, stretch};
use crate::Complex32;
use crate::plan::Band;
use crate::simd::prefetch;
use crate::visibility::Visibilities;

/// Some samples of each of the caller's arrays, as `[sample, correlation]`.
pub(super) struct Inputs<'a> {
    values: &'a [Complex32],
    weights: Option<&'a [f32]>,
    flags: Option<&'a [bool]>,
}

/// Copies of what cannot be read in place: strided rows, and a row's last few channels.
pub(super) struct Copies {
    values: Vec<Complex32>,
    weights: Vec<f32>,
    flags: Vec<bool>,
    /// In a tail, the values and weights from here on are zero.
    filled: usize,
}

impl Copies {
    pub fn new(length: usize) -> Self {
        Self {
            values: vec![Complex32::ZERO; length],
            weights: vec![0.0; length],
            flags: vec![false; length],
            filled: 0,
        }
    }
}

impl<'a> Inputs<'a> {
    /// The band's part of these rows, with correlations `C` apart.
    #[inline(always)]
    pub fn of<const C: usize>(
        Visibilities {
            data,
            weights,
            flags,
        }: &Visibilities<'a>,
        rows: &[usize],
        band: &Band,
        copies: &'a mut Copies,
    ) -> Self {
        Self {
            values: read::<_, C>(data, rows, band, &mut copies.values),
            weights: weights
                .as_ref()
                .map(|view| read::<_, C>(view, rows, band, &mut copies.weights)),
            flags: flags
                .as_ref()
                .map(|view| read::<_, C>(view, rows, band, &mut copies.flags)),
        }
    }

    /// The bytes that so many `rows` span in each array.
    #[inline(always)]
    pub fn bytes_ahead(
        Visibilities {
            data,
            weights,
            flags,
        }: &Visibilities,
        rows: usize,
    ) -> [usize; 3] {
        [
            row_bytes(data, rows),
            weights.as_ref().map_or(0, |view| row_bytes(view, rows)),
            flags.as_ref().map_or(0, |view| row_bytes(view, rows)),
        ]
    }

    #[inline(always)]
    pub fn part(&self, first: usize, length: usize) -> Self {
        Self {
            values: &self.values[first..][..length],
            weights: self.weights.map(|all| &all[first..][..length]),
            flags: self.flags.map(|all| &all[first..][..length]),
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, simd: impl Simd, ahead: [usize; 3]) {
        prefetch(simd, Some(self.values), ahead[0]);
        prefetch(simd, self.weights, ahead[1]);
        prefetch(simd, self.flags, ahead[2]);
    }

    /// A whole block: a copy of these values, followed by weights of zero.
    #[inline(always)]
    pub fn padded<'b>(&self, tail: &'b mut Copies) -> Inputs<'b> {
        let length = self.values.len();
        if length < std::mem::replace(&mut tail.filled, length) {
            tail.values.fill(Complex32::ZERO);
            tail.weights.fill(0.0);
        }
        tail.values[..length].copy_from_slice(self.values);
        match self.weights {
            Some(weights) => tail.weights[..length].copy_from_slice(weights),
            None => tail.weights[..length].fill(1.0),
        }
        if let Some(flags) = self.flags {
            tail.flags[..length].copy_from_slice(flags);
        }
        Inputs {
            values: &tail.values,
            weights: Some(&tail.weights),
            flags: self.flags.and(Some(&tail.flags)),
        }
    }

    /// The parts of each correlation, and its weight: 0 if flagged, and -1 if it or the value is not
    /// a usable number. The smallest over several is then their joint weight, or why they have none.
    #[inline(always)]
    pub fn load<S: Simd, const C: usize, const F: usize>(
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
    for (correlation, plane) in view.axis_iter(Axis(2)).enumerate() {
        let samples = copy.as_chunks_mut::<C>().0;
        for (copy, &row) in samples.chunks_exact_mut(band.channels.len()).zip(rows) {
            let values = plane.row(row);
            for (copy, &channel) in copy.iter_mut().zip(&band.channels) {
                copy[correlation] = values[channel];
            }
        }
    }
    copy
}
