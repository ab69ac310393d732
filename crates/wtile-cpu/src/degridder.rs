//! Evaluates a subgrid at the samples of a work item. It is the gridder's adjoint:
//!
//! `V_k = Σ_j w_k^j · Σ_x conj(a_k[x]) · Σ_y conj(factor_j[x, y]) · image[x, y] · conj(b_k[y])`
//!
//! The sum over y is a real matrix product, with the samples along the vectors.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fearless_simd::{Simd, prelude::*};
use wtile_core::Complex32;
use wtile_core::layout::Layout;

use crate::aligned::Aligned;
use crate::gemm::Product;
use crate::item::{ITEM_ROOM, Offsets, Work};
use crate::vector::{WIDEST, floats, load, store_complex};

/// Samples in one product: three of the widest vectors.
const BLOCK: usize = 3 * WIDEST;

pub struct Degridder {
    offsets: Offsets,
    /// `[lane, sample]`.
    values: Aligned<Complex32>,
    /// `[lane, term, x, (re, im), y]`: the rows that give each part of the product with `b`.
    matrices: Aligned<Complex32>,
    /// For both axes: `[node, (re, im), sample]`.
    phasors: [Aligned<f32>; 2],
    /// `[x, (re, im), sample]`.
    partial: Aligned<f32>,
}

impl Degridder {
    pub fn new(layout: &Layout) -> Self {
        let (subgrid, lanes) = (&layout.subgrid, layout.mixing.lanes());
        let rows = || Aligned::new(2 * subgrid.nodes * BLOCK);
        Self {
            offsets: Offsets::new(),
            values: Aligned::new(lanes * ITEM_ROOM),
            matrices: Aligned::new(lanes * subgrid.terms * 2 * subgrid.node_count()),
            phasors: [rows(), rows()],
            partial: rows(),
        }
    }

    /// Predicts the item's samples from `images`, which are `[lane, x, y]`.
    #[inline(always)]
    pub fn degrid<S: Simd>(
        &mut self,
        simd: S,
        work: &Work,
        images: &[Complex32],
        samples: &[AtomicU64],
    ) {
        let (layout, subgrid) = (work.layout, &work.layout.subgrid);
        let (side, term_length) = (2 * subgrid.nodes, 2 * subgrid.node_count());
        self.offsets.gather(work);
        work.prefetch_next(simd, samples);
        self.spread_terms(layout, images);
        for start in (0..self.offsets.count).step_by(BLOCK) {
            let columns = BLOCK.min((self.offsets.count - start).next_multiple_of(WIDEST));
            for (axis, phasors) in self.phasors.iter_mut().enumerate() {
                self.offsets.phasors(
                    simd,
                    (layout, axis, 1.0),
                    start..start + columns,
                    (phasors, BLOCK),
                );
            }
            for lane in 0..layout.mixing.lanes() {
                let mut totals = [[S::f32s::splat(simd, 0.0); 2]; BLOCK / 4];
                for term in (0..subgrid.terms).rev() {
                    let matrix = &self.matrices[(lane * subgrid.terms + term) * term_length..];
                    let product = Product {
                        a: (floats(matrix), side),
                        b: (&self.phasors[1], BLOCK),
                        c: (&mut self.partial, BLOCK),
                        rows: side,
                        depth: side,
                        columns,
                        accumulate: false,
                    };
                    product.run(simd);
                    for (total, at) in totals.iter_mut().zip((0..columns).step_by(S::f32s::LEN)) {
                        let w = load(simd, &self.offsets.w, start + at);
                        let [re, im] = self.sum_over_x(simd, at);
                        *total = [total[0].mul_add(w, re), total[1].mul_add(w, im)];
                    }
                }
                for (&total, at) in totals.iter().zip((0..columns).step_by(S::f32s::LEN)) {
                    store_complex::<S>(total, &mut self.values, lane * ITEM_ROOM + start + at);
                }
            }
        }
        self.scatter_values(work, samples);
    }

    #[inline(always)]
    fn spread_terms(&mut self, layout: &Layout, images: &[Complex32]) {
        let (nodes, count) = (layout.subgrid.nodes, layout.subgrid.node_count());
        let mut rows = self.matrices.chunks_exact_mut(2 * nodes);
        for image in images.chunks_exact(count) {
            for factors in layout.subgrid.term_factors.chunks_exact(count) {
                let inputs = image.chunks_exact(nodes).zip(factors.chunks_exact(nodes));
                for ((values, factors), rows) in inputs.zip(&mut rows) {
                    let (for_re, for_im) = rows.split_at_mut(nodes);
                    let outputs = for_re
                        .as_chunks_mut::<8>()
                        .0
                        .iter_mut()
                        .zip(for_im.as_chunks_mut::<8>().0);
                    let inputs = values
                        .as_chunks::<8>()
                        .0
                        .iter()
                        .zip(factors.as_chunks::<8>().0);
                    for ((for_re, for_im), (values, factors)) in outputs.zip(inputs) {
                        let (mut re_row, mut im_row) = ([Complex32::ZERO; 8], [Complex32::ZERO; 8]);
                        for y in 0..8 {
                            let value = values[y] * factors[y].conj();
                            (re_row[y], im_row[y]) =
                                (value.conj(), Complex32::new(value.im, value.re));
                        }
                        (*for_re, *for_im) = (re_row, im_row);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn sum_over_x<S: Simd>(&self, simd: S, at: usize) -> [S::f32s; 2] {
        let mut sums = [S::f32s::splat(simd, 0.0); 4];
        let rows = self.phasors[0].chunks_exact(2 * BLOCK);
        for (a, partial) in rows.zip(self.partial.chunks_exact(2 * BLOCK)) {
            let (a_re, a_im) = (load(simd, a, at), load(simd, a, BLOCK + at));
            let (re, im) = (load(simd, partial, at), load(simd, partial, BLOCK + at));
            sums = [
                a_re.mul_add(re, sums[0]),
                a_im.mul_add(im, sums[1]),
                a_re.mul_add(im, sums[2]),
                a_im.mul_add(re, sums[3]),
            ];
        }
        [sums[0] - sums[1], sums[2] + sums[3]]
    }

    #[inline(always)]
    fn scatter_values(&mut self, work: &Work, samples: &[AtomicU64]) {
        // On the whole sky several items, one for each w plane, add to each sample.
        let shared = work.layout.subgrid.w_kernel.is_used();
        for (lane, values) in self.values.chunks_exact_mut(ITEM_ROOM).enumerate() {
            self.offsets.apply_w_kernel(work.layout, values);
            for (span, row, frequency) in work.runs() {
                let targets = &samples[work.sample_index(row, lane, frequency)..];
                for (target, &value) in targets.iter().zip(&values[span]) {
                    if shared {
                        let add = |old| {
                            Some(bytemuck::cast(
                                bytemuck::cast::<u64, Complex32>(old) + value,
                            ))
                        };
                        target
                            .fetch_update(Relaxed, Relaxed, add)
                            .expect("the update always applies");
                    } else {
                        target.store(bytemuck::cast(value), Relaxed);
                    }
                }
            }
        }
    }
}
