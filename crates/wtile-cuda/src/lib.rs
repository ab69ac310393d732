//! The CUDA backend of wtile. Imagers link the `wtile` crate.
//!
//! It builds with no CUDA toolkit. The driver, NVRTC and cuFFT are loaded when a [`Device`] is
//! opened, and the kernels are compiled on first use and cached on disk.

mod arguments;
mod buffers;
mod cache;
mod compile;
mod context;
mod device;
mod driver;
mod engine;
mod fft;
mod fft_split;
mod grid_fft;
mod gridder;
mod hybrid;
mod image;
mod kernels;
mod libraries;
pub mod memory;
mod resident;
mod staging;
mod timer;
mod w_shift;

use std::sync::Arc;

pub use device::{Device, DeviceInfo, devices};
pub use image::DeviceImage;
use wtile_core::backend::{
    Backend, Direction, HostGrid, Pieces, Preferences, ShiftBatch, Sink, Source, Use, foreign_image,
};
use wtile_core::layout::{Layout, SubgridCosts, TileLevel};
use wtile_core::memory::{Capacity, Footprint};
use wtile_core::plan::{Batch, Chunk};
use wtile_core::report::{Stage, Timings};
use wtile_core::{Complex32, Result};

use crate::compile::Variant;
use crate::context::SavedContext;
use crate::engine::Engine;
use crate::kernels::Kernels;

/// Work items in a batch for each multiprocessor: enough that a launch's tail is short beside it.
const ITEMS_PER_MULTIPROCESSOR: usize = 2048;
/// Likewise, values in the windows of a batch of tiles.
const WINDOW_PIXELS_PER_MULTIPROCESSOR: usize = 256 << 10;
/// Values in a chunk for each multiprocessor. Fewer repeat more subgrids; more delay the first kernel.
const CHUNK_VALUES_PER_MULTIPROCESSOR: usize = 1 << 20;

/// The host reads scattered rows as fast as adjacent ones once each fills a page.
const PAGE_BYTES: usize = 4096;

/// Tensor cores make samples cheap beside subgrids, and a second term shares the first one's phasors.
pub const SUBGRID_COSTS: SubgridCosts = SubgridCosts {
    least_nodes: 24,
    one_term_aspect: 0.8,
};

/// Runs the pipeline on one GPU, with the grid there or in host memory.
pub struct CudaBackend {
    device: Device,
    multiprocessors: usize,
    host_grid: Option<Box<dyn HostGrid>>,
    turing_step: bool,
    engine: Option<Engine>,
    /// The device memory that the engine holds.
    held: u64,
    /// Kept when the engine is rebuilt.
    kernels: Option<Arc<Kernels>>,
    host_timings: Timings,
}

impl CudaBackend {
    /// A backend that does everything on the device.
    pub fn new(device: Device) -> Result<Self> {
        Ok(Self {
            multiprocessors: device.multiprocessors()?,
            device,
            host_grid: None,
            turing_step: false,
            engine: None,
            held: 0,
            kernels: None,
            host_timings: Timings::default(),
        })
    }

    /// The same backend with the grid and its FFT on the host.
    pub fn with_host_grid(mut self, grid: Box<dyn HostGrid>) -> Self {
        self.host_grid = Some(grid);
        self
    }

    /// The same backend with the multiply step of compute capability 7.5, to test it on any GPU.
    pub fn with_turing_step(mut self) -> Self {
        self.turing_step = true;
        self
    }

    /// Compiles and loads the kernels and plans an FFT, so that a faulty CUDA shows before any run.
    pub fn try_out(&mut self, layout: &Layout) -> Result<()> {
        let _saved = self.device.enter()?;
        self.load_kernels(layout)?;
        fft::try_out(&self.device)
    }

    fn load_kernels(&mut self, layout: &Layout) -> Result<Arc<Kernels>> {
        let variant = Variant::new(layout, self.device.capability(), self.turing_step);
        let kernels = match self
            .kernels
            .take()
            .filter(|kernels| kernels.variant == variant)
        {
            Some(kernels) => kernels,
            None => Arc::new(Kernels::load(&self.device, variant)?),
        };
        Ok(self.kernels.insert(kernels).clone())
    }

    /// The values of one plane of a tile, for comparing backends.
    pub fn read_tile(&self, level: TileLevel, index: usize) -> Result<Vec<Complex32>> {
        let engine = self.engine.as_ref().expect("the pipeline reserves first");
        let pixels = engine.layout.tiles.pixels(level);
        engine.buffers.tiles[level as usize].read(index * pixels, pixels)
    }

    fn engine(&mut self) -> &mut Engine {
        self.engine.as_mut().expect("the pipeline reserves first")
    }
}

impl Drop for CudaBackend {
    fn drop(&mut self) {
        let _saved = SavedContext::new();
        (self.engine, self.kernels) = (None, None);
    }
}

impl Backend for CudaBackend {
    fn preferences(&self) -> Preferences {
        Preferences {
            subgrids: SUBGRID_COSTS,
            slots: 3,
            chunk_values: CHUNK_VALUES_PER_MULTIPROCESSOR * self.multiprocessors,
            batch_items: ITEMS_PER_MULTIPROCESSOR * self.multiprocessors,
            window_pixels: WINDOW_PIXELS_PER_MULTIPROCESSOR * self.multiprocessors,
            least_gathered_bytes: PAGE_BYTES,
        }
    }

