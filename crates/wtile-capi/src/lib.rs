//! The C interface of wtile. `include/wtile.h` is generated from it.
//!
//! # Safety
//! The same rule holds for every function: each pointer is null, or valid for the length that the
//! header states, and an output overlaps no input. A null pointer that is needed is an error.
#![allow(
    clippy::missing_safety_doc,
    reason = "one rule serves all, and is stated above"
)]
#![allow(
    clippy::enum_variant_names,
    reason = "C has one namespace for all variants"
)]

mod beam;
mod plan;
mod resident;
mod rows;
mod settings;
mod status;
