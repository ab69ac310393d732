//! One pass over the data: its state, and the loop over a chunk's batches.

mod calls;

use std::time::Instant;

pub(super) use calls::Samples;

use super::Pipeline;
use crate::backend::{Backend, Direction};
use crate::layout::TileLevel;
use crate::memory::Capacity;
use crate::plan::{Batch, Chunk};
use crate::report::{Progress, Report, SampleCounts, Stage};
use crate::samples::WeightScales;
use crate::tiles::{Stages, TileTree};
use crate::{Error, Result};

pub(super) struct Run<'a> {
    pub pipeline: &'a mut Pipeline,
    pub report: Report,
    pub progress: Progress,
    pub scales: WeightScales,
    /// Whether the caller expects to give all rows in one call.
    pub single_call: bool,
    direction: Direction,
    capacity: Capacity,
    tree: TileTree,
    /// Rows that are packed in the next slot, and not yet planned.
    waiting: Option<Chunk>,
    /// The chunks that have taken a slot.
    loaded: usize,
    /// Set once a call has failed part-way.
    interrupted: bool,
}

impl<'a> Run<'a> {
    pub fn new(pipeline: &'a mut Pipeline, direction: Direction, capacity: Capacity) -> Self {
        let report = Report {
            samples: vec![SampleCounts::default(); pipeline.layout.mixing.planes()],
            memory: pipeline.footprint(&capacity),
            ..Report::default()
        };
        Self {
            pipeline,
            report,
            progress: Progress::default(),
            scales: WeightScales::default(),
            single_call: false,
            direction,
            capacity,
            tree: TileTree::new(direction, &capacity),
            waiting: None,
            loaded: 0,
            interrupted: false,
        }
    }

    pub fn backend(&mut self) -> &mut dyn Backend {
        &mut *self.pipeline.backend
    }

    pub fn slots(&self) -> usize {
        self.capacity.slots
    }

    /// The slot that the next chunk to be loaded will take.
    pub fn next_slot(&self) -> usize {
        self.loaded % self.slots()
    }

    pub fn take_slot(&mut self) -> usize {
        let slot = self.next_slot();
        self.loaded += 1;
        slot
    }

    pub fn timed<T>(&mut self, stage: Stage, work: impl FnOnce(&mut Self) -> T) -> T {
        let start = Instant::now();
        let result = work(self);
        self.report.timings.add(stage, start.elapsed());
        result
    }

    /// Does work after whose failure the run's results would be incomplete.
    pub fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.check_in()?;
        let outcome = work(self);
        self.interrupted = outcome.is_err();
        outcome
    }

    /// Gives a planned chunk to the backend. Returns its slot.
    pub fn load_chunk(&mut self, chunk: &Chunk) -> Result<usize> {
        let (slot, direction) = (self.take_slot(), self.direction);
        self.timed(Stage::Transfer, |run| {
            run.backend().load_chunk(direction, slot, chunk)
        })?;
        Ok(slot)
    }

    /// Gives the chunk's subgrids their leaves, and runs them in batches.
    pub fn run_batches(&mut self, slot: usize, chunk: &Chunk) -> Result<()> {
        let (tree, direction, totals) = (&mut self.tree, self.direction, chunk.totals());
        let work = &mut self.report.work;
        work.chunks += 1;
        work.samples += chunk.compressed_samples() as u64;
        work.runs += totals.runs as u64;
        work.items += totals.items as u64;
        work.subgrids += totals.subgrids as u64;
        let stages = &mut self.pipeline.stages();
        let send = |tree: &mut TileTree, stages: &mut Stages, batch: &mut Batch| {
            tree.prepare(stages, TileLevel::Leaf)?;
            if !batch.items.is_empty() {
                stages.backend.run_batch(direction, slot, chunk, batch)?;
            }
            (batch.subgrids.start, batch.items.start) = (batch.subgrids.end, batch.items.end);
            batch.leaves.clear();
            Ok(())
        };
        if direction == Direction::Predict {
            // Leaves that are filled together share the transforms of their branches.
            let mut groups = chunk.wedges.iter().flat_map(|wedge| &wedge.groups);
            groups.all(|group| tree.acquire(TileLevel::Leaf, group.key, 0).is_some());
        }
        let batch = &mut Batch::default();
        for wedge in &chunk.wedges {
            for group in &wedge.groups {
                let leaf = match tree.acquire(TileLevel::Leaf, group.key, group.additions) {
                    Some(leaf) => leaf,
                    None => {
                        send(tree, stages, batch)?;
                        tree.make_room(stages, TileLevel::Leaf, group.key, group.additions)?
                    }
                };
                let mut rest = &wedge.subgrids[group.subgrids.clone()];
                while !rest.is_empty() {
                    rest = &rest[batch.extend(rest, leaf, self.capacity.batch_items)..];
                    if !rest.is_empty() {
                        send(tree, stages, batch)?;
                    }
                }
            }
        }
        send(tree, stages, batch)?;
        match direction {
            Direction::Image => tree.relieve_crowded(stages),
            Direction::Predict => Ok(()),
        }
    }

    pub fn finish(mut self) -> Result<Report> {
        self.check_in()?;
        self.pipeline.backend.finish(&mut self.report.timings)?;
        self.report.work.tile_pixels = self.tree.pixels;
        Ok(self.report)
    }

    fn check_in(&self) -> Result<()> {
        if self.interrupted {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }

    pub fn tell_progress(&self) -> Result<()> {
        self.progress.tell(self.pipeline.options.progress.as_ref())
    }
}
