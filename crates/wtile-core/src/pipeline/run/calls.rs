//! The loop over the chunks of one call, and what the host does with each.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use ndarray::{ArrayBase, ArrayViewMut3, Ix3, ViewRepr};

use super::Run;
use crate::pipeline::requests::Requests;
use crate::pipeline::resident::Store;
use crate::pipeline::{Farthest, Pipeline};
use crate::plan::{Band, Chunk, Form, Input, RowOrder, bands};
use crate::report::Stage;
use crate::samples::{Mover, Packed};
use crate::visibility::{Coordinates, Visibilities};
use crate::{Complex32, Result};

/// The caller's samples in one call.
pub(in crate::pipeline) enum Samples<'a> {
    In(&'a Visibilities<'a>),
    Out(ArrayBase<ViewRepr<&'a mut Complex32>, Ix3, Complex32>),
    /// Asked for now, and written to an array of this shape later.
    Later([usize; 3], &'a mut Requests),
    /// Packed and planned for later runs, and not gridded now.
    Keep(&'a Visibilities<'a>, &'a mut Store),
}

impl Run<'_> {
    /// Takes the rows of one call through the pipeline, chunk by chunk.
    pub fn process(
        &mut self,
        coordinates: &Coordinates,
        farthest: Farthest,
        mut samples: Samples,
    ) -> Result<()> {
        self.pipeline
            .check_reach(farthest, self.capacity.window_pixels)?;
        if let Samples::Later(shape, requests) = &mut samples {
            requests.begin(*shape, self.next_slot());
        }
        self.guarded(|run| run.each_chunk(coordinates, samples))
    }

    fn each_chunk(&mut self, coordinates: &Coordinates, mut samples: Samples) -> Result<()> {
        self.progress.samples_given += (coordinates.rows() * coordinates.channels()) as u64;
        let (layout, aterms) = (
            self.pipeline.layout.clone(),
            self.pipeline.options.aterms.clone(),
        );
        let input = Input {
            layout: &layout,
            coordinates,
            aterms: aterms.as_deref().zip(coordinates.baselines.as_ref()),
        };
        let bands = bands(coordinates.frequencies, aterms.as_deref());
        let (capacity, liked) = (self.capacity, self.backend().preferences());
        let band_channels = coordinates.channels() / bands.len().max(1);
        let stretch = RowOrder::most_rows(&capacity, band_channels);
        // On the whole sky every ray meets all branches, which early leaves would cycle through their pool.
        let flushes_early = self.single_call && !layout.subgrid.w_kernel.is_used();
        let mut in_flight = VecDeque::new();
        for start in (0..coordinates.rows()).step_by(stretch) {
            let rows = start..coordinates.rows().min(start + stretch);
            let has_last_rows = rows.end == coordinates.rows();
            let order = self.timed(Stage::Planning, |_| {
                RowOrder::new(input, rows, band_channels, (&capacity, &liked))
            });
            for (index, channels) in bands.iter().enumerate() {
                let is_last_sweep = has_last_rows && index + 1 == bands.len();
                let band = &self.timed(Stage::Planning, |run| {
                    Arc::new(Band::new(&input, channels, &mut run.pipeline.compressions))
                });
                let chunks = self.timed(Stage::Planning, |run| order.chunks(band, &run.capacity));
                for (positions, run_bound) in chunks {
                    let swept = if flushes_early && is_last_sweep {
                        order.swept_before(positions.start)
                    } else {
                        0.0
                    };
                    let mut chunk = self.pipeline.spare_chunks.pop().unwrap_or_default();
                    self.timed(Stage::Planning, |_| {
                        order.collect(positions, &mut chunk.source_rows);
                        chunk.project(&input, band);
                        chunk.run_bound = run_bound;
                    });
                    self.timed(Stage::ATerms, |_| chunk.evaluate_aterms(&input))?;
                    if matches!(samples, Samples::In(_) | Samples::Keep(..))
                        && !self.pipeline.options.keep_autocorrelations
                    {
                        self.timed(Stage::Planning, |_| chunk.retire_autocorrelations(&input));
                    }
                    if !matches!(samples, Samples::Later(..)) {
                        self.progress.samples_done += chunk.samples() as u64;
                    }
                    match &mut samples {
                        Samples::Later(_, requests) => {
                            requests.add(chunk, self.pipeline, &self.capacity)
                        }
                        Samples::In(visibilities) => self.gather(chunk, visibilities, swept)?,
                        Samples::Keep(visibilities, store) => {
                            self.keep(&input, chunk, visibilities, store)?
                        }
                        Samples::Out(output) => {
                            self.predict(chunk, &mut in_flight, output.view_mut())?
                        }
                    }
                    self.tell_progress()?;
                }
            }
        }
        if let Samples::Out(output) = &mut samples {
            for (slot, chunk) in in_flight {
                self.collect((slot, 0), (&chunk, Form::Compressed), output.view_mut())?;
                self.pipeline.spare_chunks.push(chunk);
            }
        }
        Ok(())
    }

    /// Plans a chunk and moves samples at the same time, so that neither leaves threads idle.
    fn plan_and_move(
        &mut self,
        planned: Option<&mut Chunk>,
        work: impl FnOnce(Mover) -> Result<()> + Send,
    ) -> Result<()> {
        let Pipeline {
            layout,
            options,
            planner,
            backend,
            ..
        } = &mut *self.pipeline;
        let (level, timings) = (options.level, &mut self.report.timings);
        let mover = Mover {
            backend: &mut **backend,
            mixing: &layout.mixing,
            level,
            counts: &mut self.report.samples,
            scales: &mut self.scales,
        };
        let Some(chunk) = planned else {
            return timings.time(Stage::Transfer, || work(mover));
        };
        let start = Instant::now();
        // Dealt first, so that the long tasks start early and the short ones fill the gaps.
        planner.deal(layout, level, chunk);
        let dealing = start.elapsed();
        let (filling, outcome) = rayon::join(|| planner.fill(layout, level, chunk), || work(mover));
        let planning = dealing + filling / rayon::current_num_threads() as u32;
        timings.add(Stage::Planning, planning);
        timings.add(Stage::Transfer, start.elapsed().saturating_sub(planning));
        outcome
    }

    fn plan(&mut self, chunk: &mut Chunk) {
        let Pipeline {
            layout,
            options,
            planner,
            ..
        } = &mut *self.pipeline;
        self.report.timings.time(Stage::Planning, || {
            planner.deal(layout, options.level, chunk);
            planner.fill(layout, options.level, chunk);
        });
    }

    /// Hands a planned chunk to the backend. Returns its slot.
    fn submit(&mut self, chunk: &Chunk) -> Result<usize> {
        let slot = self.load_chunk(chunk)?;
        self.run_batches(slot, chunk).map(|()| slot)
    }

    /// Plans a chunk and hands it to the backend.
    pub fn enqueue(&mut self, chunk: &mut Chunk) -> Result<()> {
        self.plan(chunk);
        self.submit(chunk).map(drop)
    }

    /// Starts a chunk's prediction, once the oldest in flight has been collected from its slot.
    fn predict(
        &mut self,
        mut chunk: Chunk,
        in_flight: &mut VecDeque<(usize, Chunk)>,
        output: ArrayViewMut3<Complex32>,
    ) -> Result<()> {
        let full = in_flight.len() == self.slots();
        match in_flight.pop_front_if(|_| full) {
            Some((slot, oldest)) => {
                self.plan_and_move(Some(&mut chunk), |mover| {
                    mover.unpack((slot, 0), (&oldest, Form::Compressed), output)
                })?;
                self.pipeline.spare_chunks.push(oldest);
            }
            None => self.plan(&mut chunk),
        }
        in_flight.push_back((self.submit(&chunk)?, chunk));
        Ok(())
    }

    /// Packs rows to image, after any that are waiting. They wait in turn while their chunk has room,
    /// since small calls that share a chunk share their subgrids.
    ///
    /// Neither these rows nor any later ones lie below the direction `swept`.
    fn gather(&mut self, mut chunk: Chunk, visibilities: &Visibilities, swept: f32) -> Result<()> {
        let (layout, capacity) = (self.pipeline.layout.clone(), self.capacity);
        let mut full = self
            .waiting
            .take_if(|waiting| !waiting.has_room_for(&chunk, &layout, &capacity));
        // With one slot, the chunk in it must be gridded before it is packed again.
        if let Some(mut full) = full.take_if(|_| capacity.slots == 1) {
            self.plan(&mut full);
            self.grid(full, swept)?;
        }
        let first =
            self.waiting.as_ref().map_or(0, Chunk::compressed_samples) * layout.mixing.lanes();
        let slot = (self.loaded + usize::from(full.is_some())) % capacity.slots;
        self.plan_and_move(full.as_mut(), |mover| {
            mover.pack((slot, first), &mut chunk, visibilities)
        })?;
        if let Some(full) = full {
            self.grid(full, swept)?;
        }
        match &mut self.waiting {
            Some(waiting) => {
                waiting.append(&chunk, &layout);
                self.pipeline.spare_chunks.push(chunk);
            }
            None => self.waiting = Some(chunk),
        }
        Ok(())
    }

    /// Grids a planned chunk, and passes on the tiles below `swept` while the host packs the next.
    fn grid(&mut self, chunk: Chunk, swept: f32) -> Result<()> {
        self.submit(&chunk)?;
        self.pipeline.spare_chunks.push(chunk);
        match swept > 0.0 {
            true => self.tree.flush_behind(&mut self.pipeline.stages(), swept),
            false => Ok(()),
        }
    }

    fn keep(
        &mut self,
        input: &Input,
        mut chunk: Chunk,
        visibilities: &Visibilities,
        store: &mut Store,
    ) -> Result<()> {
        let how = (&input.layout.mixing, self.pipeline.options.level);
        let account = (&mut self.report.samples[..], &mut self.scales);
        let packed = Packed::new(how, visibilities, &mut chunk, account)?;
        chunk.restore_autocorrelations();
        chunk.retire_beyond(
            input,
            self.pipeline.reach_limits(self.capacity.window_pixels),
        );
        self.plan(&mut chunk);
        store.keep(self.backend(), chunk, packed)
    }

    /// Writes a chunk's predicted samples to their rows. `place` is a slot and a value within it.
    pub fn collect(
        &mut self,
        place: (usize, usize),
        chunk: (&Chunk, Form),
        output: ArrayViewMut3<Complex32>,
    ) -> Result<()> {
        self.plan_and_move(None, |mover| mover.unpack(place, chunk, output))
    }

    /// Adds every row and every tile to the grid.
    pub fn flush_tiles(&mut self) -> Result<()> {
        self.check_in()?;
        if let Some(mut chunk) = self.waiting.take() {
            self.plan(&mut chunk);
            self.grid(chunk, 0.0)?;
        }
        self.tree.flush(&mut self.pipeline.stages())
    }
}
