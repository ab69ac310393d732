//! One pass over the data: the loop over chunks and batches.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use ndarray::{ArrayBase, ArrayView3, ArrayViewMut3, Ix3, ViewRepr, aview_mut1, aview1};

use super::{Farthest, Pipeline};
use crate::backend::Direction;
use crate::error::check_shape;
use crate::layout::TileLevel;
use crate::memory::Capacity;
use crate::pack::pack;
use crate::plan::{Chunk, Input, Item, RowOrder, SORTED_CHUNKS, Subgrid, bands};
use crate::report::{Progress, Report, SampleCounts, Stage};
use crate::simd::all_finite;
use crate::tiles::{Stages, TileTree};
use crate::unpack::unpack;
use crate::visibility::{Coordinates, Visibilities};
use crate::{Complex32, Error, Result};

/// An image in the making.
pub struct Imaging<'a>(pub(super) Run<'a>);

impl Imaging<'_> {
    /// Adds rows to the image.
    pub fn add(&mut self, coordinates: &Coordinates, visibilities: &Visibilities) -> Result<()> {
        let shape = visibilities.data.shape();
        let farthest = self
            .0
            .pipeline
            .survey(coordinates, shape, Some(visibilities))?;
        self.0
            .process(coordinates, farthest, Samples::In(visibilities))
    }

    /// Writes the image, which is `[plane, y, x]`.
    pub fn finish(mut self, image: ArrayViewMut3<f32>) -> Result<Report> {
        check_shape(
            "the image",
            image.shape(),
            &self.0.pipeline.layout.image_shape(),
        )?;
        self.0.store_image(image)?;
        self.0.finish()
    }
}

/// A model that is ready to be predicted from.
pub struct Predicting<'a>(pub(super) Run<'a>);

impl Predicting<'_> {
    /// Predicts rows into `output`, which is `[row, channel, correlation]`.
    pub fn predict(
        &mut self,
        coordinates: &Coordinates,
        output: ArrayViewMut3<Complex32>,
    ) -> Result<()> {
        let farthest = self.0.pipeline.survey(coordinates, output.shape(), None)?;
        self.0.process(coordinates, farthest, Samples::Out(output))
    }

    /// Ends the run.
    pub fn finish(self) -> Result<Report> {
        self.0.finish()
    }
}

/// The caller's samples in one call.
pub(super) enum Samples<'a> {
    In(&'a Visibilities<'a>),
    Out(ArrayBase<ViewRepr<&'a mut Complex32>, Ix3, Complex32>),
}

