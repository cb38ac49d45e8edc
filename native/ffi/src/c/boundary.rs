//! The one place where errors and panics become status codes.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rmm_core::{Error, Fault, Result};

use super::api::*;
use crate::{clients, java};

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

pub fn guard(body: impl FnOnce() -> Result<()>) -> Status {
    let call = || java::detaching_afterwards(|| body().map_err(|error| (status_of(&error), describe(error))));
    let (status, message) = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => return RMM_RS_OK,
        Ok(Err(failure)) => failure,
        Err(panic) => (RMM_RS_INTERNAL_ERROR, Error::from_panic(&*panic).to_string()),
    };
    let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
    // A free may come from a destructor of the thread, after this has been destroyed.
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    status
}

pub fn last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"the thread is ending".as_ptr())
}

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::InvalidArgument(format!("the argument '{name}' is null")))
}

fn describe(error: Error) -> String {
    match error {
        Error::Callback(thrown) => format!("a Java callback threw {}", java::describe_thrown(&*thrown)),
        other => other.to_string(),
    }
}

fn status_of(error: &Error) -> Status {
    match error {
        Error::OutOfMemory(_) => RMM_RS_OUT_OF_MEMORY,
        Error::InvalidArgument(_) => RMM_RS_INVALID_ARGUMENT,
        Error::Device { .. } if clients::is_bad_argument(error) => RMM_RS_INVALID_ARGUMENT,
        Error::Closed(_) => RMM_RS_WRONG_STATE,
        Error::Unsupported(_) => RMM_RS_UNSUPPORTED,
        Error::Device { fault: Fault::Fatal(_), .. } => RMM_RS_FATAL_DEVICE_ERROR,
        Error::Device { .. } => RMM_RS_DEVICE_ERROR,
        Error::Io { .. } => RMM_RS_IO_ERROR,
        Error::Callback(_) => RMM_RS_CALLBACK_FAILED,
        Error::Internal(_) => RMM_RS_INTERNAL_ERROR,
    }
}
