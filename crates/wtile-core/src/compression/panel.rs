//! Banded matrices, as dense panels that each take some inputs to sixteen outputs.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, f32x16, mask32x16, prelude::*, u8x64};

use super::Resampling;
use super::fit::Taps;
use crate::Complex32;
use crate::backend::Direction;
use crate::samples::{Parts, gather};
use crate::simd::{BYTES_AHEAD, Line, prefetch};

/// The outputs of a panel. Those beyond the matrix have coefficients of zero.
pub const PANEL_OUTPUTS: usize = 16;
/// The inputs of a panel that compresses, and the most knots by which it begins after the one before.
pub(super) const STEP: usize = 8;

/// From any offset, the indices that move a vector's bytes down by that many.
static BYTE_NUMBERS: [u8; 128] = {
    let (mut numbers, mut byte) = ([0; 128], 0);
    while byte < 128 {
        numbers[byte] = byte as u8 % 64;
        byte += 1;
    }
    numbers
};

/// What one input adds to each output of its panel.
pub type Coefficients = Line;

/// Adjacent inputs of a matrix, for adjacent outputs.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Panel {
    /// Its first input.
    pub first_input: u32,
    /// The number of its inputs. It is even.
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
    /// Appends the matrix from `channels` to their knots, and returns the range of its panels.
    pub fn add_compressing(&mut self, channels: &[Taps]) -> [u32; 2] {
        let (first_panel, mut start, mut first) = (self.list.len() as u32, 0, 0);
        while let Some(next) = channels.get(start) {
            first = next.first.min(first + STEP);
            let fits = |taps: &&Taps| taps.knots().end <= first + PANEL_OUTPUTS;
            let own = start..start + channels[start..].iter().take(STEP).take_while(fits).count();
            let first_input = start.min(channels.len() - STEP);
            self.push(first_input..first_input + STEP, first, |channel, output| {
                f32::from(own.contains(&channel)) * channels[channel].weight(first + output)
            });
            start = own.end;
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
        let column = |input| Line(std::array::from_fn(|output| coefficient(input, output)));
        self.coefficients.extend(inputs.map(column));
    }

    /// The panels in a range, and the coefficients from theirs on.
    #[inline(always)]
    fn range(&self, [first, end]: [u32; 2]) -> (&[Panel], &[Coefficients]) {
        let panels = &self.list[first as usize..end as usize];
        (
            panels,
            &self.coefficients[panels[0].first_coefficients as usize..],
        )
    }

    /// Multiplies `N` lanes by the matrix that has these panels.
    #[inline(always)]
    pub fn apply<S: Simd, const N: usize>(
        &self,
        simd: S,
        matrix: ([u32; 2], Resampling),
        input: &[Complex32],
        output: &mut [Complex32],
    ) {
        match matrix.1.direction {
            Direction::Image => self.compress::<S, N>(simd, matrix, input, output),
            Direction::Predict => self.expand::<S, N>(simd, matrix, input, output),
        }
    }

    #[inline(always)]
    fn compress<S: Simd, const N: usize>(
        &self,
        simd: S,
        (panels, how): ([u32; 2], Resampling),
        channels: &[Complex32],
        knots: &mut [Complex32],
    ) {
        let (panels, coefficients) = self.range(panels);
        let (mut channels, mut knots) = (lanes::<N>(channels), lanes_mut::<N>(knots));
        let zero = f32x16::splat(simd, 0.0);
        // The sums at the latest panel's knots stay in registers, and move along with the panels.
        let (mut open, mut first, mut passed) = ([[zero; 2]; N], 0, 0);
        for (panel, coefficients) in panels.iter().zip(coefficients.as_chunks::<STEP>().0) {
            let skipped = panel.first_input - std::mem::replace(&mut passed, panel.first_input);
            let mut sums = [[zero; 2]; N];
            let mut values = [&[Complex32::ZERO; STEP]; N];
            for lane in 0..N {
                channels[lane] = &channels[lane][skipped as usize..];
                values[lane] = channels[lane]
                    .first_chunk()
                    .expect("a panel lies within its row");
            }
            for step in 0..STEP {
                for lane in 0..N {
                    add_column(
                        simd,
                        &mut sums[lane],
                        &coefficients[step],
                        values[lane][step],
                    );
                }
            }
            let advance = (panel.first_output as usize - first).min(STEP);
            let moved = u8x64::from_slice(simd, &BYTE_NUMBERS[advance * size_of::<f32>()..][..64]);
            let stays = mask32x16::from_bitmask(simd, 0xffff >> advance);
            for lane in 0..N {
                prefetch(simd, Some(&values[lane][..]), how.ahead);
                let [re, im] = open[lane];
                if let Some(complete) = knots[lane].get_mut(first..first + STEP) {
                    re.zip_low(im * how.sign())
                        .store_slice(bytemuck::cast_slice_mut(complete));
                }
                let [new_re, new_im] = sums[lane];
                open[lane] = [
                    stays.select(new_re + re.swizzle_dyn(moved), new_re),
                    stays.select(new_im + im.swizzle_dyn(moved), new_im),
                ];
            }
            first = panel.first_output as usize;
        }
        for (knots, [re, im]) in knots.iter_mut().zip(open) {
            // The last channel reaches the last knot, so none lies beyond its panel.
            gather(
                [re, im * how.sign()],
                bytemuck::cast_slice_mut(&mut knots[first..]),
            );
        }
    }

    #[inline(always)]
    fn expand<S: Simd, const N: usize>(
        &self,
        simd: S,
        (panels, how): ([u32; 2], Resampling),
        knots: &[Complex32],
        channels: &mut [Complex32],
    ) {
        let (knots, channels) = (lanes::<N>(knots), lanes_mut::<N>(channels));
        let (panels, mut coefficients) = self.range(panels);
        for panel in panels {
            let (first, count) = (panel.first_input as usize, panel.inputs as usize);
            let own = coefficients
                .split_off(..count)
                .expect("each panel has its own");
            let pairs = own.as_chunks::<2>().0;
            let mut values = [&[][..]; N];
            for lane in 0..N {
                values[lane] = &knots[lane][first..].as_chunks::<2>().0[..pairs.len()];
            }
            // Odd and even knots have their own sums, so that a product need not wait for the one before.
            let mut sums = [[[f32x16::splat(simd, 0.0); 2]; 2]; N];
            for pair in 0..pairs.len() {
                for lane in 0..N {
                    let (columns, values) = (&pairs[pair], &values[lane][pair]);
                    add_column(simd, &mut sums[lane][0], &columns[0], values[0]);
                    add_column(simd, &mut sums[lane][1], &columns[1], values[1]);
                }
            }
            for lane in 0..N {
                let ([even, odd], rest) = (
                    sums[lane],
                    &mut channels[lane][panel.first_output as usize..],
                );
                prefetch(simd, values[lane].get(..1), BYTES_AHEAD);
                prefetch(
                    simd,
                    Some(&rest[..rest.len().min(PANEL_OUTPUTS)]),
                    how.ahead,
                );
                gather(
                    [even[0] + odd[0], (even[1] + odd[1]) * how.sign()],
                    bytemuck::cast_slice_mut(rest),
                );
            }
        }
    }
}

#[inline(always)]
fn lanes<const N: usize>(values: &[Complex32]) -> [&[Complex32]; N] {
    let length = values.len() / N;
    std::array::from_fn(|lane| &values[lane * length..][..length])
}

#[inline(always)]
fn lanes_mut<const N: usize>(mut values: &mut [Complex32]) -> [&mut [Complex32]; N] {
    let length = values.len() / N;
    std::array::from_fn(|_| values.split_off_mut(..length).expect("they are this long"))
}

#[inline(always)]
fn add_column<S: Simd>(simd: S, [re, im]: &mut Parts<S>, column: &Coefficients, value: Complex32) {
    let column = f32x16::from_slice(simd, &column.0);
    (*re, *im) = (column.mul_add(value.re, *re), column.mul_add(value.im, *im));
}
