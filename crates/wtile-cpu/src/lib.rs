//! The CPU backend of wtile: a twin of every CUDA kernel, on rayon and on vector instructions
//! chosen at run time. Imagers link the `wtile` crate.

mod adder;
mod aligned;
mod aterm;
mod degridder;
mod fft;
mod gemm;
mod grid_fft;
mod gridder;
mod item;
mod subgrid;
mod vector;
mod w_shift;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use fearless_simd::{Level, dispatch};
pub use grid_fft::CpuGrid;
use rayon::prelude::*;
use wtile_core::backend::{
    Backend, Direction, HostGrid, Pieces, Preferences, ShiftBatch, Sink, Source,
};
use wtile_core::layout::{Layout, SubgridCosts, TileLevel};
use wtile_core::memory::{Capacity, Footprint};
use wtile_core::plan::{Batch, Chunk};
use wtile_core::report::{Stage, Timings};
use wtile_core::{Complex32, Result};

use crate::adder::RightMatrices;
use crate::aligned::Aligned;
use crate::item::STEP;
use crate::subgrid::{BatchContext, Worker};
use crate::w_shift::{Context, Shifter, Tile};

/// Values in a chunk, and pixels in a batch of tiles, for each thread: enough that the wait for
/// the slowest thread is short beside them.
const CHUNK_VALUES_PER_THREAD: usize = 1 << 20;
const WINDOW_PIXELS_PER_THREAD: usize = 4 << 20;

/// A sample costs the square of the nodes for each term, so both are kept few.
pub const SUBGRID_COSTS: SubgridCosts = SubgridCosts {
    least_nodes: 16,
    one_term_aspect: 0.3,
};

/// Runs the pipeline on the threads of the current rayon pool.
pub struct CpuBackend {
    level: Level,
    grid: CpuGrid,
    reserved: Option<Reserved>,
    timings: Timings,
}

struct Reserved {
    layout: Arc<Layout>,
    right: RightMatrices,
    /// The chunk's samples, each as the bits of one complex value.
    samples: Aligned<u64>,
    /// For each level: `[slot, plane]`.
    tiles: [Vec<Tile>; 2],
    workers: Vec<Mutex<Worker>>,
    shifter: Shifter,
}

impl CpuBackend {
    /// A backend that uses these vector instructions.
    pub fn new(level: Level) -> Self {
        Self {
            level,
            grid: CpuGrid::new(level),
            reserved: None,
            timings: Timings::default(),
        }
    }

    /// The values of one plane of a tile, for comparing backends.
    pub fn read_tile(&self, level: TileLevel, index: usize) -> Vec<Complex32> {
        let reserved = self.reserved.as_ref().expect("the pipeline reserves first");
        let tile = reserved.tiles[level as usize][index]
            .read()
            .expect("no thread panics");
        tile[..reserved.layout.tiles.pixels(level)].to_vec()
    }
}

fn reserved(state: &mut Option<Reserved>) -> &mut Reserved {
    state.as_mut().expect("the pipeline reserves first")
}

fn as_atomic(samples: &mut [u64]) -> &[AtomicU64] {
    assert!(samples.as_ptr().cast::<AtomicU64>().is_aligned());
    // SAFETY: the types have the same size and bit validity, the alignment was checked, and the
    // exclusive borrow rules out any access that is not atomic.
    unsafe { std::slice::from_raw_parts(samples.as_mut_ptr().cast(), samples.len()) }
}

impl Backend for CpuBackend {
    fn preferences(&self) -> Preferences {
        let threads = rayon::current_num_threads();
        Preferences {
            subgrids: SUBGRID_COSTS,
            slots: 1,
            chunk_values: CHUNK_VALUES_PER_THREAD * threads,
            batch_items: 1 << 17,
            window_pixels: WINDOW_PIXELS_PER_THREAD * threads,
            least_gathered_bytes: 0,
        }
    }

    fn device_memory(&self) -> Result<u64> {
        Ok(0)
    }

    fn footprint(&self, layout: &Layout, capacity: &Capacity) -> Footprint {
        let bytes = capacity.chunk_samples * layout.mixing.lanes() * size_of::<Complex32>()
            + capacity.tile_bytes(layout)
            + rayon::current_num_threads() * Worker::bytes(layout)
            + Shifter::bytes(capacity.window_pixels);
        Footprint {
            device: 0,
            host: bytes as u64 + self.grid.footprint(layout),
        }
    }

    fn reserve(&mut self, layout: &Arc<Layout>, capacity: &Capacity) -> Result<()> {
        self.reserved = None;
        self.grid.reserve(layout);
        let planes = layout.mixing.planes();
        self.reserved = Some(Reserved {
            layout: layout.clone(),
            right: RightMatrices::new(layout),
            samples: Aligned::new(capacity.chunk_samples * layout.mixing.lanes() + STEP),
            tiles: capacity
                .tiles
                .map(|slots| (0..slots * planes).map(|_| Tile::default()).collect()),
            workers: Vec::new(),
            shifter: Shifter::new(),
        });
        Ok(())
    }

