//! The real matrix product that the gridder, degridder, adder and splitter spend their time in.
//!
//! The matrices are small enough to stay in the first-level cache, so nothing is packed or blocked.

use fearless_simd::{Simd, prelude::*};

use crate::vector::{load, store};

/// `C = A·B`, or `C += A·B`. Each matrix is its values and the stride between its rows.
pub struct Product<'a> {
    pub a: (&'a [f32], usize),
    pub b: (&'a [f32], usize),
    pub c: (&'a mut [f32], usize),
    /// The rows of C: a multiple of 8.
    pub rows: usize,
    /// The columns of A.
    pub depth: usize,
    /// The columns of C: a multiple of 16.
    pub columns: usize,
    pub accumulate: bool,
}

impl Product<'_> {
    #[inline(never)]
    pub fn run<S: Simd>(mut self, simd: S) {
        simd.vectorize(
            #[inline(always)]
            || match S::f32s::LEN {
                // AVX-512 has 32 registers; the others have room for half as many sums.
                16 => self.strips::<S, 8>(simd),
                _ => self.strips::<S, 4>(simd),
            },
        );
    }

    #[inline(always)]
    fn strips<S: Simd, const ROWS: usize>(&mut self, simd: S) {
        let mut column = 0;
        while column < self.columns {
            column += match (self.columns - column) / S::f32s::LEN {
                1 => self.strip::<S, ROWS, 1>(simd, column),
                2 | 4 => self.strip::<S, ROWS, 2>(simd, column),
                _ => self.strip::<S, ROWS, 3>(simd, column),
            };
        }
    }

    /// Computes `VECTORS` vectors of every row, and returns the number of columns.
    #[inline(always)]
    fn strip<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        column: usize,
    ) -> usize {
        let (lanes, depth) = (S::f32s::LEN, self.depth);
        let ((a, a_stride), (b, b_stride)) = (self.a, self.b);
        for top in (0..self.rows).step_by(ROWS) {
            let mut a_rows = [&a[..depth]; ROWS];
            for (row, a_row) in a_rows.iter_mut().enumerate() {
                *a_row = &a[(top + row) * a_stride..][..depth];
            }
            let zero = S::f32s::splat(simd, 0.0);
            let mut sums = [[zero; VECTORS]; ROWS];
            for k in 0..depth {
                let b_row = &b[k * b_stride + column..][..VECTORS * lanes];
                let mut vectors = [zero; VECTORS];
                for (index, vector) in vectors.iter_mut().enumerate() {
                    *vector = load(simd, b_row, index * lanes);
                }
                for (sums, a_row) in sums.iter_mut().zip(a_rows) {
                    let factor = S::f32s::splat(simd, a_row[k]);
                    for (sum, vector) in sums.iter_mut().zip(vectors) {
                        *sum = vector.mul_add(factor, *sum);
                    }
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                let c_row = &mut self.c.0[(top + row) * self.c.1 + column..][..VECTORS * lanes];
                for (index, &sum) in sums.iter().enumerate() {
                    let old = if self.accumulate {
                        load(simd, c_row, index * lanes)
                    } else {
                        zero
                    };
                    store::<S>(sum + old, c_row, index * lanes);
                }
            }
        }
        VECTORS * lanes
    }
}
