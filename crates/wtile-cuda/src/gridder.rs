//! Between samples and leaves: the gridder, the A-terms and the adder, and their adjoints.

use wtile_core::backend::{Direction, Pieces, Sink, Source};
use wtile_core::layout::TileLevel;
use wtile_core::plan::{Batch, Chunk};
use wtile_core::report::Stage;
use wtile_core::{Complex32, Result};

use crate::arguments::{ATermArguments, AdderArguments, BatchLists, GridderArguments};
use crate::device::InStage;
use crate::engine::{Engine, order};

/// Warps in a block of the adder. Those of one subgrid then share their loads.
const ADDER_WARPS: usize = 4;

/// How much of a batch there is, and where its chunk is.
#[derive(Clone, Copy)]
struct Launch {
    direction: Direction,
    slot: usize,
    items: usize,
    subgrids: usize,
    lists: BatchLists,
    first_group: usize,
}

impl Engine {
    pub fn write_samples(
        &mut self,
        slot: usize,
        pieces: &Pieces,
        source: Source<Complex32>,
    ) -> Result<()> {
        self.streams
            .upload
            .wait(&self.slot_done[slot])
            .in_stage("uploading samples")?;
        let samples = self.buffers.chunks[slot]
            .samples
            .span(pieces.first, pieces.total());
        self.bulk
            .upload(&self.streams.upload, samples, pieces, source)
    }

    pub fn read_samples(
        &mut self,
        slot: usize,
        pieces: &Pieces,
        sink: Sink<Complex32>,
    ) -> Result<()> {
        self.streams
            .download
            .wait(&self.slot_done[slot])
            .in_stage("downloading samples")?;
        let samples = self.buffers.chunks[slot]
            .samples
            .span(pieces.first, pieces.total());
        self.bulk
            .download(&self.streams.download, samples, pieces, sink)
    }

    pub fn load_chunk(&mut self, direction: Direction, slot: usize, chunk: &Chunk) -> Result<()> {
        self.upload_chunk(slot, chunk)?;
        match direction {
            Direction::Image => Ok(()),
            Direction::Predict => self.prepare_prediction(
                slot,
                chunk.compressed_samples() * self.layout.mixing.lanes(),
            ),
        }
    }

    pub fn upload_chunk(&self, slot: usize, chunk: &Chunk) -> Result<()> {
        let (buffers, streams) = (&self.buffers.chunks[slot], &self.streams);
        streams
            .upload
            .wait(&self.slot_done[slot])
            .in_stage("uploading a chunk")?;
        let wedges = || chunk.wedges.iter();
        let slices = [
            buffers.rows.receiving(&chunk.rows),
            buffers.frequencies.receiving(chunk.frequencies()),
            buffers.aterms.receiving(&chunk.aterms),
            buffers
                .runs
                .receiving_all(wedges().map(|wedge| &wedge.runs[..])),
            buffers
                .items
                .receiving_all(wedges().map(|wedge| &wedge.items[..])),
            buffers
                .subgrids
                .receiving_all(wedges().map(|wedge| &wedge.subgrids[..])),
        ];
        self.bulk.upload_slices(&streams.upload, &slices)?;
        order(&streams.upload, &streams.compute)?;
        self.slot_done[slot]
            .record(&streams.compute)
            .in_stage("uploading a chunk")
    }

    pub fn prepare_prediction(&self, slot: usize, values: usize) -> Result<()> {
        match self.degridder_accumulates() {
            true => self.buffers.chunks[slot]
                .samples
                .zero(&self.streams.compute, values),
            false => Ok(()),
        }
    }

    /// Whether several warps or passes add to each predicted sample.
    fn degridder_accumulates(&self) -> bool {
        let subgrid = &self.layout.subgrid;
        self.kernels.variant.parts() > 1 || subgrid.terms > 2 || subgrid.w_kernel.is_used()
    }

    pub fn run_batch(&mut self, direction: Direction, slot: usize, batch: &Batch) -> Result<()> {
        self.plans.upload_slices(
            &self.streams.compute,
            &[self.buffers.batch_leaves.receiving(&batch.leaves)],
        )?;
        let launch = Launch {
            direction,
            slot,
            items: batch.items.len(),
            subgrids: batch.subgrids.len(),
            lists: BatchLists {
                items: self.buffers.chunks[slot].items.pointer(),
                subgrids: self.buffers.chunks[slot].subgrids.pointer(),
                first_item: batch.items.start as u32,
                first_subgrid: batch.subgrids.start as u32,
            },
            first_group: batch.first_group,
        };
        match direction {
            Direction::Image => {
                self.timed(Stage::Gridding, |engine| engine.gridder(launch))?;
                self.timed(Stage::Subgrids, |engine| {
                    engine.aterm(launch).and_then(|()| engine.adder(launch))
                })?;
            }
            Direction::Predict => {
                self.timed(Stage::Subgrids, |engine| {
                    engine.adder(launch).and_then(|()| engine.aterm(launch))
                })?;
                self.timed(Stage::Gridding, |engine| engine.gridder(launch))?;
            }
        }
        self.slot_done[slot]
            .record(&self.streams.compute)
            .in_stage("gridding")
    }

