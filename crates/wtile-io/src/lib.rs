//! The files of radio interferometry: Measurement Sets, FITS images, A-term screens with their
//! configuration, and antenna layouts.

pub mod aterm_config;
mod error;
pub mod fits;
pub mod layout;
pub mod measurement_set;
mod reference;
mod sky;
mod solar_system;
mod text;

pub use error::{Error, Result};
pub use sky::{Direction, Frame, utc_text};
pub use text::write_file;
