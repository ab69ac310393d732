//! The data model, the planner and the one pipeline of wtile. Imagers link the `wtile` crate.
//!
//! ```text
//! image:    pack -> compress -> gridder -> A-terms -> adder -> w-shift (twice) -> grid FFT
//! predict:  the same stages, backwards
//! ```
//!
//! [`layout`] holds what follows from the image and the accuracy, [`plan`] what follows from the
//! rows, and [`pipeline`] drives a [`backend::Backend`] with both.
#![forbid(unsafe_code)]

pub mod aterm;
pub mod backend;
pub mod compression;
pub mod error;
pub mod geometry;
pub mod layout;
pub mod memory;
pub mod pipeline;
pub mod plan;
pub mod polarization;
pub mod report;
mod samples;
pub mod simd;
mod tiles;
pub mod visibility;

pub use error::{Error, Result};
pub use num_complex::{Complex32, Complex64};

/// The speed of light in metres per second.
pub const LIGHT_SPEED: f64 = 299_792_458.0;
