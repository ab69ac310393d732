//! Banded matrices, as dense panels that each add some inputs to sixteen outputs.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, f32x16, prelude::*};

use super::fit::Taps;
use crate::Complex32;
use crate::simd::prefetch;

/// The outputs of a panel. Those beyond the matrix have coefficients of zero.
pub const PANEL_OUTPUTS: usize = 16;
/// The inputs of a panel, and the knots of a grade, are a multiple of this.
pub(super) const STEP: usize = 4;
/// The most inputs of a panel, which keeps its sums short and its coefficients in the cache.
const MAX_INPUTS: usize = 64;
/// Inputs that come from memory are fetched this far ahead.
const BYTES_AHEAD: usize = 4096;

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
    /// The number of its inputs.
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
    /// Appends the matrix from `knots` to `channels`, and returns the range of its panels.
    pub fn add(&mut self, channels: &[Taps], knots: usize) -> [u32; 2] {
        let first_panel = self.list.len() as u32;
        for (first, block) in (0..)
            .step_by(PANEL_OUTPUTS)
            .zip(channels.chunks(PANEL_OUTPUTS))
        {
            let inputs = block[0].first..block[block.len() - 1].knots().end;
            self.push(inputs, knots, first, |knot, output| {
                block.get(output).map_or(0.0, |taps| taps.weight(knot))
            });
        }
        [first_panel, self.list.len() as u32]
    }

    /// Appends the matrix from `channels` to their knots, and returns the range of its panels.
    pub fn add_transpose(&mut self, channels: &[Taps]) -> [u32; 2] {
        let (first_panel, mut start) = (self.list.len() as u32, 0);
        let most = MAX_INPUTS.min(channels.len() / STEP * STEP);
        while let Some(&Taps { first, .. }) = channels.get(start) {
            let fits = |taps: &&Taps| taps.knots().end <= first + PANEL_OUTPUTS;
            let end = start + channels[start..].iter().take(most).take_while(fits).count();
            self.push(start..end, channels.len(), first, |channel, output| {
                channels[channel].weight(first + output)
            });
            start = end;
        }
        [first_panel, self.list.len() as u32]
    }

    /// Pads `inputs` to whole steps, within the `total` that there are.
    fn push(
        &mut self,
        inputs: Range<usize>,
        total: usize,
        first_output: usize,
        coefficient: impl Fn(usize, usize) -> f32,
    ) {
        let count = inputs.len().next_multiple_of(STEP);
        let first = inputs.start.min(total - count);
        self.list.push(Panel {
            first_input: first as u32,
            inputs: count as u32,
            first_output: first_output as u32,
            first_coefficients: self.coefficients.len() as u32,
        });
        let coefficients = (first..first + count).map(|input| match inputs.contains(&input) {
            true => Coefficients(std::array::from_fn(|output| coefficient(input, output))),
            false => Coefficients::zeroed(),
        });
        self.coefficients.extend(coefficients);
    }

    /// Multiplies each lane of `input` by a matrix, into the start of `room`, which must be longer
    /// than the result by a panel's outputs.
    #[inline(always)]
    pub fn apply<'a, S: Simd>(
        &self,
        simd: S,
        [first, end]: [u32; 2],
        [inputs, outputs]: [usize; 2],
        input: &[Complex32],
        room: &'a mut [Complex32],
    ) -> &'a [Complex32] {
        let lanes = input.len() / inputs;
        room[..lanes * outputs + PANEL_OUTPUTS].fill(Complex32::ZERO);
        for panel in &self.list[first as usize..end as usize] {
            let count = panel.inputs as usize;
            let coefficients = &self.coefficients[panel.first_coefficients as usize..][..count];
            for lane in 0..lanes {
                let values = &input[lane * inputs + panel.first_input as usize..][..count];
                let sums = &mut room[lane * outputs + panel.first_output as usize..];
                add_panel(simd, coefficients, values, &mut sums[..PANEL_OUTPUTS]);
            }
        }
        &room[..lanes * outputs]
    }
}

#[inline(always)]
fn add_panel<S: Simd>(
    simd: S,
    coefficients: &[Coefficients],
    values: &[Complex32],
    outputs: &mut [Complex32],
) {
    // Two sums of each part, so that a product need not wait for the one before.
    let mut sums = [[f32x16::splat(simd, 0.0); 2]; 2];
    let steps = coefficients.as_chunks::<STEP>().0.iter();
    for (coefficients, values) in steps.zip(values.as_chunks::<STEP>().0) {
        prefetch(simd, Some(values), BYTES_AHEAD);
        for index in 0..STEP {
            let column = f32x16::from_slice(simd, &coefficients[index].0);
            let [re, im] = &mut sums[index % 2];
            *re = column.mul_add(values[index].re, *re);
            *im = column.mul_add(values[index].im, *im);
        }
    }
    let (low, high) = (sums[0][0] + sums[1][0]).interleave(sums[0][1] + sums[1][1]);
    let (first, second) = bytemuck::cast_slice_mut(outputs).split_at_mut(PANEL_OUTPUTS);
    (f32x16::from_slice(simd, first) + low).store_slice(first);
    (f32x16::from_slice(simd, second) + high).store_slice(second);
}
