//! The reusable plan, and the runs that are fed chunk after chunk.

use std::fmt;
use std::sync::Arc;

use ndarray::{ArrayView3, ArrayViewMut3};
use wtile_core::layout::Layout;
use wtile_core::memory::Capacity;
use wtile_core::pipeline::{Imaging, Pipeline, Predicting};

use crate::choice::{Choice, choose};
use crate::host::Threads;
use crate::{
    Backend, Bytes, Complex32, Coordinates, Footprint, ImageGeometry, Mixing, Report, Resident,
    Result, Settings, Visibilities, Workload,
};

/// An image's geometry and settings, made ready on a backend.
///
/// It keeps its kernels, FFT plans and buffers from call to call, so an imager makes one plan and
/// uses it for every major cycle. It holds nothing of the data.
///
/// ```
/// use wtile::ndarray::{Array3, array};
/// use wtile::{Coordinates, ImageGeometry, Plan, Settings, Visibilities};
///
/// let uvw = array![[120.0, -40.0, 7.0], [-310.0, 95.0, -21.0]];
/// let frequencies = array![1.40e9, 1.41e9];
/// let coordinates = Coordinates::new(uvw.view(), frequencies.view());
/// let mut plan = Plan::new(ImageGeometry::new(64, 64, 1e-4), &Settings::default())?;
///
/// let mut model = Array3::zeros(plan.image_shape());
/// model[[0, 40, 20]] = 3.0;
/// let mut data = Array3::zeros((2, 2, 1));
/// plan.predict(&coordinates, model.view(), data.view_mut())?;
///
/// let mut dirty = Array3::zeros(plan.image_shape());
/// plan.image(&coordinates, &Visibilities::new(data.view()), dirty.view_mut())?;
/// assert!((dirty[[0, 40, 20]] - 3.0).abs() < 1e-3);
/// # Ok::<(), wtile::Error>(())
/// ```
pub struct Plan {
    choice: Choice,
    threads: Threads,
}

impl Plan {
    /// Chooses the backend and the sizes, and measures the A-terms' support. Buffers come with the
    /// first run.
    pub fn new(geometry: ImageGeometry, settings: &Settings) -> Result<Self> {
        let threads = Threads::new(settings.threads)?;
        let choice = threads.run(|| choose(geometry, settings))?;
        Ok(Self { choice, threads })
    }

    /// Where it runs: never [`Backend::Auto`]. That moves to the CPU if the GPU cannot allocate for
    /// the first run.
    pub fn backend(&self) -> Backend {
        self.choice.backend
    }

    /// The GPU's name, or why [`Backend::Auto`] chose the CPU. It is empty if the CPU was asked for.
    pub fn backend_note(&self) -> &str {
        &self.choice.note
    }

    /// The shape of its images and models: `[plane, y, x]`.
    pub fn image_shape(&self) -> [usize; 3] {
        self.choice.pipeline.layout().image_shape()
    }

    /// How it forms planes from correlations.
    pub fn mixing(&self) -> &Mixing {
        &self.choice.pipeline.layout().mixing
    }

    /// The support in cells that it allows the A-terms: as stated, or as measured.
    pub fn aterm_support(&self) -> usize {
        self.choice.pipeline.layout().subgrid.aterm_support
    }

    /// What a run on this workload would use, or why it would be refused. Nothing is allocated.
    pub fn dry_run(&self, workload: &Workload) -> Result<DryRun> {
        let (capacity, memory) = self
            .threads
            .run(|| self.choice.pipeline.dry_run(workload))?;
        Ok(DryRun {
            memory,
            backend: self.backend(),
            note: self.backend_note().to_owned(),
            layout: self.choice.pipeline.layout().clone(),
            capacity,
        })
    }

    /// Settles now, not in the first run, whether [`Backend::Auto`] stays on the GPU, by allocating
    /// there for this workload. It does nothing for any other plan.
    pub fn settle_backend(&mut self, workload: &Workload) -> Result<()> {
        match self.choice.may_fall_back() {
            true => self.attempt(|pipeline| pipeline.allocate(workload)),
            false => Ok(()),
        }
    }

    fn attempt<T: Send>(
        &mut self,
        work: impl FnMut(&mut Pipeline) -> Result<T> + Send,
    ) -> Result<T> {
        self.threads.run(|| self.choice.attempt(work))
    }

    /// Makes the dirty image of these rows. With no usable sample it is zero.
    pub fn image(
        &mut self,
        coordinates: &Coordinates,
        visibilities: &Visibilities,
        mut image: ArrayViewMut3<f32>,
    ) -> Result<Report> {
        self.attempt(|pipeline| pipeline.image(coordinates, visibilities, image.view_mut()))
    }

    /// Predicts these rows from `model` into `output`, which is `[row, channel, correlation]`.
    pub fn predict(
        &mut self,
        coordinates: &Coordinates,
        model: ArrayView3<f32>,
        mut output: ArrayViewMut3<Complex32>,
    ) -> Result<Report> {
        self.attempt(|pipeline| pipeline.predict(coordinates, model, output.view_mut()))
    }

