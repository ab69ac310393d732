//! Takes one subgrid all the way between samples and its leaf, so that it never leaves the cache.

use std::sync::RwLock;
use std::sync::atomic::AtomicU64;

use fearless_simd::Simd;
use wtile_core::Complex32;
use wtile_core::backend::Direction;
use wtile_core::layout::Layout;
use wtile_core::plan::{Batch, Chunk, Subgrid, Wedge};

use crate::adder::{Adder, AdderScratch, RightMatrices};
use crate::aligned::Aligned;
use crate::aterm;
use crate::degridder::Degridder;
use crate::gridder::Gridder;
use crate::item::{ITEM_ROOM, Work};

/// What all the subgrids of a batch share.
pub struct BatchContext<'a> {
    pub layout: &'a Layout,
    pub right: &'a RightMatrices,
    pub chunk: &'a Chunk,
    pub batch: &'a Batch,
    pub leaves: &'a [RwLock<Aligned<Complex32>>],
}

impl<'a> BatchContext<'a> {
    #[inline(always)]
    fn items(
        &'a self,
        (subgrid, wedge): (&'a Subgrid, &'a Wedge),
    ) -> impl Iterator<Item = Work<'a>> {
        wedge.items_of(subgrid).iter().map(move |item| Work {
            layout: self.layout,
            chunk: self.chunk,
            wedge,
            subgrid,
            item,
        })
    }

    #[inline(always)]
    fn leaf_planes(&self, subgrid: &Subgrid) -> &[RwLock<Aligned<Complex32>>] {
        let planes = self.layout.mixing.planes();
        &self.leaves[self.batch.leaf_of(subgrid) * planes..][..planes]
    }
}

/// One thread's buffers.
pub struct Worker {
    gridder: Gridder,
    degridder: Degridder,
    adder: AdderScratch,
    /// `[lane, x, y]` of an item, and `[plane, x, y]` of a subgrid.
    lanes: Aligned<Complex32>,
    planes: Aligned<Complex32>,
}

impl Worker {
    pub fn new(layout: &Layout) -> Self {
        Self {
            gridder: Gridder::new(layout),
            degridder: Degridder::new(layout),
            adder: AdderScratch::new(layout),
            lanes: Aligned::new(layout.mixing.lanes() * layout.subgrid.node_count()),
            planes: Aligned::new(layout.mixing.planes() * layout.subgrid.node_count()),
        }
    }

    /// An upper bound on its size.
    pub fn bytes(layout: &Layout) -> usize {
        let (subgrid, lanes) = (&layout.subgrid, layout.mixing.lanes());
        let images = (4 * lanes * subgrid.terms + 8) * subgrid.node_count();
        let matrices = subgrid.nodes * (3 * subgrid.cells + 6 * 48);
        (images + matrices + (2 * lanes + 4) * ITEM_ROOM) * size_of::<Complex32>()
    }

    #[inline(always)]
    pub fn grid<S: Simd>(
        &mut self,
        simd: S,
        context: &BatchContext,
        (subgrid, wedge): (&Subgrid, &Wedge),
        samples: &[Complex32],
    ) {
        self.planes.fill(Complex32::ZERO);
        for work in context.items((subgrid, wedge)) {
            self.gridder.grid(simd, &work, samples, &mut self.lanes);
            aterm::apply(simd, Direction::Image, &work, &self.lanes, &mut self.planes);
        }
        let adder = Adder::new(context.layout, context.right, subgrid);
        let planes = self
            .planes
            .chunks_exact_mut(context.layout.subgrid.node_count());
        for (plane, leaf) in planes.zip(context.leaf_planes(subgrid)) {
            adder.add(simd, &mut self.adder, plane, leaf);
        }
    }

    #[inline(always)]
    pub fn degrid<S: Simd>(
        &mut self,
        simd: S,
        context: &BatchContext,
        (subgrid, wedge): (&Subgrid, &Wedge),
        samples: &[AtomicU64],
    ) {
        let adder = Adder::new(context.layout, context.right, subgrid);
        let planes = self
            .planes
            .chunks_exact_mut(context.layout.subgrid.node_count());
        for (plane, leaf) in planes.zip(context.leaf_planes(subgrid)) {
            adder.split(simd, &mut self.adder, leaf, plane);
        }
        for work in context.items((subgrid, wedge)) {
            self.lanes.fill(Complex32::ZERO);
            aterm::apply(
                simd,
                Direction::Predict,
                &work,
                &self.planes,
                &mut self.lanes,
            );
            self.degridder.degrid(simd, &work, &self.lanes, samples);
        }
    }
}