pub(super) struct Run<'a> {
    pipeline: &'a mut Pipeline,
    direction: Direction,
    capacity: Capacity,
    tree: TileTree,
    report: Report,
    progress: Progress,
    /// Set while a call is under way, so that it stays set if the call fails.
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
            direction,
            capacity,
            tree: TileTree::new(direction, &capacity),
            report,
            progress: Progress {
                samples_done: 0,
                samples_given: 0,
            },
            interrupted: false,
        }
    }

    /// Images or predicts the rows of one call.
    pub fn process(
        &mut self,
        coordinates: &Coordinates,
        farthest: Farthest,
        mut samples: Samples,
    ) -> Result<()> {
        self.check_in()?;
        self.pipeline
            .check_reach(farthest, self.capacity.window_pixels)?;
        self.interrupted = true;
        self.progress.samples_given += (coordinates.rows() * coordinates.channels()) as u64;
        let (layout, aterms) = (
            self.pipeline.layout.clone(),
            self.pipeline.options.aterms.clone(),
        );
        let input = Input {
            layout: &layout,
            coordinates,
            aterms: aterms.as_ref().zip(coordinates.baselines.as_ref()),
        };
        let bands = bands(coordinates.frequencies, aterms.as_ref());
        let gather_rows = self.pipeline.backend.preferences().gather_rows;
        let stretch = SORTED_CHUNKS * self.capacity.chunk_rows;
        let mut in_flight = VecDeque::new();
        for start in (0..coordinates.rows()).step_by(stretch) {
            let rows = start..coordinates.rows().min(start + stretch);
            let order = self.planning(|_| RowOrder::new(input, rows, gather_rows));
            for band in &bands {
                for (positions, run_bound) in self.planning(|run| order.chunks(band, &run.capacity))
                {
                    let mut chunk = self.pipeline.spare_chunks.pop().unwrap_or_default();
                    self.planning(|_| {
                        order.collect(positions, &mut chunk.source_rows);
                        chunk.project(&input, band);
                    });
                    self.report
                        .timings
                        .time(Stage::ATerms, || chunk.evaluate_aterms(&input))?;
                    let slot = self.enqueue(&mut chunk, run_bound, &samples)?;
                    in_flight.push_back((slot, chunk));
                    self.retire(&mut in_flight, self.capacity.slots - 1, &mut samples)?;
                    self.tell_progress()?;
                }
            }
        }
        self.retire(&mut in_flight, 0, &mut samples)?;
        self.interrupted = false;
        Ok(())
    }

    fn planning<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let start = std::time::Instant::now();
        let result = work(self);
        self.report.timings.add(Stage::Planning, start.elapsed());
        result
    }

    /// Plans a chunk and hands it to the backend. Returns its slot.
    fn enqueue(&mut self, chunk: &mut Chunk, run_bound: usize, samples: &Samples) -> Result<usize> {
        let slot = self.report.work.chunks as usize % self.capacity.slots;
        let Pipeline {
            layout,
            backend,
            options,
            planner,
            ..
        } = &mut *self.pipeline;
        let Report {
            timings,
            samples: counts,
            work,
            ..
        } = &mut self.report;
        if let Samples::In(visibilities) = samples {
            let target = (&mut **backend as _, slot);
            timings.time(Stage::Transfer, || {
                pack(
                    &layout.mixing,
                    options.level,
                    visibilities,
                    chunk,
                    target,
                    counts,
                )
            })?;
        }
        timings.time(Stage::Planning, || {
            planner.plan(layout, options.level, chunk, run_bound)
        });
        timings.time(Stage::Transfer, || {
            backend.load_chunk(self.direction, slot, chunk)
        })?;
        work.chunks += 1;
        work.runs += chunk
            .run_segments()
            .map(|(_, runs)| runs.len() as u64)
            .sum::<u64>();
        self.progress.samples_done += (chunk.rows.len() * chunk.frequencies().len()) as u64;
        self.run_batches(slot, chunk)?;
        Ok(slot)
    }

    /// Gives the chunk's subgrids their leaves, and runs them in batches.
    fn run_batches(&mut self, slot: usize, chunk: &Chunk) -> Result<()> {
        let Pipeline {
            layout,
            backend,
            batch,
            ..
        } = &mut *self.pipeline;
        let (tree, work, direction) = (&mut self.tree, &mut self.report.work, self.direction);
        let stages = &mut Stages {
            layout,
            backend: &mut **backend,
        };
        let mut send =
            |tree: &mut TileTree, stages: &mut Stages, batch: &mut crate::plan::Batch| {
                tree.prepare(stages, TileLevel::Leaf)?;
                if !batch.items.is_empty() {
                    stages.backend.run_batch(direction, slot, chunk, batch)?;
                }
                work.items += batch.items.drain(..).len() as u64;
                work.subgrids += batch.subgrids.drain(..).len() as u64;
                Ok(())
            };
        batch.items.clear();
        batch.subgrids.clear();
        for wedge in &chunk.wedges {
            for group in &wedge.leaves {
                let leaf = match tree.acquire(TileLevel::Leaf, group.key, group.additions) {
                    Some(leaf) => leaf,
                    None => {
                        send(tree, stages, batch)?;
                        tree.make_room(stages, TileLevel::Leaf, group.key, group.additions)?
                    }
                };
                for subgrid in &wedge.subgrids[group.subgrids.clone()] {
                    let items =
                        &wedge.items[subgrid.first_item as usize..][..subgrid.items as usize];
                    if batch.items.len() + items.len() > self.capacity.batch_items {
                        send(tree, stages, batch)?;
                    }
                    let (index, first_item) =
                        (batch.subgrids.len() as u32, batch.items.len() as u32);
                    batch.subgrids.push(Subgrid {
                        first_item,
                        leaf,
                        ..*subgrid
                    });
                    batch.items.extend(items.iter().map(|item| Item {
                        first_run: item.first_run + wedge.first_run as u32,
                        subgrid: index,
                        ..*item
                    }));
                }
            }
        }
        send(tree, stages, batch)?;
        match direction {
            Direction::Image => tree.relieve_crowded(stages),
            Direction::Predict => Ok(()),
        }
    }

    /// Collects the oldest chunks until only `keep` are in flight.
    fn retire(
        &mut self,
        in_flight: &mut VecDeque<(usize, Chunk)>,
        keep: usize,
        samples: &mut Samples,
    ) -> Result<()> {
        let Pipeline {
            layout,
            backend,
            options,
            spare_chunks,
            ..
        } = &mut *self.pipeline;
        for (slot, chunk) in in_flight.drain(..in_flight.len().saturating_sub(keep)) {
            if let Samples::Out(output) = samples {
                let (source, counts) = ((&mut **backend as _, slot), &mut self.report.samples);
                self.report.timings.time(Stage::Transfer, || {
                    unpack(
                        &layout.mixing,
                        options.level,
                        output.view_mut(),
                        &chunk,
                        source,
                        counts,
                    )
                })?;
            }
            spare_chunks.push(chunk);
        }
        Ok(())
    }

    pub fn load_model(&mut self, model: ArrayView3<f32>) -> Result<()> {
        for (plane, rows) in model.outer_iter().enumerate() {
            self.tell_progress()?;
            let visible = &self.pipeline.layout.visible;
            let faulty_row = AtomicUsize::new(usize::MAX);
            self.pipeline.backend.image_to_grid(plane, &|y, values| {
                aview_mut1(values).assign(&rows.row(y));
                if !all_finite(&values[visible[y][0] as usize..visible[y][1] as usize]) {
                    faulty_row.fetch_min(y, Ordering::Relaxed);
                }
            })?;
            let y = faulty_row.into_inner();
            if y != usize::MAX {
                let place = format!("NaN or infinite in row {y} of plane {plane}");
                return Err(Error::invalid(
                    "the model",
                    place,
                    "finite above the horizon",
                ));
            }
        }
        Ok(())
    }

    fn store_image(&mut self, mut image: ArrayViewMut3<f32>) -> Result<()> {
        self.check_in()?;
        self.tree.flush(&mut Stages {
            layout: &self.pipeline.layout,
            backend: &mut *self.pipeline.backend,
        })?;
        for (plane, mut rows) in image.outer_iter_mut().enumerate() {
            self.tell_progress()?;
            let weight_sum = self.report.samples[plane].weight_sum;
            let normalize = self.pipeline.options.normalize && weight_sum > 0.0;
            let scale = if normalize {
                weight_sum.recip() as f32
            } else {
                1.0
            };
            let rows: Vec<_> = rows.outer_iter_mut().map(Mutex::new).collect();
            let overflowed = AtomicBool::new(false);
            self.pipeline
                .backend
                .grid_to_image(plane, scale, &|y, values| {
                    rows[y]
                        .lock()
                        .expect("each row is written once")
                        .assign(&aview1(values));
                    if !all_finite(values) {
                        overflowed.store(true, Ordering::Relaxed);
                    }
                })?;
            if overflowed.into_inner() {
                return Err(Error::Overflow);
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Report> {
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

    fn tell_progress(&self) -> Result<()> {
        match &self.pipeline.options.progress {
            Some(callback) if callback(self.progress).is_break() => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }
}