    /// Starts an image that is fed chunk after chunk. Its memory does not grow with the data.
    pub fn imager(&mut self, workload: &Workload) -> Result<Imager<'_>> {
        self.settle_backend(workload)?;
        let pipeline = &mut self.choice.pipeline;
        Ok(Imager {
            run: self.threads.run(|| pipeline.start_imaging(workload))?,
            threads: &self.threads,
        })
    }

    /// Allocates for `workload`, and becomes a holder of data for many major cycles.
    pub fn into_resident(self, workload: &Workload) -> Result<Resident> {
        let Self {
            mut choice,
            threads,
        } = self;
        let fill = |choice: Choice| {
            let (backend, note) = (choice.backend, choice.note);
            wtile_core::pipeline::Resident::new(choice.pipeline, workload).map(|data| Resident {
                data,
                threads: threads.clone(),
                backend,
                note,
            })
        };
        let may_fall_back = choice.may_fall_back();
        let fallback = choice.fallback.take().filter(|_| may_fall_back);
        threads.run(|| match (fill(choice), fallback) {
            (Err(error), Some(request)) => fill(request.after(error)?),
            (outcome, _) => outcome,
        })
    }

    /// Transforms `model`, so that rows can be predicted from it chunk after chunk.
    pub fn predictor(
        &mut self,
        workload: &Workload,
        model: ArrayView3<f32>,
    ) -> Result<Predictor<'_>> {
        self.settle_backend(workload)?;
        let pipeline = &mut self.choice.pipeline;
        Ok(Predictor {
            run: self
                .threads
                .run(|| pipeline.start_predicting(workload, model))?,
            threads: &self.threads,
        })
    }
}

/// An image in the making. Dropping it abandons the image and leaves the plan usable.
///
/// Chunks may differ in their frequencies. Small ones run fastest when those of equal
/// frequencies follow each other.
pub struct Imager<'a> {
    run: Imaging<'a>,
    threads: &'a Threads,
}

impl Imager<'_> {
    /// Adds rows. A call that is refused for its input adds nothing, and the run can go on.
    pub fn add(&mut self, coordinates: &Coordinates, visibilities: &Visibilities) -> Result<()> {
        self.threads.run(|| self.run.add(coordinates, visibilities))
    }

    /// Writes the image, which is `[plane, y, x]`.
    pub fn finish(self, image: ArrayViewMut3<f32>) -> Result<Report> {
        self.threads.run(|| self.run.finish(image.into()))
    }
}

/// A model that rows are predicted from, chunk after chunk.
pub struct Predictor<'a> {
    run: Predicting<'a>,
    threads: &'a Threads,
}

impl Predictor<'_> {
    /// Predicts rows into `output`, which is `[row, channel, correlation]`.
    pub fn predict(
        &mut self,
        coordinates: &Coordinates,
        output: ArrayViewMut3<Complex32>,
    ) -> Result<()> {
        self.threads.run(|| self.run.predict(coordinates, output))
    }

    /// Asks for rows ahead of time; [`Predictor::receive`] gives them in the same order.
    ///
    /// On a GPU, chunks of only a few million samples are predicted two or three times as fast if some
    /// 200 million samples are kept on request, since they then share their subgrids and overlap their
    /// copies. A row on request takes about 100 bytes, outside the budget.
    pub fn request(&mut self, coordinates: &Coordinates) -> Result<()> {
        self.threads.run(|| self.run.request(coordinates))
    }

    /// Writes the rows of the oldest open request to `output`, which is `[row, channel, correlation]`.
    pub fn receive(&mut self, output: ArrayViewMut3<Complex32>) -> Result<()> {
        self.threads.run(|| self.run.receive(output))
    }

    /// Ends the run, and gives its account.
    pub fn finish(self) -> Result<Report> {
        self.run.finish()
    }
}

/// What a run would use. It prints as a short table.
#[derive(Clone, Debug)]
pub struct DryRun {
    /// The most memory that the run would hold, besides the caller's arrays.
    pub memory: Footprint,
    backend: Backend,
    note: String,
    layout: Arc<Layout>,
    capacity: Capacity,
}

impl DryRun {
    /// Gives the planes other names in the table, for a caller that makes them itself and passes
    /// them all as Stokes I.
    pub fn with_plane_names(mut self, names: &[crate::Polarization]) -> Self {
        Arc::make_mut(&mut self.layout).mixing.polarizations = names.to_vec();
        self
    }
}

impl fmt::Display for DryRun {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.note.as_str() {
            "" => writeln!(out, "backend   {}", self.backend)?,
            note => writeln!(out, "backend   {} ({note})", self.backend)?,
        }
        writeln!(out, "{}", self.layout)?;
        let Capacity {
            chunk_samples,
            tiles: [leaves, branches],
            ..
        } = self.capacity;
        writeln!(
            out,
            "buffers   chunks of {chunk_samples} samples, {leaves} leaves, {branches} branches"
        )?;
        write!(
            out,
            "memory    device {}, host {}",
            Bytes(self.memory.device),
            Bytes(self.memory.host)
        )
    }
}