    fn gridder(&self, launch: Launch) -> Result<()> {
        let (buffers, tables, chunk) = (
            &self.buffers,
            &self.buffers.tables,
            &self.buffers.chunks[launch.slot],
        );
        let (subgrid, images) = (
            &self.layout.subgrid,
            launch.items * self.layout.mixing.lanes(),
        );
        let arguments = GridderArguments {
            rows: chunk.rows.pointer(),
            runs: chunk.runs.pointer(),
            frequencies: chunk.frequencies.pointer(),
            batch: launch.lists,
            positions: tables.positions.pointer(),
            curvatures: tables.curvatures.pointer(),
            term_factors: tables.term_factors.pointer(),
            samples: chunk.samples.pointer(),
            images: buffers.item_images.span(0, images * subgrid.node_count()),
            per_slab: subgrid.slab_thickness.recip(),
            phase_slopes: self.layout.field.phase_slopes,
            w_kernel: subgrid.w_kernel,
            lanes: self.layout.mixing.lanes() as u32,
            terms: subgrid.terms as u32,
            accumulate: self.degridder_accumulates().into(),
        };
        let kernel = match launch.direction {
            Direction::Image => &self.kernels.gridder,
            Direction::Predict => &self.kernels.degridder,
        };
        // SAFETY: the planner's runs lie within the chunk, whose buffers were checked on upload.
        unsafe {
            kernel.launch(
                &self.streams.compute,
                [images * self.kernels.variant.parts(), 1],
                [32, 1],
                arguments,
            )
        }
    }

    fn aterm(&self, launch: Launch) -> Result<()> {
        let (buffers, mixing, nodes) = (
            &self.buffers,
            &self.layout.mixing,
            self.layout.subgrid.node_count(),
        );
        let (item_values, subgrid_values) = (
            launch.items * mixing.lanes() * nodes,
            launch.subgrids * mixing.planes() * nodes,
        );
        let (kernel, written) = match launch.direction {
            Direction::Image => (&self.kernels.aterm_image, launch.subgrids * nodes),
            Direction::Predict => (&self.kernels.aterm_predict, launch.items * nodes),
        };
        let arguments = ATermArguments {
            batch: launch.lists,
            brightness: mixing.brightness(),
            lane_of: mixing
                .matrix_lanes
                .map(|lane| lane.map_or(-1, |lane| lane as i32)),
            aterms: buffers.chunks[launch.slot].aterms.pointer(),
            slab_screens: buffers.tables.slab_screens.pointer(),
            item_images: buffers.item_images.span(0, item_values),
            subgrid_images: buffers.subgrid_images.span(0, subgrid_values),
            nodes: written as u64,
            lanes: mixing.lanes() as u32,
            planes: mixing.planes() as u32,
            jones_elements: mixing.jones_elements() as u32,
        };
        // SAFETY: both sets of images are checked above, and items name A-terms of their own chunk.
        unsafe { kernel.launch_each(&self.streams.compute, written, 1, arguments) }
    }

    fn adder(&self, launch: Launch) -> Result<()> {
        let (buffers, subgrid, planes) = (
            &self.buffers,
            &self.layout.subgrid,
            self.layout.mixing.planes(),
        );
        let (kernel, matrices, rows) = match launch.direction {
            Direction::Image => (&self.kernels.adder, &buffers.tables.to_cells, subgrid.cells),
            Direction::Predict => (
                &self.kernels.splitter,
                &buffers.tables.to_nodes,
                subgrid.nodes,
            ),
        };
        let warps = launch.subgrids * planes * rows / 8;
        let arguments = AdderArguments {
            batch: launch.lists,
            leaf_slots: buffers.batch_leaves.pointer(),
            first_group: launch.first_group as u32,
            matrices: matrices.each_ref().map(|matrix| matrix.pointer()),
            images: buffers
                .subgrid_images
                .span(0, launch.subgrids * planes * subgrid.node_count()),
            leaves: buffers.tiles[TileLevel::Leaf as usize].pointer(),
            warps: warps as u32,
            planes: planes as u32,
            leaf_size: self.layout.tiles.size(TileLevel::Leaf)[0] as u32,
        };
        // SAFETY: a subgrid lies within its leaf, whose slot is one of the capacity's.
        unsafe {
            kernel.launch(
                &self.streams.compute,
                [warps.div_ceil(ADDER_WARPS), 1],
                [32 * ADDER_WARPS, 1],
                arguments,
            )
        }
    }
}
