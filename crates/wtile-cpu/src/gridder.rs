//! Sums the samples of a work item at the subgrid's nodes:
//!
//! `image[x, y] = Σ_j factor_j[x, y] · Σ_k (V_k · w_k^j · a_k[x]) · b_k[y]`
//!
//! `a` and `b` are the phasors along the two axes. Each sum over k is a real matrix product, with
//! the real and imaginary parts of `V·a` as separate rows and those of `b` interleaved.

use fearless_simd::{Simd, prelude::*};
use wtile_core::Complex32;
use wtile_core::layout::Layout;

use crate::aligned::Aligned;
use crate::gemm::Product;
use crate::item::{ITEM_ROOM, Offsets, STEP, Work};
use crate::vector::{WIDEST, complex_product, cosine, floats_mut, load, load_complex, store};

/// Samples in one product: their phasors fit the first-level cache.
const BLOCK: usize = 48;

pub struct Gridder {
    offsets: Offsets,
    /// `[lane, sample]`.
    values: Aligned<Complex32>,
    /// For each float of a row of `b`: its position, its curvature, and a quarter turn for sines.
    columns: [Aligned<f32>; 3],
    /// `[x, (re, im), sample]`.
    a: Aligned<f32>,
    weighted_a: Aligned<f32>,
    /// `[sample, y, (re, im)]`.
    b: Aligned<f32>,
    /// `[lane, term, x, (re, im), y]`.
    sums: Aligned<Complex32>,
}

impl Gridder {
    pub fn new(layout: &Layout) -> Self {
        let (subgrid, lanes) = (&layout.subgrid, layout.mixing.lanes());
        let nodes = subgrid.nodes;
        let column = |value: &dyn Fn(usize) -> f32| {
            let mut floats = Aligned::new(2 * nodes);
            floats
                .iter_mut()
                .enumerate()
                .for_each(|(index, float)| *float = value(index));
            floats
        };
        let columns = [
            column(&|index| subgrid.positions[nodes + index / 2]),
            column(&|index| subgrid.curvatures[nodes + index / 2]),
            column(&|index| 0.25 * (index % 2) as f32),
        ];
        Self {
            offsets: Offsets::new(),
            values: Aligned::new(lanes * ITEM_ROOM),
            columns,
            a: Aligned::new(2 * nodes * BLOCK),
            weighted_a: Aligned::new(2 * nodes * BLOCK),
            b: Aligned::new(2 * nodes * BLOCK),
            sums: Aligned::new(lanes * subgrid.terms * 2 * subgrid.node_count()),
        }
    }

    /// Writes the item's `images`, which are `[lane, x, y]`.
    #[inline(always)]
    pub fn grid<S: Simd>(
        &mut self,
        simd: S,
        work: &Work,
        samples: &[Complex32],
        images: &mut [Complex32],
    ) {
        let (layout, subgrid) = (work.layout, &work.layout.subgrid);
        let (side, term_length) = (2 * subgrid.nodes, 2 * subgrid.node_count());
        self.offsets.gather(work);
        self.gather_values(work, samples);
        work.prefetch_next(simd, samples);
        for start in (0..self.offsets.count).step_by(BLOCK) {
            let depth = BLOCK.min(self.offsets.count - start);
            self.offsets.phasors(
                simd,
                (layout, 0, -1.0),
                start..start + depth,
                (&mut self.a, BLOCK),
            );
            self.interleaved_phasors(simd, side, start, depth);
            for lane in 0..layout.mixing.lanes() {
                for term in 0..subgrid.terms {
                    self.weigh(simd, lane, term, start, depth);
                    let sums = &mut self.sums[(lane * subgrid.terms + term) * term_length..];
                    let product = Product {
                        a: (&self.weighted_a, BLOCK),
                        b: (&self.b, side),
                        c: (floats_mut(sums), side),
                        rows: side,
                        depth,
                        columns: side,
                        accumulate: start > 0,
                    };
                    product.run(simd);
                }
            }
        }
        let lanes = self.sums.chunks_exact(subgrid.terms * term_length);
        for (image, sums) in images.chunks_exact_mut(subgrid.node_count()).zip(lanes) {
            combine_terms(layout, sums, image);
        }
    }

