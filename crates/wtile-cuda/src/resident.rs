//! Chunks that stay on the device from run to run.

use wtile_core::backend::Use;
use wtile_core::plan::Chunk;
use wtile_core::report::Stage;
use wtile_core::{Complex32, Error, Result};

use crate::Device;
use crate::arguments::CombineArguments;
use crate::buffers::{Allocator, ChunkBuffers, Counter};
use crate::device::InStage;
use crate::engine::Engine;

/// What a kept chunk has besides the buffers of any chunk.
pub(crate) struct Kept<A: Allocator = Device> {
    /// The data; or, while the chunk's own buffer holds them, the predicted samples.
    other_samples: A::Buffer<Complex32>,
    weights: A::Buffer<f32>,
    data_in_chunk: bool,
    values: usize,
}

fn allocate<A: Allocator>(
    allocator: &A,
    chunk: &Chunk,
    values: usize,
) -> Result<(ChunkBuffers<A>, Kept<A>)> {
    let buffers = ChunkBuffers {
        samples: allocator.empty(values)?,
        rows: allocator.empty(chunk.rows.len())?,
        runs: allocator.empty(chunk.totals().runs)?,
        items: allocator.empty(chunk.totals().items)?,
        subgrids: allocator.empty(chunk.totals().subgrids)?,
        frequencies: allocator.empty(chunk.frequencies().len())?,
        aterms: allocator.empty(chunk.aterms.len())?,
    };
    let kept = Kept {
        other_samples: allocator.empty(values)?,
        weights: allocator.empty(values)?,
        data_in_chunk: false,
        values,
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
        let counter = Counter::default();
        allocate(&counter, chunk, data.len())?;
        if counter.0.get() > room {
            return Ok(None);
        }
        let (buffers, kept) = match allocate(device, chunk, data.len()) {
            Err(Error::Allocation(_)) => return Ok(None),
            outcome => outcome?,
        };
        let (slot, upload) = (self.buffers.chunks.len(), &self.streams.upload);
        // Rows that cannot be predicted are read without having been written.
        buffers.samples.zero(upload, data.len())?;
        self.bulk.upload_slices(
            upload,
            &[
                kept.other_samples.receiving(data),
                kept.weights.receiving(weights),
            ],
        )?;
        self.slot_done
            .push(upload.record_event(None).in_stage("keeping a chunk")?);
        self.buffers.chunks.push(buffers);
        self.kept.insert(slot, kept);
        self.upload_chunk(slot, chunk)?;
        Ok(Some((slot, counter.0.get())))
    }

    pub fn use_kept(&mut self, slot: usize, samples: Use) -> Result<()> {
        let kept = self
            .kept
            .get_mut(&slot)
            .expect("`keep_chunk` gave this slot");
        let in_chunk = &mut self.buffers.chunks[slot].samples;
        if std::mem::replace(&mut kept.data_in_chunk, samples == Use::Data) != kept.data_in_chunk {
            std::mem::swap(in_chunk, &mut kept.other_samples);
        }
        let values = kept.values;
        let (keep, sign) = match samples {
            Use::Data => return Ok(()),
            Use::Prediction => return self.prepare_prediction(slot, values),
            Use::Residual => (1.0, -1.0),
            Use::Weighted => (0.0, 1.0),
        };
        let arguments = CombineArguments {
            data: kept.other_samples.span(0, values),
            weights: kept.weights.span(0, values),
            samples: in_chunk.span(0, values),
            count: values as u64,
            keep,
            sign,
        };
        self.timed(Stage::Gridding, |engine| {
            // SAFETY: all three ranges are checked above.
            unsafe {
                engine
                    .kernels
                    .combine
                    .launch_each(&engine.streams.compute, values, 1, arguments)
            }
        })
    }
}
