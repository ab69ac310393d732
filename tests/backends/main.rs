//! Tests that reach below the public API, to watch a backend's steps or to make them fail.

mod faults;
mod slots;
mod spy;
#[cfg(feature = "cuda")]
mod twins;
