//! The pieces that two-dimensional transforms are made of.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{Level, Simd, dispatch, f64x8, prelude::*};
use rustfft::Fft;
use wtile_core::Complex32;

use crate::aligned::Aligned;

/// Columns that are transposed at once: one cache line.
pub const BLOCK: usize = 8;

/// A one-dimensional transform. Forward is `exp(−2πi…)`.
pub type Plan = Arc<dyn Fft<f32>>;

/// One thread's lines and the scratch to transform them.
pub struct Lines<'a> {
    plan: &'a Plan,
    pub values: Aligned<Complex32>,
    scratch: Aligned<Complex32>,
}

impl<'a> Lines<'a> {
    pub fn new(plan: &'a Plan, values: usize) -> Self {
        Self {
            plan,
            values: Aligned::new(values),
            scratch: Aligned::new(plan.get_inplace_scratch_len()),
        }
    }

    pub fn transform(&mut self, line: &mut [Complex32]) {
        self.plan.process_with_scratch(line, &mut self.scratch);
    }

    /// Transforms the line that begins at `start` in `values`.
    pub fn transform_own(&mut self, start: usize) -> &mut [Complex32] {
        let line = &mut self.values[start..][..self.plan.len()];
        self.plan.process_with_scratch(line, &mut self.scratch);
        line
    }
}

/// The stride for lines of `length`: room to read a block from any column, and not a power of two,
/// which would put a column in one cache set.
pub fn padded(length: usize) -> usize {
    length.next_multiple_of(2 * BLOCK) + 3 * BLOCK
}

/// Sets `lines[j][i] = row(i)[column + j]` for each `i` below `count`.
pub fn transpose_block<'a>(
    level: Level,
    (row, count): (impl Fn(usize) -> &'a [Complex32], usize),
    column: usize,
    lines: &mut [&mut [Complex32]],
) {
    dispatch!(level, simd => transpose_with(simd, &row, count, column, lines));
}

#[inline(always)]
fn transpose_with<'a, S: Simd>(
    simd: S,
    row: &impl Fn(usize) -> &'a [Complex32],
    count: usize,
    column: usize,
    lines: &mut [&mut [Complex32]],
) {
    let whole = count / BLOCK * BLOCK;
    for top in (0..whole).step_by(BLOCK) {
        // A complex value travels as one 64-bit lane.
        let mut block = [f64x8::splat(simd, 0.0); BLOCK];
        for (i, vector) in block.iter_mut().enumerate() {
            let values: [Complex32; BLOCK] = row(top + i)[column..][..BLOCK]
                .try_into()
                .expect("one block");
            *vector = f64x8::load_array(simd, bytemuck::cast(values));
        }
        for _ in 0..BLOCK.ilog2() {
            let old = block;
            for i in 0..BLOCK / 2 {
                (block[2 * i], block[2 * i + 1]) = old[i].interleave(old[i + BLOCK / 2]);
            }
        }
        for (line, vector) in lines.iter_mut().zip(block) {
            let values: [Complex32; BLOCK] = bytemuck::cast(vector.to_array());
            line[top..][..BLOCK].copy_from_slice(&values);
        }
    }
    for i in whole..count {
        for (line, &value) in lines.iter_mut().zip(&row(i)[column..]) {
            line[i] = value;
        }
    }
}

/// Cuts `length` values that begin at `start` in a periodic axis into stretches that do not wrap,
/// none longer than `longest`. Each comes as its range in the values and its start in the axis.
pub fn stretches(
    start: usize,
    length: usize,
    period: usize,
    longest: usize,
) -> impl Iterator<Item = (Range<usize>, usize)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = (start + done) % period;
        let range = done..done + (length - done).min(period - at).min(longest);
        done = range.end;
        (!range.is_empty()).then_some((range, at))
    })
}

/// Adds `values` to the periodic `line` from `start` on.
#[inline(always)]
pub fn add_wrapped(line: &mut [Complex32], start: usize, values: &[Complex32]) {
    for (range, at) in stretches(start, values.len(), line.len(), usize::MAX) {
        line[at..]
            .iter_mut()
            .zip(&values[range])
            .for_each(|(cell, value)| *cell += value);
    }
}

/// Reads `values` from the periodic `line` from `start` on.
#[inline(always)]
pub fn read_wrapped(line: &[Complex32], start: usize, values: &mut [Complex32]) {
    for (range, at) in stretches(start, values.len(), line.len(), usize::MAX) {
        values[range.clone()].copy_from_slice(&line[at..][..range.len()]);
    }
}
