//! A-terms: the Jones matrices of the antennas, which vary over the image.

mod slots;
mod support;

use std::sync::Arc;

use ndarray::ArrayViewMut3;
pub use slots::{ATermSettings, UsedTerms};
pub use support::layout_for;

use crate::Complex32;
use crate::error::BoxError;

/// The form of a Jones matrix. Simpler forms cost less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JonesKind {
    /// One gain for both feeds.
    Scalar,
    /// One gain for each feed: X and Y, or R and L.
    Diagonal,
    /// A full 2 × 2 matrix in the basis of the feeds, row by row.
    Full,
}

impl JonesKind {
    /// The values in one matrix.
    pub fn elements(self) -> usize {
        match self {
            Self::Scalar => 1,
            Self::Diagonal => 2,
            Self::Full => 4,
        }
    }

    /// Which of those values is at `row` and `column`, unless that entry is always zero.
    pub fn element(self, row: usize, column: usize) -> Option<usize> {
        match self {
            Self::Scalar => (row == column).then_some(0),
            Self::Diagonal => (row == column).then_some(row),
            Self::Full => Some(2 * row + column),
        }
    }
}

/// Where and when an A-term is wanted: at every pair of one `l` and one `m`.
#[derive(Clone, Copy, Debug)]
pub struct ATermQuery<'a> {
    /// The antenna's number.
    pub antenna: usize,
    /// In seconds.
    pub time: f64,
    /// In Hz.
    pub frequency: f64,
    /// Direction cosines from the phase centre, within the image's rectangle, unevenly spaced.
    pub l: &'a [f64],
    /// As `l`.
    pub m: &'a [f64],
}

/// A source of A-terms. It is called from many threads at once.
///
/// A term must be smooth over the image's whole rectangle, even where that is below the horizon.
/// If a term is NaN at any of the points at which it is gridded, the samples that use it are skipped
/// and counted.
pub trait ATerms: Send + Sync {
    /// The form of its matrices.
    fn kind(&self) -> JonesKind;

    /// Writes the term to `values`, which is `[element, m, l]`.
    fn evaluate(
        &self,
        query: &ATermQuery,
        values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError>;

    /// For terms that are made from a grid of pixels: the size of the finest along l and m. The plan
    /// then looks for structure at least that finely.
    fn pixel_size(&self) -> Option<[f64; 2]> {
        None
    }

    /// Refuses the time of a row for which it has no values, as in a gap between a screen's planes.
    fn check_time(&self, _time: f64) -> Result<(), BoxError> {
        Ok(())
    }
}

impl<T: ATerms + ?Sized> ATerms for Arc<T> {
    fn kind(&self) -> JonesKind {
        (**self).kind()
    }

    fn evaluate(
        &self,
        query: &ATermQuery,
        values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        (**self).evaluate(query, values)
    }

    fn pixel_size(&self) -> Option<[f64; 2]> {
        (**self).pixel_size()
    }

    fn check_time(&self, time: f64) -> Result<(), BoxError> {
        (**self).check_time(time)
    }
}
