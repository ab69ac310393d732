//! Data that are packed and planned once, and then stay with the backend for many runs.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use ndarray::ArrayViewMut3;

use super::Pipeline;
use super::image::{Image, ImageMut};
use super::run::{Run, Samples};
use crate::backend::{Backend, Direction, Use};
use crate::error::check_shape;
use crate::memory::{Bytes, Capacity, Footprint, MemoryKind, Workload};
use crate::plan::{Band, Chunk, Form};
use crate::report::{Report, SampleCounts, Stage};
use crate::samples::{Packed, WeightScales};
use crate::visibility::{Coordinates, Visibilities};
use crate::{Complex32, Error, Result};

/// The bytes of a sample's value, weight and prediction, and a typical share of the plan.
const KEPT_BYTES: u64 = 24;

/// Where a chunk's samples are kept.
enum Home {
    Device {
        slot: usize,
    },
    /// They pass through the backend's ordinary slots in every run.
    Host {
        packed: Packed,
        predicted: Vec<Complex32>,
    },
}

struct Kept {
    chunk: Chunk,
    home: Home,
    /// The call that it came in.
    call: usize,
}

/// The chunks, and the memory that they may still take.
pub(super) struct Store {
    kept: Vec<Kept>,
    /// Those of the chunks, each once.
    bands: Vec<Arc<Band>>,
    /// The shape of each call's data.
    calls: Vec<[usize; 3]>,
    used: Footprint,
    budget: Footprint,
}

impl Store {
    /// Keeps a planned chunk: on the device if there is room, else on the host.
    pub fn keep(
        &mut self,
        backend: &mut dyn Backend,
        mut chunk: Chunk,
        packed: Packed,
    ) -> Result<()> {
        chunk.band = self.share(chunk.band);
        let room = self.budget.device.saturating_sub(self.used.device);
        let mut host_bytes = size_of::<Kept>() + chunk.bytes();
        let home = match backend.keep_chunk(&chunk, &packed.data, &packed.weights, room)? {
            Some((slot, bytes)) => {
                self.used.device += bytes;
                Home::Device { slot }
            }
            None => {
                let (data, weights) = (&packed.data[..], &packed.weights[..]);
                let predicted_bytes =
                    size_of_val(data) / chunk.samples() * chunk.compressed_samples();
                host_bytes += size_of_val(data) + size_of_val(weights) + predicted_bytes;
                let predicted = Vec::new();
                Home::Host { packed, predicted }
            }
        };
        self.used.host += host_bytes as u64;
        if self.used.host > self.budget.host {
            return Err(Error::OutOfMemory {
                kind: MemoryKind::Host,
                needed: Bytes(self.used.host),
                available: Bytes(self.budget.host),
            });
        }
        let call = self.calls.len();
        self.kept.push(Kept { chunk, home, call });
        Ok(())
    }

    /// The one copy of a band that all calls share. A new one is counted.
    fn share(&mut self, band: Arc<Band>) -> Arc<Band> {
        if let Some(known) = self.bands.iter().find(|known| known.is_same_as(&band)) {
            return known.clone();
        }
        let has_its_tables = |known: &Arc<Band>| Arc::ptr_eq(&known.compression, &band.compression);
        if !self.bands.iter().any(has_its_tables) {
            self.used.host += band.compression.bytes() as u64;
        }
        self.used.host += band.bytes() as u64;
        self.bands.push(band.clone());
        band
    }
}

/// A pipeline with its data.
pub struct Resident {
    pipeline: Pipeline,
    capacity: Capacity,
    store: Store,
    counts: Vec<SampleCounts>,
    scales: WeightScales,
    /// Set while data are added, so that it stays set if only some were.
    interrupted: bool,
}

