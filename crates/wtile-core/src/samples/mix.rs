//! Makes correlations from predicted lanes.

use fearless_simd::{Simd, f32x16, prelude::*};

use super::{BLOCK, add_product, deal, gather};
use crate::Complex32;
use crate::polarization::Mixing;
use crate::simd::{Line, prefetch};

pub(super) struct Mixer {
    /// For each correlation: its lanes, and what a unit of each adds to it.
    terms: [Vec<(usize, Complex32)>; 4],
    /// The values from one sample to the next.
    pub stride: usize,
    /// The room for each lane.
    blocks: usize,
    lanes: Vec<[Line; 2]>,
}

impl Mixer {
    pub fn new(mixing: &Mixing, most_samples: usize) -> Self {
        let blocks = most_samples.div_ceil(BLOCK);
        let mut terms: [Vec<_>; 4] = Default::default();
        for (index, lane) in mixing.lanes.iter().enumerate() {
            for &(correlation, coefficient) in &lane.sources {
                terms[correlation].push((index, coefficient));
            }
        }
        Self {
            terms,
            stride: mixing.correlations.next_power_of_two(),
            blocks,
            lanes: bytemuck::zeroed_vec(mixing.lanes() * blocks),
        }
    }

    /// The lanes to mix, each padded to whole blocks.
    #[inline(always)]
    pub fn lanes(&mut self) -> &mut [Complex32] {
        bytemuck::cast_slice_mut(&mut self.lanes)
    }

    /// Writes `values`, and starts to fetch what lies `ahead` bytes after them.
    #[inline(always)]
    pub fn mix<S: Simd>(&self, simd: S, values: &mut [Complex32], ahead: usize) {
        match self.stride {
            1 => values.copy_from_slice(&bytemuck::cast_slice(&self.lanes)[..values.len()]),
            2 => self.mix_with::<S, 4>(simd, values, ahead),
            _ => self.mix_with::<S, 8>(simd, values, ahead),
        }
    }

    /// `F` is the floats of each sample.
    #[inline(always)]
    fn mix_with<S: Simd, const F: usize>(&self, simd: S, values: &mut [Complex32], ahead: usize) {
        let mut blocks = bytemuck::cast_slice_mut(values).chunks_exact_mut(F * BLOCK);
        let whole = blocks.len();
        for (index, floats) in blocks.by_ref().enumerate() {
            prefetch(simd, Some(floats), ahead);
            gather(self.block::<S, F>(simd, index), floats);
        }
        if let rest @ [_, ..] = blocks.into_remainder() {
            prefetch(simd, Some(rest), ahead);
            gather(self.block::<S, F>(simd, whole), rest);
        }
    }

    /// The parts of each correlation in one block.
    #[inline(always)]
    fn block<S: Simd, const F: usize>(&self, simd: S, index: usize) -> [f32x16<S>; F] {
        let mut sums = [f32x16::splat(simd, 0.0); F];
        for correlation in 0..F / 2 {
            let at = 2 * correlation;
            for &(lane, coefficient) in &self.terms[correlation] {
                let value = deal(
                    simd,
                    bytemuck::cast_slice(&self.lanes[lane * self.blocks + index]),
                );
                [sums[at], sums[at + 1]] =
                    add_product([sums[at], sums[at + 1]], coefficient, value);
            }
        }
        sums
    }
}
