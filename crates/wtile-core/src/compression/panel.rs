//! Banded matrices, as dense panels that each take some inputs to sixteen outputs.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, f32x16, prelude::*};

use super::fit::Taps;
use crate::Complex32;
use crate::backend::Direction;
use crate::simd::{BYTES_AHEAD, prefetch};

/// The outputs of a panel. Those beyond the matrix have coefficients of zero.
pub const PANEL_OUTPUTS: usize = 16;
/// A panel that compresses begins this many knots after the one before, and completes that many.
pub(super) const KNOT_STEP: usize = 4;

/// What one input adds to each output of its panel.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Coefficients(pub [f32; PANEL_OUTPUTS]);

/// Adjacent inputs of a matrix, for adjacent outputs.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Panel {
    /// Its first input.
    pub first_input: u32,
    /// The number of its inputs, which may be none.
    pub inputs: u32,
    /// Its first output.
    pub first_output: u32,
    /// Where the coefficients of its first input are. Those of the others follow.
    pub first_coefficients: u32,
}

/// The panels of several matrices.
#[derive(Debug, Default)]
pub(super) struct Panels {
    pub list: Vec<Panel>,
    pub coefficients: Vec<Coefficients>,
}

impl Panels {
    /// Appends the matrix from `channels` to `knots`, and returns the range of its panels.
    pub fn add_compressing(&mut self, channels: &[Taps], knots: usize) -> [u32; 2] {
        let (first_panel, mut start) = (self.list.len() as u32, 0);
        for first in (0..knots).step_by(KNOT_STEP) {
            let below = |knot: usize| channels[start..].partition_point(|taps| taps.first < knot);
            // Inputs go in pairs, and those that begin at the next panel's first knot fit this one too.
            let paired = below(first + KNOT_STEP).next_multiple_of(2);
            let end = start + paired.min(below(first + KNOT_STEP + 1));
            self.push(start..end, first, |channel, output| {
                channels[channel].weight(first + output)
            });
            start = end;
        }
        [first_panel, self.list.len() as u32]
    }

    /// Appends its transpose, likewise.
    pub fn add_expanding(&mut self, channels: &[Taps]) -> [u32; 2] {
        let first_panel = self.list.len() as u32;
        let firsts = (0..).step_by(PANEL_OUTPUTS);
        for (first, block) in firsts.zip(channels.chunks(PANEL_OUTPUTS)) {
            let (start, end) = (block[0].first, block[block.len() - 1].knots().end);
            // Knots are even in number, so there is room for whole pairs.
            let extra = (end - start) % 2;
            let knots = if start > 0 {
                start - extra..end
            } else {
                0..end + extra
            };
            self.push(knots, first, |knot, output| {
                block.get(output).map_or(0.0, |taps| taps.weight(knot))
            });
        }
        [first_panel, self.list.len() as u32]
    }

    fn push(
        &mut self,
        inputs: Range<usize>,
        first_output: usize,
        coefficient: impl Fn(usize, usize) -> f32,
    ) {
        self.list.push(Panel {
            first_input: inputs.start as u32,
            inputs: inputs.len() as u32,
            first_output: first_output as u32,
            first_coefficients: self.coefficients.len() as u32,
        });
        let column = |input| Coefficients(std::array::from_fn(|output| coefficient(input, output)));
        self.coefficients.extend(inputs.map(column));
    }

    /// Multiplies `N` lanes by a matrix, and their imaginary parts by `sign`.
    #[inline(always)]
    pub fn apply<S: Simd, const N: usize>(
        &self,
        simd: S,
        (direction, [first, end]): (Direction, [u32; 2]),
        (input, sign): (&[Complex32], f32),
        output: &mut [Complex32],
    ) {
        let (inputs, outputs) = (input.len() / N, output.len() / N);
        let zero = f32x16::splat(simd, 0.0);
        let mut open = [[zero; 2]; N];
        for panel in &self.list[first as usize..end as usize] {
            let count = panel.inputs as usize;
            let coefficients = &self.coefficients[panel.first_coefficients as usize..][..count];
            let values = &input[panel.first_input as usize..];
            let sums = multiply::<S, N>(simd, coefficients, values, inputs);
            for lane in 0..N {
                let rest =
                    &mut output[lane * outputs + panel.first_output as usize..(lane + 1) * outputs];
                let [re, im] = sums[lane];
                if direction == Direction::Image {
                    let [open_re, open_im] = &mut open[lane];
                    *open_re = open_re.slide::<KNOT_STEP>(zero) + re;
                    *open_im = im.mul_add(sign, open_im.slide::<KNOT_STEP>(zero));
                    let complete = open_re.zip_low(*open_im).split().0;
                    complete.store_slice(bytemuck::cast_slice_mut(&mut rest[..KNOT_STEP]));
                } else {
                    let whole = rest.first_chunk::<PANEL_OUTPUTS>();
                    prefetch(simd, whole.map(|whole| &whole[..]), BYTES_AHEAD);
                    crate::samples::gather([re, im * sign], bytemuck::cast_slice_mut(rest));
                }
            }
        }
    }
}

/// For each lane: the real and imaginary parts of a panel's outputs. Lanes are `stride` apart.
#[inline(always)]
fn multiply<S: Simd, const N: usize>(
    simd: S,
    coefficients: &[Coefficients],
    values: &[Complex32],
    stride: usize,
) -> [[f32x16<S>; 2]; N] {
    let mut lanes = [&values[..0]; N];
    for (lane, own) in lanes.iter_mut().enumerate() {
        *own = &values[lane * stride..][..coefficients.len()];
    }
    // Odd and even inputs have their own sums, so that a product need not wait for the one before.
    let [mut even, mut odd] = [[[f32x16::splat(simd, 0.0); 2]; N]; 2];
    let (pairs, last) = coefficients.as_chunks::<2>();
    for (index, [first, second]) in pairs.iter().enumerate() {
        for lane in 0..N {
            let pair = &lanes[lane].as_chunks::<2>().0[index];
            prefetch(simd, Some(pair), BYTES_AHEAD);
            add_column(simd, &mut even[lane], first, pair[0]);
            add_column(simd, &mut odd[lane], second, pair[1]);
        }
    }
    for lane in 0..N {
        if let [last] = last {
            add_column(simd, &mut even[lane], last, lanes[lane][2 * pairs.len()]);
        }
        even[lane] = [even[lane][0] + odd[lane][0], even[lane][1] + odd[lane][1]];
    }
    even
}

#[inline(always)]
fn add_column<S: Simd>(
    simd: S,
    [re, im]: &mut [f32x16<S>; 2],
    column: &Coefficients,
    value: Complex32,
) {
    let column = f32x16::from_slice(simd, &column.0);
    (*re, *im) = (column.mul_add(value.re, *re), column.mul_add(value.im, *im));
}