    fn device_memory(&self) -> Result<u64> {
        Ok(self.device.free_memory()? + self.held)
    }

    fn footprint(&self, layout: &Layout, capacity: &Capacity) -> Footprint {
        let mut footprint = Engine::footprint(layout, capacity, self.host_grid.is_none());
        footprint.host += self
            .host_grid
            .as_ref()
            .map_or(0, |grid| grid.footprint(layout));
        footprint
    }

    fn reserve(&mut self, layout: &Arc<Layout>, capacity: &Capacity) -> Result<()> {
        let _saved = self.device.enter()?;
        (self.engine, self.held) = (None, 0);
        let kernels = self.load_kernels(layout)?;
        self.engine = Some(Engine::new(
            &self.device,
            kernels,
            layout,
            capacity,
            self.host_grid.is_none(),
        )?);
        self.held = self.footprint(layout, capacity).device;
        if let Some(grid) = &mut self.host_grid {
            grid.reserve(layout);
        }
        Ok(())
    }

    fn begin(&mut self, direction: Direction) -> Result<()> {
        let _saved = self.device.enter()?;
        self.finish(&mut Timings::default())?;
        if let Some(grid) = &mut self.host_grid {
            grid.clear();
        } else if direction == Direction::Image {
            let engine = self.engine();
            engine.used_rows = 0;
            engine
                .buffers
                .grid
                .zero(&engine.streams.compute, engine.layout.grid_values())?;
        }
        Ok(())
    }

    fn write_samples(
        &mut self,
        slot: usize,
        pieces: &Pieces,
        source: Source<Complex32>,
    ) -> Result<()> {
        let _saved = self.device.enter()?;
        self.engine().write_samples(slot, pieces, source)
    }

    fn read_samples(&mut self, slot: usize, pieces: &Pieces, sink: Sink<Complex32>) -> Result<()> {
        let _saved = self.device.enter()?;
        self.engine().read_samples(slot, pieces, sink)
    }

    fn load_chunk(&mut self, direction: Direction, slot: usize, chunk: &Chunk) -> Result<()> {
        let _saved = self.device.enter()?;
        self.engine().load_chunk(direction, slot, chunk)
    }

    fn run_batch(
        &mut self,
        direction: Direction,
        slot: usize,
        _: &Chunk,
        batch: &Batch,
    ) -> Result<()> {
        let _saved = self.device.enter()?;
        self.engine().run_batch(direction, slot, batch)
    }

    fn clear_tiles(&mut self, level: TileLevel, slots: &[u32]) -> Result<()> {
        let _saved = self.device.enter()?;
        self.engine().clear_tiles(level, slots)
    }

    fn shift_tiles(&mut self, direction: Direction, batch: &ShiftBatch) -> Result<()> {
        let _saved = self.device.enter()?;
        let engine = self.engine.as_mut().expect("the pipeline reserves first");
        let mut shift = || engine.shift_tiles(direction, batch, self.host_grid.as_deref());
        match self.host_grid.is_some() && batch.level == TileLevel::Branch {
            true => self.host_timings.time(Stage::Transfer, shift),
            false => shift(),
        }
    }

    fn grid_to_image(&mut self, plane: usize, scale: f32, sink: Sink<f32>) -> Result<()> {
        let _saved = self.device.enter()?;
        let Some(grid) = &mut self.host_grid else {
            return self.engine().grid_to_image(plane, scale, sink);
        };
        self.host_timings
            .time(Stage::GridFft, || grid.grid_to_image(plane, scale, sink));
        Ok(())
    }

    fn image_to_grid(&mut self, plane: usize, source: Source<f32>) -> Result<()> {
        let _saved = self.device.enter()?;
        let Some(grid) = &mut self.host_grid else {
            return self.engine().image_to_grid(plane, source);
        };
        self.host_timings
            .time(Stage::GridFft, || grid.image_to_grid(plane, source));
        Ok(())
    }

    fn device_image(
        &mut self,
        direction: Direction,
        plane: usize,
        scale: f32,
        image: &dyn wtile_core::backend::DeviceImage,
    ) -> Result<Option<usize>> {
        let _saved = self.device.enter()?;
        let image = (image as &dyn std::any::Any).downcast_ref::<DeviceImage>();
        let reachable = |image: &&DeviceImage| {
            image.device.info().index == self.device.info().index && self.host_grid.is_none()
        };
        let image = image.filter(reachable).ok_or_else(foreign_image)?;
        self.engine().device_image(direction, plane, scale, image)
    }

    fn keep_chunk(
        &mut self,
        chunk: &Chunk,
        data: &[Complex32],
        weights: &[f32],
        room: u64,
    ) -> Result<Option<(usize, u64)>> {
        let _saved = self.device.enter()?;
        let device = self.device.clone();
        self.engine()
            .keep_chunk(&device, chunk, (data, weights), room)
    }

    fn use_kept(&mut self, slot: usize, samples: Use) -> Result<()> {
        let _saved = self.device.enter()?;
        self.engine().use_kept(slot, samples)
    }

    fn finish(&mut self, timings: &mut Timings) -> Result<()> {
        let _saved = self.device.enter()?;
        self.engine()
            .streams
            .synchronize("waiting for the kernels")?;
        *timings += self.engine().timer.take()?;
        *timings += std::mem::take(&mut self.host_timings);
        Ok(())
    }
}
