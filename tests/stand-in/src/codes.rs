//! The driver's result codes.

use std::ffi::CStr;

use rmm_core::{Error, Fault};

pub struct Code(pub u32);

pub type Outcome<T = ()> = Result<T, Code>;

macro_rules! codes {
    ($($name:ident = $number:literal,)*) => {
        $(pub const $name: Code = Code($number);)*

        pub fn name_of(code: u32) -> Option<&'static CStr> {
            let name = match code {
                $($number => concat!("CUDA_ERROR_", stringify!($name), "\0"),)*
                _ => return None,
            };
            CStr::from_bytes_with_nul(name.as_bytes()).ok()
        }
    };
}

codes! {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    DEVICE_UNAVAILABLE = 46,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    NOT_READY = 600,
    HOST_MEMORY_ALREADY_REGISTERED = 712,
    HOST_MEMORY_NOT_REGISTERED = 713,
    NOT_SUPPORTED = 801,
    STREAM_CAPTURE_UNSUPPORTED = 900,
    STREAM_CAPTURE_INVALIDATED = 901,
    STREAM_CAPTURE_IMPLICIT = 906,
    UNKNOWN = 999,
}

impl From<Error> for Code {
    fn from(error: Error) -> Self {
        match error {
            Error::OutOfMemory(_) => OUT_OF_MEMORY,
            Error::Device { fault: Fault::InvalidValue, .. } => INVALID_VALUE,
            Error::Device { fault: Fault::InvalidHandle, .. } => INVALID_HANDLE,
            _ => UNKNOWN,
        }
    }
}

pub fn require(condition: bool, otherwise: Code) -> Outcome {
    if condition { Ok(()) } else { Err(otherwise) }
}
