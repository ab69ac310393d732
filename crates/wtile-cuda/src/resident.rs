//! Chunks that stay on the device from run to run.

use std::sync::Arc;

use wtile_core::backend::Use;
use wtile_core::compression::{Coefficients, Compression, Grade, Panel};
use wtile_core::plan::Chunk;
use wtile_core::report::Stage;
use wtile_core::{Complex32, Error, Result};

use crate::Device;
use crate::arguments::ResampleArguments;
use crate::buffers::{Allocator, ChunkBuffers, Counter};
use crate::device::InStage;
use crate::engine::Engine;
use crate::memory::DevicePointer;

/// Warps in a block of `resample`. With the most channels they take 32 KiB of shared memory.
const RESAMPLE_WARPS: usize = 2;

/// A band's compression on the device, which its chunks share.
struct Tables<A: Allocator = Device> {
    source: Arc<Compression>,
    grades: A::Buffer<Grade>,
    panels: A::Buffer<Panel>,
    coefficients: A::Buffer<Coefficients>,
}

/// What a kept chunk has besides the buffers of any chunk.
pub(crate) struct Kept<A: Allocator = Device> {
    /// Both are `[row, lane, channel]`.
    data: A::Buffer<Complex32>,
    weights: A::Buffer<f32>,
    tables: Arc<Tables<A>>,
    rows: usize,
    channels: usize,
    compressed_values: usize,
}

fn allocate_tables<A: Allocator>(allocator: &A, source: &Arc<Compression>) -> Result<Tables<A>> {
    Ok(Tables {
        source: source.clone(),
        grades: allocator.copy(&source.grades)?,
        panels: allocator.copy(source.panels())?,
        coefficients: allocator.copy(source.coefficients())?,
    })
}

fn allocate<A: Allocator>(
    allocator: &A,
    (chunk, lanes): (&Chunk, usize),
    tables: Arc<Tables<A>>,
) -> Result<(ChunkBuffers<A>, Kept<A>)> {
    let compressed_values = chunk.compressed_samples() * lanes;
    let buffers = ChunkBuffers {
        samples: allocator.empty(compressed_values)?,
        rows: allocator.empty(chunk.rows.len())?,
        runs: allocator.empty(chunk.totals().runs)?,
        items: allocator.empty(chunk.totals().items)?,
        subgrids: allocator.empty(chunk.totals().subgrids)?,
        frequencies: allocator.empty(chunk.frequencies().len())?,
        aterms: allocator.empty(chunk.aterms.len())?,
    };
    let kept = Kept {
        data: allocator.empty(chunk.samples() * lanes)?,
        weights: allocator.empty(chunk.samples() * lanes)?,
        tables,
        rows: chunk.rows.len(),
        channels: chunk.channels(),
        compressed_values,
    };
    Ok((buffers, kept))
}

impl Engine {
    pub fn keep_chunk(
        &mut self,
        device: &Device,
        chunk: &Chunk,
        (data, weights): (&[Complex32], &[f32]),
        room: u64,
    ) -> Result<Option<(usize, u64)>> {
        let (shape, source) = ((chunk, self.layout.mixing.lanes()), chunk.compression());
        let mut known = self.kept.values().map(|kept| &kept.tables);
        let known = known.find(|tables| Arc::ptr_eq(&tables.source, source));
        let counter = Counter::default();
        let counted = allocate_tables(&counter, source)?;
        if known.is_some() {
            counter.0.set(0);
        }
        allocate(&counter, shape, Arc::new(counted))?;
        if counter.0.get() > room {
            return Ok(None);
        }
        let tables = known
            .cloned()
            .map_or_else(|| allocate_tables(device, source).map(Arc::new), Ok);
        let (buffers, kept) = match tables.and_then(|tables| allocate(device, shape, tables)) {
            Err(Error::Allocation(_)) => return Ok(None),
            outcome => outcome?,
        };
        let (slot, upload) = (self.buffers.chunks.len(), &self.streams.upload);
        // Rows that cannot be predicted are read without having been written.
        buffers.samples.zero(upload, kept.compressed_values)?;
        let channels = [kept.data.receiving(data), kept.weights.receiving(weights)];
        self.bulk.upload_slices(upload, &channels)?;
        self.slot_done
            .push(upload.record_event(None).in_stage("keeping a chunk")?);
        self.buffers.chunks.push(buffers);
        self.kept.insert(slot, kept);
        self.upload_chunk(slot, chunk)?;
        Ok(Some((slot, counter.0.get())))
    }

    pub fn use_kept(&mut self, slot: usize, samples: Use) -> Result<()> {
        let (kept, buffers) = (&self.kept[&slot], &self.buffers.chunks);
        let (lanes, tables) = (self.layout.mixing.lanes(), &kept.tables);
        let (warps, [keep, sign]) = (kept.rows * lanes, samples.shares().unwrap_or_default());
        let (expanded, written) = match samples {
            Use::Prediction => return self.prepare_prediction(slot, kept.compressed_values),
            Use::Expanded { into } => (buffers[into].samples.span(0, warps * kept.channels), into),
            _ => (DevicePointer::from_address(0), slot),
        };
        let arguments = ResampleArguments {
            rows: buffers[slot].rows.pointer(),
            grades: tables.grades.pointer(),
            panels: tables.panels.pointer(),
            coefficients: tables.coefficients.pointer(),
            data: kept.data.pointer(),
            weights: kept.weights.pointer(),
            samples: buffers[slot].samples.pointer(),
            expanded,
            warps: warps as u32,
            grade_count: tables.source.grades.len() as u32,
            channels: kept.channels as u32,
            lanes: lanes as u32,
            keep,
            sign,
        };
        let shared_bytes = RESAMPLE_WARPS * kept.channels * size_of::<Complex32>();
        self.timed(Stage::Compression, |engine| {
            // SAFETY: `allocate` sized the buffers for these rows, and the slot is checked above.
            unsafe {
                engine.kernels.resample.launch_sharing(
                    &engine.streams.compute,
                    [warps.div_ceil(RESAMPLE_WARPS), 1],
                    ([32, RESAMPLE_WARPS], shared_bytes),
                    arguments,
                )
            }
        })?;
        self.slot_done[written]
            .record(&self.streams.compute)
            .in_stage("resampling a chunk")
    }
}
