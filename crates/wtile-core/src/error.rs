//! What can go wrong, with the values at fault.

use crate::memory::{Bytes, MemoryKind};

/// The result of anything in wtile that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error raised by the caller's own code.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a plan or a run failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or an input value is outside what wtile accepts.
    #[error("{name} is {value}, but must be {expected}")]
    Invalid {
        /// What was wrong.
        name: &'static str,
        /// Its value.
        value: String,
        /// What would be accepted.
        expected: String,
    },
    /// An array does not fit the other arrays or the settings.
    #[error("{name} has shape {actual:?}, but {expected:?} is needed")]
    Shape {
        /// The array.
        name: &'static str,
        /// The shape that it has.
        actual: Vec<usize>,
        /// The shape that it must have.
        expected: Vec<usize>,
    },
    /// The data lack a correlation that an output needs.
    #[error("cannot make {wanted} from the correlations {available}")]
    Polarization {
        /// The output.
        wanted: String,
        /// The correlations of the data.
        available: String,
    },
    /// An unflagged row lies further out than the plan can grid.
    #[error(
        "row {row} has |{axis}| = {wavelengths:.4e} wavelengths, beyond this plan's limit of \
         {limit:.4e}; flag the row, or image a smaller field"
    )]
    OutOfReach {
        /// The row, counted within the call.
        row: usize,
        /// `u`, `v` or `w`.
        axis: char,
        /// The row's coordinate at the highest frequency.
        wavelengths: f64,
        /// The largest coordinate that the plan takes.
        limit: f64,
    },
    /// The source of the A-terms failed.
    #[error("no A-term for antenna {antenna} at time {time} s and {frequency} Hz: {cause}")]
    ATerm {
        /// The antenna that was asked for.
        antenna: usize,
        /// The time that was asked for.
        time: f64,
        /// The frequency that was asked for.
        frequency: f64,
        /// The source's own error.
        cause: BoxError,
    },
    /// The stated support of the A-terms would miss the accuracy.
    #[error("the A-terms need a support of {needed} cells, but {stated} was stated")]
    SupportTooSmall {
        /// The support in the settings.
        stated: usize,
        /// The support that meets the accuracy.
        needed: usize,
    },
    /// No support is wide enough for the A-terms.
    #[error(
        "the A-terms need a support of more than {limit} cells; smooth them, image a smaller \
         field, or raise epsilon"
    )]
    ATermsTooRough {
        /// The widest support that was tried.
        limit: usize,
    },
    /// The job does not fit its budget even with the smallest batches.
    #[error(
        "the job needs {needed} of {kind} memory, but {available} is available; {}", kind.remedy()
    )]
    OutOfMemory {
        /// Which memory is short.
        kind: MemoryKind,
        /// The least that the job needs.
        needed: Bytes,
        /// The budget.
        available: Bytes,
    },
    /// The device refused an allocation that was inside the budget.
    #[error("the device refused to allocate {0}")]
    Allocation(Bytes),
    /// The backend cannot run on this machine.
    #[error("the {backend} backend is not available: {reason}")]
    Unavailable {
        /// The backend's name.
        backend: &'static str,
        /// What is missing.
        reason: String,
    },
    /// A call to the device failed.
    #[error("the device failed in {stage}: {message}")]
    Device {
        /// The stage that was running.
        stage: &'static str,
        /// What the driver or library said.
        message: String,
    },
    /// Sums left the range of `f32`.
    #[error("the sums overflowed single precision; flag the outliers or scale the data down")]
    Overflow,
    /// An image that is not normalised would lie below the range of `f32`.
    #[error("the image is too faint for single precision; normalise it, or scale the weights up")]
    Underflow,
    /// The progress callback asked to stop.
    #[error("cancelled")]
    Cancelled,
    /// An earlier call of this run failed part-way, so its result would be incomplete.
    #[error("an earlier call of this run failed; start a new run")]
    Interrupted,
}

impl Error {
    /// An [`Error::Invalid`].
    pub fn invalid(name: &'static str, value: impl ToString, expected: impl ToString) -> Self {
        Self::Invalid {
            name,
            value: value.to_string(),
            expected: expected.to_string(),
        }
    }
}

/// Fails with [`Error::Shape`] unless the shapes are equal.
pub fn check_shape(name: &'static str, actual: &[usize], expected: &[usize]) -> Result<()> {
    if actual == expected {
        return Ok(());
    }
    Err(Error::Shape {
        name,
        actual: actual.to_vec(),
        expected: expected.to_vec(),
    })
}
