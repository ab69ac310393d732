//! The files of radio interferometry: Measurement Sets, FITS images, A-term screens with their
//! configuration, and antenna layouts.
//!
//! Measurement Sets go through casacore. The feature `casacore-bundled` compiles a copy of its
//! table system. `casacore-system` links the installed one, which also reads Dysco compression.

// Nothing names this crate, but the bridge needs its C++ library at link time.
#[cfg(all(feature = "casacore-bundled", not(feature = "casacore-system")))]
extern crate rubbl_casatables_impl;

pub mod aterm_config;
pub mod casacore;
mod error;
pub mod fits;
pub mod layout;
pub mod measurement_set;
mod sky;
mod text;

pub use error::{Error, Result};
pub use sky::{Direction, Frame, utc_text};
pub use text::write_file;
