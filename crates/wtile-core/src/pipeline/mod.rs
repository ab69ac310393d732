//! The one pipeline, for every backend and both directions.

mod image;
mod requests;
mod resident;
mod run;
mod streams;

use std::sync::Arc;

pub use image::{Image, ImageMut};
use ndarray::{ArrayView3, ArrayViewMut3};
pub use resident::Resident;
pub use streams::{Imaging, Predicting};

use crate::aterm::ATermSettings;
use crate::backend::{Backend, Direction};
use crate::compression;
use crate::error::check_shape;
use crate::layout::{Curvature, Layout};
use crate::memory::{self, Capacity, Footprint, MemoryKind, Workload};
use crate::plan::{Chunk, Planner};
use crate::report::{ProgressCallback, Report};
use crate::simd::Level;
use crate::tiles::Stages;
use crate::visibility::{Coordinates, Visibilities};
use crate::{Complex32, Error, Result};

/// The share of the free device memory that is used by default. The rest is for the driver, which
/// loads code and FFT tables on demand.
const DEVICE_SHARE: f64 = 0.9;
/// Device memory beyond the least that a job needs, with which it runs at nearly full speed.
const WORKING_ROOM: u64 = 1 << 30;
/// The farthest that a sample may lie along u or v, in cells, so that its box has an `i32` index.
const MAX_CELLS: f64 = (1 << 30) as f64;

/// What a pipeline needs besides its layout and backend.
#[derive(Clone)]
pub struct Options {
    /// The A-terms that the layout was made for.
    pub aterms: Option<Arc<ATermSettings>>,
    /// Bytes of device memory; most of what is free, if absent or larger.
    pub device_budget: Option<u64>,
    /// Bytes of host memory.
    pub host_budget: u64,
    /// Whether images are divided by the sum of their weights.
    pub normalize: bool,
    /// Whether autocorrelations are imaged.
    pub keep_autocorrelations: bool,
    /// The vector instructions for host code.
    pub level: Level,
    /// Told of progress, and able to cancel.
    pub progress: Option<ProgressCallback>,
}

/// A layout on a backend, with the buffers that runs reuse.
pub struct Pipeline {
    layout: Arc<Layout>,
    backend: Box<dyn Backend>,
    options: Options,
    /// What the backend has allocated for.
    reserved: Option<Capacity>,
    has_worked: bool,
    planner: Planner,
    compressions: compression::Cache,
    /// Kept because fresh pages cost more than planning does. Those that requests share are larger.
    spare_chunks: Vec<Chunk>,
    spare_shared_chunks: Vec<Chunk>,
}

/// For u, v and w: the farthest coordinate in wavelengths, and its row.
type Farthest = [(f64, usize); 3];

impl Pipeline {
    /// A pipeline that has allocated nothing yet.
    pub fn new(layout: Arc<Layout>, backend: Box<dyn Backend>, options: Options) -> Self {
        Self {
            layout,
            backend,
            options,
            reserved: None,
            has_worked: false,
            planner: Planner::default(),
            compressions: compression::Cache::default(),
            spare_chunks: Vec::new(),
            spare_shared_chunks: Vec::new(),
        }
    }

    /// Its layout.
    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// Whether any run has begun.
    pub fn has_worked(&self) -> bool {
        self.has_worked
    }

    /// Allocates what a run on this workload would.
    pub fn allocate(&mut self, workload: &Workload) -> Result<()> {
        self.reserve(workload, self.budget()?).map(drop)
    }

    /// The buffers that a run on this workload would have, and their memory.
    pub fn dry_run(&self, workload: &Workload) -> Result<(Capacity, Footprint)> {
        let capacity = self.fit(workload, self.budget()?)?;
        Ok((capacity, self.footprint(&capacity)))
    }

    /// Whether the workload's grid and tiles leave the device room for batches of a useful size.
    pub fn fits_with_room(&self, workload: &Workload) -> Result<bool> {
        let mut budget = self.budget()?;
        budget.device -= (budget.device / 8).min(WORKING_ROOM);
        match self.fit(workload, budget) {
            Err(Error::OutOfMemory {
                kind: MemoryKind::Device,
                ..
            }) => Ok(false),
            Err(Error::OutOfMemory { .. }) => Ok(true),
            outcome => outcome.map(|_| true),
        }
    }