    #[inline(always)]
    fn gather_values(&mut self, work: &Work, samples: &[Complex32]) {
        for (lane, values) in self.values.chunks_exact_mut(ITEM_ROOM).enumerate() {
            for (span, row, frequency) in work.runs() {
                let first = work.sample_index(row, lane, frequency);
                for step in (0..span.len()).step_by(STEP) {
                    values[span.start + step..][..STEP]
                        .copy_from_slice(&samples[first + step..][..STEP]);
                }
            }
            // The product never reads these, but subnormal leftovers would slow the last vector.
            values[self.offsets.count..][..WIDEST].fill(Complex32::ZERO);
            self.offsets.apply_w_kernel(work.layout, values);
        }
    }

    /// Fills `b`. The sine of a phasor is its cosine a quarter turn on.
    #[inline(always)]
    fn interleaved_phasors<S: Simd>(&mut self, simd: S, side: usize, start: usize, depth: usize) {
        let (cells, w) = (
            &self.offsets.cells[1][start..][..depth],
            &self.offsets.w[start..][..depth],
        );
        for column in (0..side).step_by(S::f32s::LEN) {
            let position = load(simd, &self.columns[0], column);
            let curvature = load(simd, &self.columns[1], column);
            let quarter = load(simd, &self.columns[2], column);
            for ((row, &cells), &w) in self.b.chunks_exact_mut(side).zip(cells).zip(w) {
                let turns = position.mul_add(cells, curvature.mul_add(w, quarter));
                store::<S>(cosine(simd, turns), row, column);
            }
        }
    }

    /// Fills `weighted_a` with `V · w^term · a`.
    #[inline(always)]
    fn weigh<S: Simd>(&mut self, simd: S, lane: usize, term: usize, start: usize, depth: usize) {
        for at in (0..depth.min(BLOCK)).step_by(S::f32s::LEN) {
            let [mut re, mut im] = load_complex(simd, &self.values, lane * ITEM_ROOM + start + at);
            let w = load(simd, &self.offsets.w, start + at);
            for _ in 0..term {
                (re, im) = (re * w, im * w);
            }
            let rows = self.weighted_a.chunks_exact_mut(2 * BLOCK);
            for (weighted, a) in rows.zip(self.a.chunks_exact(2 * BLOCK)) {
                let a = [load(simd, a, at), load(simd, a, BLOCK + at)];
                let [re, im] = complex_product::<S>(a, [re, im]);
                store::<S>(re, weighted, at);
                store::<S>(im, weighted, BLOCK + at);
            }
        }
    }
}

#[inline(always)]
fn combine_terms(layout: &Layout, sums: &[Complex32], image: &mut [Complex32]) {
    let (nodes, count) = (layout.subgrid.nodes, layout.subgrid.node_count());
    let factors = layout.subgrid.term_factors.chunks_exact(count);
    for (term, (sums, factors)) in sums.chunks_exact(2 * count).zip(factors).enumerate() {
        for x in 0..nodes {
            let (of_re, of_im) = sums[2 * x * nodes..][..2 * nodes].split_at(nodes);
            let outputs = image[x * nodes..][..nodes]
                .as_chunks_mut::<8>()
                .0
                .iter_mut();
            let inputs = of_re
                .as_chunks::<8>()
                .0
                .iter()
                .zip(of_im.as_chunks::<8>().0);
            let factors = factors[x * nodes..].as_chunks::<8>().0;
            for ((output, (of_re, of_im)), factors) in outputs.zip(inputs).zip(factors) {
                let mut sum = [Complex32::ZERO; 8];
                for y in 0..8 {
                    sum[y] = Complex32::new(of_re[y].re - of_im[y].im, of_re[y].im + of_im[y].re);
                }
                if term > 0 {
                    for y in 0..8 {
                        sum[y] = output[y] + sum[y] * factors[y];
                    }
                }
                *output = sum;
            }
        }
    }
}