    fn begin(&mut self, _: Direction) -> Result<()> {
        self.grid.clear();
        self.timings = Timings::default();
        Ok(())
    }

    fn write_samples(
        &mut self,
        _: usize,
        pieces: &Pieces,
        source: Source<Complex32>,
    ) -> Result<()> {
        pieces.fill(
            bytemuck::cast_slice_mut(&mut reserved(&mut self.reserved).samples),
            source,
        );
        Ok(())
    }

    fn read_samples(&mut self, _: usize, pieces: &Pieces, sink: Sink<Complex32>) -> Result<()> {
        let samples = bytemuck::cast_slice_mut(&mut reserved(&mut self.reserved).samples);
        let each = pieces.split(samples).into_par_iter().enumerate();
        each.for_each(|(index, piece)| sink(index, piece));
        Ok(())
    }

    fn load_chunk(&mut self, direction: Direction, _: usize, chunk: &Chunk) -> Result<()> {
        let Reserved {
            layout,
            samples,
            workers,
            ..
        } = reserved(&mut self.reserved);
        workers.resize_with(rayon::current_num_threads(), || {
            Mutex::new(Worker::new(layout))
        });
        if direction == Direction::Predict && layout.subgrid.w_kernel.is_used() {
            samples[..chunk.compressed_samples() * layout.mixing.lanes()].fill(0);
        }
        Ok(())
    }

    fn run_batch(
        &mut self,
        direction: Direction,
        _: usize,
        chunk: &Chunk,
        batch: &Batch,
    ) -> Result<()> {
        let Reserved {
            layout,
            right,
            samples,
            tiles,
            workers,
            ..
        } = reserved(&mut self.reserved);
        let context = &BatchContext {
            layout,
            right,
            chunk,
            batch,
            leaves: &tiles[TileLevel::Leaf as usize],
        };
        let level = self.level;
        // Subgrids differ a thousandfold in cost, so threads must be able to steal small shares.
        let subgrids = batch
            .subgrids
            .clone()
            .into_par_iter()
            .with_max_len(8)
            .map(|number| chunk.subgrid(number));
        let worker = || {
            workers[rayon::current_thread_index().unwrap_or(0)]
                .lock()
                .expect("no thread panics")
        };
        self.timings.time(Stage::Gridding, || match direction {
            Direction::Image => {
                let samples = bytemuck::cast_slice(samples);
                subgrids.for_each(|subgrid| dispatch!(level, simd => worker().grid(simd, context, subgrid, samples)));
            }
            Direction::Predict => {
                let samples = as_atomic(samples);
                subgrids.for_each(|subgrid| dispatch!(level, simd => worker().degrid(simd, context, subgrid, samples)));
            }
        });
        Ok(())
    }

    fn clear_tiles(&mut self, level: TileLevel, slots: &[u32]) -> Result<()> {
        let Reserved { layout, tiles, .. } = reserved(&mut self.reserved);
        let (planes, pixels) = (layout.mixing.planes(), layout.tiles.pixels(level));
        let each = slots
            .par_iter()
            .flat_map_iter(|&slot| &tiles[level as usize][slot as usize * planes..][..planes]);
        self.timings.time(Stage::WTiles, || {
            each.for_each(|tile| {
                tile.write()
                    .expect("no thread panics")
                    .at_least(pixels)
                    .fill(Complex32::ZERO)
            });
        });
        Ok(())
    }

    fn shift_tiles(&mut self, direction: Direction, batch: &ShiftBatch) -> Result<()> {
        let Reserved {
            layout,
            tiles,
            shifter,
            ..
        } = reserved(&mut self.reserved);
        let context = Context {
            layout,
            level: self.level,
            tiles,
            grid: &self.grid,
        };
        self.timings
            .time(Stage::WTiles, || shifter.shift(direction, batch, context));
        Ok(())
    }

    fn grid_to_image(&mut self, plane: usize, scale: f32, sink: Sink<f32>) -> Result<()> {
        self.timings.time(Stage::GridFft, || {
            self.grid.grid_to_image(plane, scale, sink)
        });
        Ok(())
    }

    fn image_to_grid(&mut self, plane: usize, source: Source<f32>) -> Result<()> {
        self.timings
            .time(Stage::GridFft, || self.grid.image_to_grid(plane, source));
        Ok(())
    }

    fn finish(&mut self, timings: &mut Timings) -> Result<()> {
        *timings += self.timings;
        Ok(())
    }
}