impl Resident {
    /// Allocates for the workload, and holds no data yet.
    pub fn new(mut pipeline: Pipeline, workload: &Workload) -> Result<Self> {
        let budget = pipeline.budget()?;
        // The data get what they need, up to two thirds of what the least buffers leave.
        let least = pipeline.footprint(&pipeline.least(workload));
        let samples = workload
            .rows
            .zip(workload.channels)
            .map_or(usize::MAX, |(rows, channels)| rows.saturating_mul(channels));
        let data =
            (samples as u64).saturating_mul(KEPT_BYTES * pipeline.layout.mixing.lanes() as u64);
        let for_buffers =
            |budget: u64, least: u64| budget - data.min(budget.saturating_sub(least) / 3 * 2);
        let buffers = Footprint {
            device: for_buffers(budget.device, least.device),
            host: for_buffers(budget.host, least.host),
        };
        let capacity = pipeline.reserve(workload, buffers)?;
        Ok(Self {
            store: Store {
                kept: Vec::new(),
                bands: Vec::new(),
                calls: Vec::new(),
                used: pipeline.footprint(&capacity),
                budget,
            },
            counts: vec![SampleCounts::default(); pipeline.layout.mixing.planes()],
            scales: WeightScales::default(),
            pipeline,
            capacity,
            interrupted: false,
        })
    }

    /// The shape of its images: `[plane, y, x]`.
    pub fn image_shape(&self) -> [usize; 3] {
        self.pipeline.layout.image_shape()
    }

    /// The share of the samples that is on the device.
    pub fn share_on_device(&self) -> f64 {
        let samples = |kept: &Kept| kept.chunk.samples();
        let on_device = |kept: &&Kept| matches!(kept.home, Home::Device { .. });
        let all: usize = self.store.kept.iter().map(samples).sum();
        self.store
            .kept
            .iter()
            .filter(on_device)
            .map(samples)
            .sum::<usize>() as f64
            / all.max(1) as f64
    }

    /// Packs, plans and keeps rows.
    pub fn add(&mut self, coordinates: &Coordinates, visibilities: &Visibilities) -> Result<()> {
        let shape = visibilities.data.shape();
        let farthest = self
            .pipeline
            .survey(coordinates, shape, Some(visibilities))?;
        self.pipeline
            .check_reach(farthest, self.capacity.window_pixels)?;
        if std::mem::replace(&mut self.interrupted, true) {
            return Err(Error::Interrupted);
        }
        let mut run = Run::new(&mut self.pipeline, Direction::Image, self.capacity);
        run.scales = self.scales;
        run.process(
            coordinates,
            farthest,
            Samples::Keep(visibilities, &mut self.store),
        )?;
        self.scales = run.scales;
        for (counts, added) in self.counts.iter_mut().zip(run.finish()?.samples) {
            *counts += added;
        }
        self.store.calls.push(visibilities.data.dim().into());
        self.interrupted = false;
        Ok(())
    }

    /// Images the data.
    pub fn image(&mut self, image: ImageMut) -> Result<Report> {
        self.image_of(Use::Data, image)
    }

    /// Images the data less the visibilities of `model`.
    pub fn residual(&mut self, model: Image, image: ImageMut) -> Result<Report> {
        self.through_model(model, Use::Residual, image)
    }

    /// Images a source of 1 Jy in every plane at the centre pixel, with the data's weights.
    pub fn psf(&mut self, image: ImageMut) -> Result<Report> {
        self.through_model(Image::UnitAtCentre, Use::Weighted, image)
    }

    /// Predicts every row. `outputs` has an array for each call of [`Resident::add`]; or is empty,
    /// so that what is predicted on a device is taken to every channel and no further.
    pub fn predict(
        &mut self,
        model: Image,
        outputs: &mut [ArrayViewMut3<Complex32>],
    ) -> Result<Report> {
        if !outputs.is_empty() {
            check_shape(
                "the list of outputs",
                &[outputs.len()],
                &[self.store.calls.len()],
            )?;
        }
        for (output, shape) in outputs.iter().zip(&self.store.calls) {
            check_shape("the predicted data", output.shape(), shape)?;
        }
        self.predict_as(Form::Channels, model, outputs)
    }

