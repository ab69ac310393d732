//! Turns radio-interferometer visibilities into sky images and back: Image Domain Gridding with
//! W-tiling and A-terms, on CUDA, on the CPU, or on both.
//!
//! ```text
//! predict:  V_pq = Σ_pixels A_p · B · A_qᴴ · exp(+2πi (ul + vm + w(n − 1)))
//! image:    the adjoint, applied to weight × visibility
//! ```
//!
//! [`image`] and [`predict`] do one job in one call. A [`Plan`] keeps its buffers for many, and its
//! [`Imager`] and [`Predictor`] take data that are larger than memory. A [`Resident`] keeps the
//! data on the GPU for every major cycle.
//!
//! ```
//! use wtile::ndarray::{Array3, array};
//! use wtile::{Complex32, Coordinates, ImageGeometry, Settings, Visibilities};
//!
//! let uvw = array![[120.0, -40.0, 7.0], [-310.0, 95.0, -21.0]]; // metres
//! let frequencies = array![1.40e9, 1.41e9]; // Hz
//! let data = Array3::from_elem((2, 2, 1), Complex32::new(1.0, 0.0)); // [row, channel, correlation]
//!
//! let (dirty, report) = wtile::image(
//!     ImageGeometry::new(64, 64, 1e-4),
//!     &Settings::default(),
//!     &Coordinates::new(uvw.view(), frequencies.view()),
//!     &Visibilities::new(data.view()),
//! )?;
//! assert!((dirty[[0, 32, 32]] - 1.0).abs() < 1e-4);
//! assert_eq!(report.samples[0].used, 4);
//! # Ok::<(), wtile::Error>(())
//! ```
#![forbid(unsafe_code)]

pub mod aterm;
mod choice;
mod host;
mod plan;
mod resident;
mod settings;

pub use host::free_host_memory;
pub use ndarray;
use ndarray::{Array3, ArrayView3};
pub use plan::{DryRun, Imager, Plan, Predictor};
pub use resident::Resident;
pub use settings::{Backend, Settings};
pub use wtile_core::error::{BoxError, Error, Result};
pub use wtile_core::geometry::{ImageGeometry, MAX_IMAGE_SIZE};
pub use wtile_core::layout::EPSILON_RANGE;
pub use wtile_core::memory::{Bytes, Footprint, MemoryKind, Workload};
pub use wtile_core::pipeline::{Image, ImageMut};
pub use wtile_core::polarization::{Correlation, Mixing, Polarization};
pub use wtile_core::report::{
    Progress, ProgressCallback, Report, SampleCounts, Stage, Timings, WorkCounts,
};
pub use wtile_core::simd::InstructionSet;
pub use wtile_core::visibility::{Baselines, Coordinates, Visibilities};
pub use wtile_core::{Complex32, LIGHT_SPEED};
#[cfg(feature = "cuda")]
pub use wtile_cuda::{DeviceImage, DeviceInfo, devices};
pub use wtile_weighting as weighting;

/// A plan that measures only the A-terms that these rows use.
fn plan_for(
    geometry: ImageGeometry,
    settings: &Settings,
    coordinates: &Coordinates,
) -> Result<Plan> {
    let mut settings = settings.clone();
    settings.aterms = settings
        .aterms
        .map(|aterms| aterms.only_for_rows(coordinates))
        .transpose()?;
    Plan::new(geometry, &settings)
}

/// The dirty image of these rows, as `[plane, y, x]`.
pub fn image(
    geometry: ImageGeometry,
    settings: &Settings,
    coordinates: &Coordinates,
    visibilities: &Visibilities,
) -> Result<(Array3<f32>, Report)> {
    let mut plan = plan_for(geometry, settings, coordinates)?;
    // An image that is too large is refused before it is allocated.
    plan.dry_run(&Workload::of(coordinates, Some(visibilities))?)?;
    let mut image = Array3::zeros(plan.image_shape());
    let report = plan.image(coordinates, visibilities, image.view_mut())?;
    Ok((image, report))
}

/// The visibilities of `model`, which is `[plane, y, x]`, as `[row, channel, correlation]`.
pub fn predict(
    geometry: ImageGeometry,
    settings: &Settings,
    coordinates: &Coordinates,
    model: ArrayView3<f32>,
) -> Result<(Array3<Complex32>, Report)> {
    let mut plan = plan_for(geometry, settings, coordinates)?;
    let mut data = Array3::zeros((
        coordinates.rows(),
        coordinates.channels(),
        settings.correlations.len(),
    ));
    let report = plan.predict(coordinates, model, data.view_mut())?;
    Ok((data, report))
}
