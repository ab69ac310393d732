//! Imaging weights: natural, uniform and Briggs, with a rank filter, a Gaussian taper and uv cuts.
//! They equal WSClean's.
//!
//! Weighting takes two passes over the data, each in as many chunks as you like. A [`Density`]
//! sums the data weights in each uv cell, and then [`ImagingWeights`] scales each data weight by
//! the value of its cell. Natural weighting needs no first pass.
//!
//! ```
//! use ndarray::{Array3, Axis, array};
//! use wtile_weighting::{Density, Weighting};
//!
//! let uvw = array![[100.0, 40.0, 0.0], [100.0, 40.0, 1.0], [-900.0, 70.0, 0.0]];
//! let frequencies = [150e6];
//! let mut weights = Array3::<f32>::ones((3, 1, 1));
//!
//! let mut density = Density::new(Weighting::default(), [512, 512], [1e-4, 1e-4])?;
//! density.add(uvw.view(), &frequencies, weights.index_axis(Axis(2), 0))?;
//! density.finish().apply(uvw.view(), &frequencies, weights.view_mut())?;
//! assert_eq!(weights.as_slice().unwrap(), [0.5, 0.5, 1.0]);
//! # Ok::<(), wtile_weighting::Error>(())
//! ```

mod cells;
mod density;
mod rank_filter;
mod settings;
mod weights;

pub use density::Density;
pub use settings::{Error, Scheme, Weighting};
pub use weights::{Dropped, ImagingWeights};