    /// `form` is how far predictions on a device are taken.
    fn predict_as(
        &mut self,
        form: Form,
        model: Image,
        outputs: &mut [ArrayViewMut3<Complex32>],
    ) -> Result<Report> {
        let (mut run, kept) = self.begin(Direction::Predict)?;
        run.load_model(model)?;
        let mut in_flight = VecDeque::new();
        for kept in kept {
            let mut slot = match kept.home {
                Home::Device { slot } => run
                    .backend()
                    .use_kept(slot, Use::Prediction)
                    .map(|()| slot)?,
                Home::Host { .. } => run.load_chunk(&kept.chunk)?,
            };
            run.run_batches(slot, &kept.chunk)?;
            if form == Form::Channels && matches!(kept.home, Home::Device { .. }) {
                let into = run.take_slot();
                run.backend()
                    .use_kept(std::mem::replace(&mut slot, into), Use::Expanded { into })?;
            }
            run.progress.samples_done += kept.chunk.samples() as u64;
            in_flight.push_back((slot, kept));
            if in_flight.len() == run.slots() {
                collect(
                    &mut run,
                    in_flight.pop_front().expect("just pushed"),
                    outputs,
                )?;
            }
            run.tell_progress()?;
        }
        in_flight
            .into_iter()
            .try_for_each(|entry| collect(&mut run, entry, outputs))?;
        run.finish()
    }

    fn through_model(&mut self, model: Image, samples: Use, image: ImageMut) -> Result<Report> {
        image.check(&self.pipeline.layout)?;
        let predicted = self.predict_as(Form::Compressed, model, &mut [])?;
        let mut report = self.image_of(samples, image)?;
        report.timings += predicted.timings;
        Ok(report)
    }

    fn image_of(&mut self, samples: Use, image: ImageMut) -> Result<Report> {
        image.check(&self.pipeline.layout)?;
        let counts = self.counts.clone();
        let (mut run, kept) = self.begin(Direction::Image)?;
        run.report.samples = counts;
        for Kept { chunk, home, .. } in kept {
            let slot = match home {
                Home::Device { slot } => run.backend().use_kept(*slot, samples).map(|()| *slot)?,
                Home::Host { packed, predicted } => {
                    let slot = run.next_slot();
                    run.timed(Stage::Transfer, |run| {
                        let Pipeline {
                            layout,
                            backend,
                            options,
                            ..
                        } = &mut *run.pipeline;
                        let how = (&layout.mixing, options.level);
                        packed.combine(how, (chunk, predicted), samples, |pieces, source| {
                            backend.write_samples(slot, pieces, source)
                        })
                    })?;
                    run.load_chunk(chunk)?
                }
            };
            run.run_batches(slot, chunk)?;
            run.progress.samples_done += chunk.samples() as u64;
            run.tell_progress()?;
        }
        run.store_image(image)?;
        run.finish()
    }

    fn begin(&mut self, direction: Direction) -> Result<(Run<'_>, &mut [Kept])> {
        if self.interrupted {
            return Err(Error::Interrupted);
        }
        self.pipeline.backend.begin(direction)?;
        let mut run = Run::new(&mut self.pipeline, direction, self.capacity);
        run.scales = self.scales;
        run.report.memory = self.store.used;
        run.progress.samples_given = self
            .store
            .kept
            .iter()
            .map(|kept| kept.chunk.samples() as u64)
            .sum();
        Ok((run, &mut self.store.kept))
    }
}

/// Takes a predicted chunk to where it is wanted: its call's output, or its home on the host.
fn collect(
    run: &mut Run,
    (slot, kept): (usize, &mut Kept),
    outputs: &mut [ArrayViewMut3<Complex32>],
) -> Result<()> {
    if let Some(output) = outputs.get_mut(kept.call) {
        let form = match kept.home {
            Home::Device { .. } => Form::Channels,
            Home::Host { .. } => Form::Compressed,
        };
        return run.collect((slot, 0), (&kept.chunk, form), output.view_mut());
    }
    let Home::Host { predicted, .. } = &mut kept.home else {
        return Ok(());
    };
    run.timed(Stage::Transfer, |run| {
        let Pipeline {
            layout, backend, ..
        } = &mut *run.pipeline;
        let pieces = kept.chunk.pieces(layout.mixing.lanes(), Form::Compressed).0;
        predicted.resize(pieces.total(), Complex32::ZERO);
        let parts: Vec<_> = pieces
            .split(predicted)
            .into_iter()
            .map(Mutex::new)
            .collect();
        backend.read_samples(slot, &pieces, &|piece, values| {
            parts[piece]
                .lock()
                .expect("each piece is read once")
                .copy_from_slice(values);
        })
    })
}
