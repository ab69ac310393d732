//! How failures reach the caller.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use wtile::{Error, Result};

/// The outcome of a call.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub enum WtileStatus {
    /// It worked.
    WtileOk,
    /// An argument, a setting or an A-term is at fault.
    WtileInvalid,
    /// The job does not fit its memory budget.
    WtileOutOfMemory,
    /// The backend cannot run here, or its device failed.
    WtileDevice,
    /// The progress callback asked to stop.
    WtileCancelled,
    /// A fault in wtile itself. Free the handle.
    WtileInternal,
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Why the calling thread's last failed call failed. The text lasts until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn wtile_last_error() -> *const c_char {
    let message = LAST_ERROR.try_with(|message| message.borrow().as_ptr());
    message.unwrap_or(c"".as_ptr())
}

/// Runs the body of an entry point, so that no error or panic leaves it but as a status.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> WtileStatus {
    let (status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return WtileStatus::WtileOk,
        Ok(Err(error)) => {
            let status = match error {
                Error::OutOfMemory { .. } | Error::Allocation(_) => WtileStatus::WtileOutOfMemory,
                Error::Unavailable { .. } | Error::Device { .. } => WtileStatus::WtileDevice,
                Error::Cancelled => WtileStatus::WtileCancelled,
                _ => WtileStatus::WtileInvalid,
            };
            (status, error.to_string())
        }
        Err(panic) => {
            let owned = panic.downcast_ref::<String>().map(String::as_str);
            let text = owned.or(panic.downcast_ref::<&str>().copied());
            let message = format!("a fault in wtile: {}", text.unwrap_or("unknown"));
            (WtileStatus::WtileInternal, message)
        }
    };
    let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
    // It fails only while the thread is ending.
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    status
}

/// What a pointer refers to, unless it was null.
pub(crate) fn needed<T>(name: &'static str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::invalid(name, "null", "given"))
}

/// Stores a new handle in `place`, or null if it cannot be made.
pub(crate) fn create<T>(
    place: Option<&mut *mut T>,
    make: impl FnOnce() -> Result<T>,
) -> WtileStatus {
    guard(|| {
        let place = needed("the place for the handle", place)?;
        *place = std::ptr::null_mut();
        *place = Box::into_raw(Box::new(make()?));
        Ok(())
    })
}

pub(crate) fn destroy<T>(handle: Option<Box<T>>) {
    guard(|| {
        drop(handle);
        Ok(())
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(guard(|| panic!("step {}", 7)), WtileStatus::WtileInternal);
        LAST_ERROR.with_borrow(|message| assert_eq!(&**message, c"a fault in wtile: step 7"));
    }
}
