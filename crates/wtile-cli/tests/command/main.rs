//! The `wtile` command, run as a user runs it. A test named fN covers one kind of fault that
//! users have met in other imagers, and one named wN a kind that wtile has had.

mod aterms;
mod costs;
mod data_columns;
mod directions;
mod exchange;
mod faults;
#[path = "../../../wtile-io/tests/handmade/mod.rs"]
mod handmade;
mod headers;
mod image;
mod locks;
mod model_headers;
mod old_columns;
mod outside;
mod partial;
mod predict;
#[cfg(feature = "mpi")]
mod ranks;
mod real_data;
mod screen_headers;
mod selections;
mod simulate;
mod stops;
mod support;
mod synthetic;
mod unusable;
mod weights;
mod wsclean;
