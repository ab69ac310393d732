//! The `wtile` command, run as a user runs it. A test named fN covers one kind of fault that
//! users have met in other imagers.

mod aterms;
mod faults;
mod image;
mod predict;
#[cfg(feature = "mpi")]
mod ranks;
mod real_data;
mod simulate;
mod support;
mod synthetic;
mod wsclean;
