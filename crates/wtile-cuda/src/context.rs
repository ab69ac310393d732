//! Leaves each thread's current CUDA context as the caller had it.
//!
//! cudarc binds its own context in nearly every call, drops included, and never unbinds it.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use cudarc::driver::{CudaContext, DriverError, result, sys};

/// Makes the context that was current when it was saved current again, when it is dropped.
#[must_use]
pub(crate) struct SavedContext(Option<sys::CUcontext>);

/// Null if there is none, and nothing if the driver has shut down.
fn current() -> Option<sys::CUcontext> {
    result::ctx::get_current()
        .ok()
        .map(Option::unwrap_or_default)
}

impl SavedContext {
    /// The driver must have been started.
    pub fn new() -> Self {
        Self(current())
    }
}

impl Drop for SavedContext {
    fn drop(&mut self) {
        if let Some(saved) = self.0.filter(|_| current() != self.0) {
            // SAFETY: it was current on this thread. Null unbinds the one that replaced it.
            let _ = unsafe { result::ctx::set_current(saved) };
        }
    }
}

/// A device's primary context, which is opened and released without becoming current.
#[derive(Clone, Debug)]
pub(crate) struct Context(ManuallyDrop<Arc<CudaContext>>);

impl Context {
    pub fn open(index: usize) -> Result<Self, DriverError> {
        let _saved = SavedContext::new();
        CudaContext::new(index).map(ManuallyDrop::new).map(Self)
    }
}

impl Deref for Context {
    type Target = Arc<CudaContext>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _saved = SavedContext::new();
        // SAFETY: it is not used again.
        unsafe { ManuallyDrop::drop(&mut self.0) }
    }
}
