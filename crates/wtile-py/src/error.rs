//! From the library's errors to Python's exceptions.

use pyo3::exceptions::{PyMemoryError, PyOverflowError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use wtile::Error;

pub trait Raise<T> {
    fn raise(self) -> PyResult<T>;
}

impl<T> Raise<T> for wtile::Result<T> {
    fn raise(self) -> PyResult<T> {
        self.map_err(|error| {
            let message = error.to_string();
            match error {
                // What the caller's own function raised comes back as it was.
                Error::ATerm { cause, .. } if cause.is::<PyErr>() => {
                    let raised = *cause.downcast::<PyErr>().expect("just checked");
                    Python::attach(|py| raised.add_note(py, message).err()).unwrap_or(raised)
                }
                Error::OutOfMemory { .. } | Error::Allocation(_) => PyMemoryError::new_err(message),
                Error::Overflow => PyOverflowError::new_err(message),
                Error::Unavailable { .. }
                | Error::Device { .. }
                | Error::Cancelled
                | Error::Interrupted => PyRuntimeError::new_err(message),
                _ => PyValueError::new_err(message),
            }
        })
    }
}

impl<T> Raise<T> for Result<T, wtile::weighting::Error> {
    fn raise(self) -> PyResult<T> {
        self.map_err(|error| PyValueError::new_err(error.to_string()))
    }
}
