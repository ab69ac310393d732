//! Data that stay with the plan for every major cycle.

use ndarray::ArrayViewMut3;

use crate::host::Threads;
use crate::{Backend, Complex32, Coordinates, Image, ImageMut, Report, Result, Visibilities};

/// A plan with its data, from [`Plan::into_resident`](crate::Plan::into_resident).
///
/// Rows are weighted, planned and uploaded once. After that no sample crosses the bus: only images
/// do, and a few bytes for each W-tile. Images may be in device memory too. Chunks that do not fit
/// the device's budget are kept in host memory and streamed in each call, with the same results; so
/// are all chunks on the CPU. Either way a sample takes 20 bytes for each plane, or with diagonal or
/// full A-terms for each correlation.
///
/// ```
/// use wtile::ndarray::{Array3, array};
/// use wtile::{Complex32, Coordinates, ImageGeometry, Plan, Settings, Visibilities, Workload};
///
/// let uvw = array![[120.0, -40.0, 7.0], [-310.0, 95.0, -21.0]];
/// let frequencies = array![1.40e9, 1.41e9];
/// let data = Array3::from_elem((2, 2, 1), Complex32::new(3.0, 0.0));
/// let coordinates = Coordinates::new(uvw.view(), frequencies.view());
///
/// let plan = Plan::new(ImageGeometry::new(64, 64, 1e-4), &Settings::default())?;
/// let (mut model, mut residual) = (Array3::zeros(plan.image_shape()), Array3::zeros(plan.image_shape()));
/// let mut resident = plan.into_resident(&Workload::of(&coordinates, None)?)?;
/// resident.add(&coordinates, &Visibilities::new(data.view()))?;
///
/// model[[0, 32, 32]] = 2.0;
/// resident.residual(model.view(), residual.view_mut())?;
/// assert!((residual[[0, 32, 32]] - 1.0).abs() < 1e-3);
/// # Ok::<(), wtile::Error>(())
/// ```
pub struct Resident {
    pub(crate) data: wtile_core::pipeline::Resident,
    pub(crate) threads: Threads,
    pub(crate) backend: Backend,
    pub(crate) note: String,
}

impl Resident {
    /// Takes a copy of these rows. It may be called again, with other frequencies too.
    pub fn add(&mut self, coordinates: &Coordinates, visibilities: &Visibilities) -> Result<()> {
        self.threads
            .run(|| self.data.add(coordinates, visibilities))
    }

    /// Where it runs: where its plan did, unless [`Backend::Auto`] could not allocate on the GPU.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// As [`Plan::backend_note`](crate::Plan::backend_note).
    pub fn backend_note(&self) -> &str {
        &self.note
    }

    /// The shape of its images and models: `[plane, y, x]`.
    pub fn image_shape(&self) -> [usize; 3] {
        self.data.image_shape()
    }

    /// The share of the samples that is on the device, from 0 to 1.
    pub fn share_on_device(&self) -> f64 {
        self.data.share_on_device()
    }

    /// Makes the dirty image.
    pub fn image<'a>(&mut self, image: impl Into<ImageMut<'a>>) -> Result<Report> {
        let image = image.into();
        self.threads.run(|| self.data.image(image))
    }

    /// Makes the dirty image of the data less the visibilities of `model`.
    pub fn residual<'a, 'b>(
        &mut self,
        model: impl Into<Image<'a>>,
        image: impl Into<ImageMut<'b>>,
    ) -> Result<Report> {
        let (model, image) = (model.into(), image.into());
        self.threads.run(|| self.data.residual(model, image))
    }

    /// Makes the point spread function of each plane: the dirty image of 1 Jy at the centre pixel.
    /// With A-terms the source is seen through them, so the peak is the average beam there.
    pub fn psf<'a>(&mut self, image: impl Into<ImageMut<'a>>) -> Result<Report> {
        let image = image.into();
        self.threads.run(|| self.data.psf(image))
    }

    /// Predicts every row into `outputs`: one `[row, channel, correlation]` for each call of
    /// [`Resident::add`], in order. With no outputs the samples are computed but not brought back.
    pub fn predict<'a>(
        &mut self,
        model: impl Into<Image<'a>>,
        outputs: &mut [ArrayViewMut3<Complex32>],
    ) -> Result<Report> {
        let model = model.into();
        self.threads.run(|| self.data.predict(model, outputs))
    }
}
