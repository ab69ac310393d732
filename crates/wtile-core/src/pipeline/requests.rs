//! Predictions that are asked for ahead of time, so that small ones share chunks and the backend
//! works on the next while the last is collected.

use std::collections::VecDeque;

use ndarray::ArrayViewMut3;

use super::Pipeline;
use super::run::Run;
use crate::error::check_shape;
use crate::memory::Capacity;
use crate::plan::{Chunk, Form};
use crate::{Complex32, Error, Result};

/// Rows of one request, and where their samples will be.
struct Part {
    chunk: Chunk,
    /// The number of the shared chunk, and the first of its values.
    shared: usize,
    first: usize,
}

#[derive(Default)]
pub(super) struct Requests {
    /// The shape of each request's output, and its parts; the oldest first.
    open: VecDeque<([usize; 3], Vec<Part>)>,
    /// Shared chunks that the backend does not have yet, after `started` that it has had.
    waiting: VecDeque<Chunk>,
    started: usize,
    /// The slot that the first shared chunk took, or would have; the others follow in turn.
    first_slot: usize,
}

impl Requests {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn begin(&mut self, shape: [usize; 3], next_slot: usize) {
        if self.is_empty() {
            (self.started, self.first_slot) = (0, next_slot);
        }
        self.open.push_back((shape, Vec::new()));
    }

    /// Adds rows to the latest request.
    pub fn add(&mut self, chunk: Chunk, pipeline: &mut Pipeline, capacity: &Capacity) {
        let layout = &pipeline.layout;
        if !self
            .waiting
            .back()
            .is_some_and(|last| last.has_room_for(&chunk, layout, capacity))
        {
            let mut shared = pipeline.spare_shared_chunks.pop().unwrap_or_default();
            shared.empty_for(&chunk.band);
            self.waiting.push_back(shared);
        }
        let shared = self.started + self.waiting.len() - 1;
        let last = self.waiting.back_mut().expect("pushed above");
        let first = last.compressed_samples() * layout.mixing.lanes();
        last.append(&chunk, layout);
        let (_, parts) = self.open.back_mut().expect("a request was begun");
        parts.push(Part {
            chunk,
            shared,
            first,
        });
    }

    /// Writes the oldest request's samples to `output`.
    pub fn receive(&mut self, run: &mut Run, mut output: ArrayViewMut3<Complex32>) -> Result<()> {
        let (shape, _) = self
            .open
            .front()
            .ok_or_else(|| Error::invalid("the number of open requests", 0, "at least 1"))?;
        check_shape("the predicted data", output.shape(), shape)?;
        run.guarded(|run| {
            for part in self
                .open
                .pop_front()
                .into_iter()
                .flat_map(|(_, parts)| parts)
            {
                // The last chunk may still grow, so it starts only when it is needed.
                while self.started <= part.shared
                    || self.started < part.shared + run.slots() && self.waiting.len() > 1
                {
                    let mut chunk = self
                        .waiting
                        .pop_front()
                        .expect("every part has a shared chunk");
                    run.enqueue(&mut chunk)?;
                    run.pipeline.spare_shared_chunks.push(chunk);
                    self.started += 1;
                }
                let slot = (self.first_slot + part.shared) % run.slots();
                run.collect(
                    (slot, part.first),
                    (&part.chunk, Form::Compressed),
                    output.view_mut(),
                )?;
                run.progress.samples_done += part.chunk.samples() as u64;
                run.pipeline.spare_chunks.push(part.chunk);
                run.tell_progress()?;
            }
            Ok(())
        })
    }
}
