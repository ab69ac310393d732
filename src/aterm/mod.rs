//! A-terms: the antennas' direction-dependent gains.
//!
//! Implement [`ATerms`], wrap a closure with [`from_fn`], or take a ready-made term:
//! [`GaussianBeam`], [`AiryBeam`], [`Screen`], [`TecScreen`] or a [`Product`] of several.
//! [`ATermSettings`] adds the slots in which they are evaluated. An image made through them is
//! corrected with the [`AverageBeam`].
//!
//! ```
//! use wtile::aterm::{ATermSettings, AiryBeam, AverageBeam, Blanking};
//! use wtile::ndarray::{Array3, array};
//! use wtile::{Coordinates, ImageGeometry, Settings, Visibilities};
//!
//! let (uvw, frequencies) = (array![[120.0, -40.0, 7.0], [-310.0, 95.0, -21.0]], array![1.4e9]);
//! let (antenna1, antenna2, times) = (array![0, 0], array![1, 2], array![0.0, 0.0]);
//! let coordinates = Coordinates::new(uvw.view(), frequencies.view())
//!     .with_baselines(antenna1.view(), antenna2.view(), times.view());
//! let geometry = ImageGeometry::new(64, 64, 3e-4);
//! let settings = Settings {
//!     aterms: Some(ATermSettings::new(AiryBeam::new(13.5)?, 3, vec![0.0], vec![1.4e9])),
//!     ..Settings::default()
//! };
//!
//! let mut sky = Array3::zeros((1, 64, 64));
//! sky[[0, 50, 20]] = 2.0;
//! let (data, _) = wtile::predict(geometry, &settings, &coordinates, sky.view())?;
//! let visibilities = Visibilities::new(data.view());
//! let (mut image, _) = wtile::image(geometry, &settings, &coordinates, &visibilities)?;
//! assert!(image[[0, 50, 20]] < 1.0);
//!
//! let mut beam = AverageBeam::new(geometry, &settings)?;
//! beam.add(&coordinates, &visibilities)?;
//! beam.correct(image.view_mut(), Blanking::default())?;
//! assert!((image[[0, 50, 20]] - 2.0).abs() < 2e-3);
//! # Ok::<(), wtile::Error>(())
//! ```

mod analytic;
mod beam;
mod product;
mod resample;
mod screen;

pub use analytic::{ATermPoint, AiryBeam, GaussianBeam, from_fn};
pub use beam::{AverageBeam, Blanking};
pub use product::Product;
pub use screen::{PlaneIndex, Screen, ScreenAxes, TEC_PHASE, TecScreen};
pub use wtile_core::aterm::{ATermQuery, ATermSettings, ATerms, JonesKind, UsedTerms};
