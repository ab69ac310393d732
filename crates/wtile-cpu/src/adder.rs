//! Between a subgrid's nodes and the cells of its leaf.
//!
//! The adder computes `cells += E_u · (screen ∘ image) · E_vᵀ`, and the splitter is its adjoint. A
//! complex product is a real one in which each row of the right matrix is followed by i times itself.

use std::sync::RwLock;

use fearless_simd::Simd;
use wtile_core::Complex32;
use wtile_core::layout::{Layout, TileLevel};
use wtile_core::plan::Subgrid;

use crate::aligned::Aligned;
use crate::gemm::Product;
use crate::vector::{floats, floats_mut};

/// The matrices of the v axis, as right-hand sides of real products.
pub struct RightMatrices {
    to_cells: Aligned<Complex32>,
    to_nodes: Aligned<Complex32>,
}

impl RightMatrices {
    pub fn new(layout: &Layout) -> Self {
        let basis = &layout.subgrid.basis[1];
        let doubled = |matrix: &[Complex32], columns: usize| {
            let mut doubled = Aligned::new(2 * matrix.len());
            double_rows(matrix, columns, 1.0, &mut doubled);
            doubled
        };
        Self {
            to_cells: doubled(&basis.to_cells, layout.subgrid.cells),
            to_nodes: doubled(&basis.to_nodes, layout.subgrid.nodes),
        }
    }
}

/// Copies each row to `doubled`, followed by `sign · i` times itself.
#[inline(always)]
fn double_rows(matrix: &[Complex32], columns: usize, sign: f32, doubled: &mut [Complex32]) {
    for (row, pair) in matrix
        .chunks_exact(columns)
        .zip(doubled.chunks_exact_mut(2 * columns))
    {
        let (same, turned) = pair.split_at_mut(columns);
        let outputs = same
            .as_chunks_mut::<8>()
            .0
            .iter_mut()
            .zip(turned.as_chunks_mut::<8>().0);
        for ((same, turned), &values) in outputs.zip(row.as_chunks::<8>().0) {
            let mut rotated = values;
            for value in &mut rotated {
                *value = Complex32::new(-sign * value.im, sign * value.re);
            }
            (*same, *turned) = (values, rotated);
        }
    }
}

pub struct Adder<'a> {
    layout: &'a Layout,
    right: &'a RightMatrices,
    subgrid: &'a Subgrid,
}

/// Room for a matrix of cells by nodes, and for one with its rows doubled.
pub struct AdderScratch {
    half_way: Aligned<Complex32>,
    doubled: Aligned<Complex32>,
}

impl AdderScratch {
    pub fn new(layout: &Layout) -> Self {
        let length = layout.subgrid.nodes * layout.subgrid.cells.max(layout.subgrid.nodes);
        Self {
            half_way: Aligned::new(length),
            doubled: Aligned::new(2 * length),
        }
    }
}

impl<'a> Adder<'a> {
    #[inline(always)]
    pub fn new(layout: &'a Layout, right: &'a RightMatrices, subgrid: &'a Subgrid) -> Self {
        Self {
            layout,
            right,
            subgrid,
        }
    }

    /// The part of a table of all slabs that is this subgrid's.
    #[inline(always)]
    fn of_slab(&self, table: &'a [Complex32]) -> &'a [Complex32] {
        let length = table.len() / self.layout.subgrid.slabs;
        &table[self.subgrid.slab as usize * length..][..length]
    }

    /// The subgrid's first value in its leaf, and the floats in a row of the leaf.
    #[inline(always)]
    fn place(&self) -> (usize, usize) {
        let stride = self.layout.tiles.size(TileLevel::Leaf)[1];
        (
            self.subgrid.offset[0] as usize * stride + self.subgrid.offset[1] as usize,
            2 * stride,
        )
    }

    /// Adds one plane, which is used up, to its leaf.
    #[inline(always)]
    pub fn add<S: Simd>(
        &self,
        simd: S,
        scratch: &mut AdderScratch,
        image: &mut [Complex32],
        leaf: &RwLock<Aligned<Complex32>>,
    ) {
        let subgrid = &self.layout.subgrid;
        let (nodes, cells) = (subgrid.nodes, subgrid.cells);
        for (value, screen) in image.iter_mut().zip(self.of_slab(&subgrid.slab_screens)) {
            *value *= screen;
        }
        // The adjoint table has E_u's rows, conjugated; turning by −i undoes that.
        double_rows(image, nodes, -1.0, &mut scratch.doubled);
        let along_u = Product {
            a: (floats(self.of_slab(&subgrid.basis[0].to_nodes)), 2 * nodes),
            b: (floats(&scratch.doubled), 2 * nodes),
            c: (floats_mut(&mut scratch.half_way), 2 * nodes),
            rows: cells,
            depth: 2 * nodes,
            columns: 2 * nodes,
            accumulate: false,
        };
        along_u.run(simd);
        let (first, stride) = self.place();
        let mut leaf = leaf.write().expect("no thread panics while it adds");
        let along_v = Product {
            a: (floats(&scratch.half_way), 2 * nodes),
            b: (floats(self.of_slab(&self.right.to_cells)), 2 * cells),
            c: (floats_mut(&mut leaf[first..]), stride),
            rows: cells,
            depth: 2 * nodes,
            columns: 2 * cells,
            accumulate: true,
        };
        along_v.run(simd);
    }

    /// Fills one plane from its leaf.
    #[inline(always)]
    pub fn split<S: Simd>(
        &self,
        simd: S,
        scratch: &mut AdderScratch,
        leaf: &RwLock<Aligned<Complex32>>,
        image: &mut [Complex32],
    ) {
        let subgrid = &self.layout.subgrid;
        let (nodes, cells) = (subgrid.nodes, subgrid.cells);
        let (first, stride) = self.place();
        let leaf = leaf.read().expect("no thread panics while it fills a tile");
        let along_v = Product {
            a: (floats(&leaf[first..]), stride),
            b: (floats(self.of_slab(&self.right.to_nodes)), 2 * nodes),
            c: (floats_mut(&mut scratch.half_way), 2 * nodes),
            rows: cells,
            depth: 2 * cells,
            columns: 2 * nodes,
            accumulate: false,
        };
        along_v.run(simd);
        double_rows(
            &scratch.half_way[..cells * nodes],
            nodes,
            -1.0,
            &mut scratch.doubled,
        );
        let along_u = Product {
            a: (floats(self.of_slab(&subgrid.basis[0].to_cells)), 2 * cells),
            b: (floats(&scratch.doubled), 2 * nodes),
            c: (floats_mut(image), 2 * nodes),
            rows: nodes,
            depth: 2 * cells,
            columns: 2 * nodes,
            accumulate: false,
        };
        along_u.run(simd);
        for (value, screen) in image.iter_mut().zip(self.of_slab(&subgrid.slab_screens)) {
            *value *= screen.conj();
        }
    }
}
