//! A-terms: the antennas' direction-dependent gains.

pub use wtile_core::aterm::{ATermQuery, ATermSettings, ATerms, JonesKind};
