//! The device's state for one layout and capacity: its streams, buffers and plans.

use std::collections::HashMap;
use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaStream};
use wtile_core::Result;
use wtile_core::layout::Layout;
use wtile_core::memory::{Capacity, Footprint};
use wtile_core::report::Stage;

use crate::Device;
use crate::buffers::{Allocator, Buffers, Counter, fft_work_bytes, window_values};
use crate::device::InStage;
use crate::fft::Ffts;
use crate::kernels::Kernels;
use crate::resident::Kept;
use crate::staging::Staging;
use crate::timer::Timer;

/// The ring for plans of batches. They wait behind kernels, so they must not hold up the samples.
const PLAN_BUFFERS: usize = 128;
const PLAN_BUFFER_BYTES: usize = 32 << 10;
/// The ring for samples and images. Smaller buffers slow the bus; more of them add nothing.
const BULK_BUFFER_BYTES: usize = 2 << 20;
const MAX_BULK_BUFFERS: usize = 64;
/// Device memory that the driver takes for code and for cuFFT's tables, which it loads on demand.
const LIBRARY_BYTES: u64 = 48 << 20;

/// The streams, so that copies in both directions overlap the kernels.
pub(crate) struct Streams {
    pub upload: Arc<CudaStream>,
    pub compute: Arc<CudaStream>,
    pub download: Arc<CudaStream>,
}

impl Streams {
    pub fn synchronize(&self, stage: &'static str) -> Result<()> {
        [&self.upload, &self.compute, &self.download]
            .iter()
            .try_for_each(|stream| stream.synchronize().in_stage(stage))
    }
}

pub(crate) struct Engine {
    pub layout: Arc<Layout>,
    pub kernels: Arc<Kernels>,
    pub buffers: Buffers,
    pub window_values: usize,
    pub ffts: Ffts,
    pub bulk: Staging,
    pub plans: Staging,
    pub timer: Timer,
    /// For each slot: recorded after the last kernel that uses it.
    pub slot_done: Vec<CudaEvent>,
    /// The chunks that stay, by their slots, which follow the ordinary ones.
    pub kept: HashMap<usize, Kept>,
    /// The rows of the grid from which on all cells are zero, when imaging.
    pub used_rows: usize,
    pub streams: Streams,
}

fn bulk_buffers(layout: &Layout, capacity: &Capacity) -> usize {
    let [_, height, width] = layout.image_shape();
    let most_bytes = (8 * capacity.chunk_samples * layout.mixing.lanes()).max(4 * height * width);
    let useful = 8 + 2 * most_bytes / BULK_BUFFER_BYTES;
    useful
        .min(2 * rayon::current_num_threads() + 2)
        .min(MAX_BULK_BUFFERS)
}

impl Engine {
    pub fn footprint(layout: &Layout, capacity: &Capacity, grid_on_device: bool) -> Footprint {
        let counter = Counter::default();
        let counted = Buffers::new(&counter, layout, capacity, grid_on_device);
        counted
            .and_then(|_| counter.empty::<u8>(fft_work_bytes(layout, capacity)))
            .expect("counting cannot fail");
        Footprint {
            device: counter.0.get() + LIBRARY_BYTES,
            host: (bulk_buffers(layout, capacity) * BULK_BUFFER_BYTES
                + PLAN_BUFFERS * PLAN_BUFFER_BYTES) as u64,
        }
    }

    pub fn new(
        device: &Device,
        kernels: Arc<Kernels>,
        layout: &Arc<Layout>,
        capacity: &Capacity,
        grid_on_device: bool,
    ) -> Result<Self> {
        const STAGE: &str = "setting up streams";
        let stream = || device.context.new_stream().in_stage(STAGE);
        let streams = Streams {
            upload: stream()?,
            compute: stream()?,
            download: stream()?,
        };
        let buffers = Buffers::new(device, layout, capacity, grid_on_device)?;
        // Rows that cannot be predicted are downloaded without having been written.
        for chunk in &buffers.chunks {
            chunk.samples.zero(
                &streams.compute,
                capacity.chunk_samples * layout.mixing.lanes(),
            )?;
        }
        let event = |_| streams.compute.record_event(None).in_stage(STAGE);
        Ok(Self {
            layout: layout.clone(),
            kernels,
            buffers,
            window_values: window_values(layout, capacity),
            ffts: Ffts::new(device, &streams.compute, fft_work_bytes(layout, capacity))?,
            bulk: Staging::new(device, bulk_buffers(layout, capacity), BULK_BUFFER_BYTES)?,
            plans: Staging::new(device, PLAN_BUFFERS, PLAN_BUFFER_BYTES)?,
            timer: Timer::default(),
            slot_done: (0..capacity.slots).map(event).collect::<Result<_>>()?,
            kept: HashMap::new(),
            used_rows: 0,
            streams,
        })
    }

    /// Counts what `work` enqueues on the compute stream towards a stage.
    pub fn timed(
        &mut self,
        stage: Stage,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let start = self.timer.start(&self.streams.compute)?;
        work(self)?;
        self.timer.stop(&self.streams.compute, stage, start)
    }
}

/// Makes later work on `waiting` follow all work so far on `leading`.
pub(crate) fn order(leading: &CudaStream, waiting: &CudaStream) -> Result<()> {
    waiting.join(leading).in_stage("ordering streams")
}

impl Drop for Engine {
    fn drop(&mut self) {
        // An abandoned run may still have kernels that use the buffers.
        let _ = self.streams.synchronize("closing");
    }
}