    /// Starts an image, to be fed chunk after chunk.
    pub fn start_imaging(&mut self, workload: &Workload) -> Result<Imaging<'_>> {
        self.begin(Direction::Image, workload).map(Imaging)
    }

    /// Starts predicting from `model`, which is `[plane, y, x]`.
    pub fn start_predicting(
        &mut self,
        workload: &Workload,
        model: ArrayView3<f32>,
    ) -> Result<Predicting<'_>> {
        let mut run = self.begin(Direction::Predict, workload)?;
        run.load_model(model.into())?;
        Ok(Predicting(run, Default::default()))
    }

    /// Images all the rows at once into `image`, which is `[plane, y, x]`.
    pub fn image(
        &mut self,
        coordinates: &Coordinates,
        visibilities: &Visibilities,
        image: ArrayViewMut3<f32>,
    ) -> Result<Report> {
        check_shape("the image", image.shape(), &self.layout.image_shape())?;
        let farthest = self.survey(coordinates, visibilities.data.shape(), Some(visibilities))?;
        let mut imaging = self.start_imaging(&Workload::reaching(coordinates, farthest))?;
        imaging
            .0
            .process(coordinates, farthest, run::Samples::In(visibilities))?;
        imaging.finish(image.into())
    }

    /// Predicts all the rows at once into `output`, which is `[row, channel, correlation]`.
    pub fn predict(
        &mut self,
        coordinates: &Coordinates,
        model: ArrayView3<f32>,
        output: ArrayViewMut3<Complex32>,
    ) -> Result<Report> {
        let farthest = self.survey(coordinates, output.shape(), None)?;
        let mut predicting =
            self.start_predicting(&Workload::reaching(coordinates, farthest), model)?;
        predicting
            .0
            .process(coordinates, farthest, run::Samples::Out(output))?;
        predicting.finish()
    }

    /// Checks the rows of a call before any is gridded, and finds how far they reach.
    fn survey(
        &self,
        coordinates: &Coordinates,
        shape: &[usize],
        visibilities: Option<&Visibilities>,
    ) -> Result<Farthest> {
        coordinates.check()?;
        let expected = [
            coordinates.rows(),
            coordinates.channels(),
            self.layout.mixing.correlations,
        ];
        match visibilities {
            Some(visibilities) => visibilities.check(expected)?,
            None => check_shape("the predicted data", shape, &expected)?,
        }
        if let Some(aterms) = &self.options.aterms {
            aterms.check_rows(&coordinates.for_aterms())?;
        }
        let keeps_all = self.options.keep_autocorrelations;
        let farthest = coordinates.farthest(|row| {
            visibilities.is_none_or(|data| {
                (keeps_all || !coordinates.is_autocorrelation(row)) && data.has_usable_sample(row)
            })
        });
        self.check_reach(farthest, usize::MAX)?;
        Ok(farthest)
    }

    /// The largest |u|, |v| and |w| in wavelengths, with windows of this many pixels.
    fn reach_limits(&self, window_pixels: usize) -> [f64; 3] {
        let Curvature { span, tilt, .. } = self.layout.field.curvature;
        let [u, v] = span.map(|span| MAX_CELLS / span.abs());
        let max_w = self.layout.tiles.max_w(window_pixels);
        [u, v, max_w.min(u / tilt[0].abs()).min(v / tilt[1].abs())]
    }

    fn check_reach(&self, farthest: Farthest, window_pixels: usize) -> Result<()> {
        let limits = self.reach_limits(window_pixels);
        for (index, axis) in [(2, 'w'), (0, 'u'), (1, 'v')] {
            let limit = limits[index];
            let (wavelengths, row) = farthest[index];
            if wavelengths > limit {
                return Err(Error::OutOfReach {
                    row,
                    axis,
                    wavelengths,
                    limit,
                });
            }
        }
        Ok(())
    }

    fn budget(&self) -> Result<Footprint> {
        let usable = (self.backend.device_memory()? as f64 * DEVICE_SHARE) as u64;
        Ok(Footprint {
            device: self
                .options
                .device_budget
                .map_or(usable, |budget| budget.min(usable)),
            host: self.options.host_budget,
        })
    }

    fn stages(&mut self) -> Stages<'_> {
        Stages {
            layout: &self.layout,
            backend: &mut *self.backend,
        }
    }

    fn antennas(&self) -> usize {
        self.options
            .aterms
            .as_ref()
            .map_or(0, |aterms| aterms.antennas)
    }

    fn least(&self, workload: &Workload) -> Capacity {
        Capacity::least(
            &self.layout,
            self.antennas(),
            workload,
            self.backend.preferences().slots,
        )
    }

    fn fit(&self, workload: &Workload, budget: Footprint) -> Result<Capacity> {
        let fitted = memory::fit(
            &*self.backend,
            &self.layout,
            self.antennas(),
            workload,
            budget,
        )?;
        // Allocating again takes a while, and is not worth a few percent more room.
        let serves = |reserved: &Capacity| {
            let [held, wanted] = [reserved, &fitted].map(|capacity| self.footprint(capacity));

            let squeezed =
                wanted.device > budget.device / 4 * 3 && held.device > wanted.device / 8 * 7;
            reserved.covers(fitted) || squeezed && reserved.covers(self.least(workload))
        };
        Ok(self.reserved.filter(serves).unwrap_or(fitted))
    }

    fn footprint(&self, capacity: &Capacity) -> Footprint {
        memory::footprint(&*self.backend, &self.layout, capacity)
    }

    fn begin(&mut self, direction: Direction, workload: &Workload) -> Result<run::Run<'_>> {
        let capacity = self.reserve(workload, self.budget()?)?;
        self.backend.begin(direction)?;
        self.has_worked = true;
        let mut run = run::Run::new(self, direction, capacity);
        run.single_call = workload.single_call;
        Ok(run)
    }

    fn reserve(&mut self, workload: &Workload, mut budget: Footprint) -> Result<Capacity> {
        loop {
            let capacity = self.fit(workload, budget)?;
            if self.reserved == Some(capacity) {
                return Ok(capacity);
            }
            self.reserved = None;
            match self.backend.reserve(&self.layout, &capacity) {
                Ok(()) => {
                    self.reserved = Some(capacity);
                    return Ok(capacity);
                }
                // Another program may have taken the memory since it was seen free.
                Err(Error::Allocation(_)) => {
                    budget.device = self.footprint(&capacity).device / 8 * 7
                }
                Err(error) => return Err(error),
            }
        }
    }
}
