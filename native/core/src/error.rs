//! The one error type, and the way sizes are written in messages.

use std::any::Any;
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
// With a narrower tag, every `Result` is copied across the stores that made it, which stalls the fast paths.
#[repr(u64)]
pub enum Error {
    /// The only error that an event handler may answer with a retry.
    #[error("{0}")]
    OutOfMemory(String),
    #[error("{message}")]
    Device { fault: Fault, message: String },
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    InvalidArgument(String),
    /// A resource, stream or event was used after it was closed, or never existed.
    #[error("{0}")]
    Closed(String),
    #[error("{action}: {source}")]
    Io { action: String, source: std::io::Error },
    /// A fault of this library itself.
    #[error("internal error: {0}")]
    Internal(String),
    /// Carries whatever a user's callback threw, untouched, back to the user.
    #[error("{0}")]
    Callback(Box<dyn std::error::Error + Send>),
}

/// Why a backend call failed. Codes are the backend's own and mean nothing to this crate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    InvalidValue,
    InvalidHandle,
    InvalidDevice,
    NoDriver,
    NoDevice,
    /// The process is exiting, and the driver has shut down.
    Exiting,
    /// It would break a graph capture, and may work once that has ended.
    Capturing,
    Code(u32),
    /// The device is unusable until the process ends.
    Fatal(u32),
}

impl Error {
    pub fn device(fault: Fault, message: impl Into<String>) -> Self {
        Self::Device { fault, message: message.into() }
    }

    pub fn io(action: impl Into<String>, source: std::io::Error) -> Self {
        Self::Io { action: action.into(), source }
    }

    pub fn capturing() -> Self {
        Self::device(
            Fault::Capturing,
            "the device's work cannot be waited for while a graph is being captured",
        )
    }

    pub fn from_panic(panic: &(dyn Any + Send)) -> Self {
        let text = panic
            .downcast_ref::<&str>()
            .copied()
            .or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        Self::Internal(text.unwrap_or("a panic without a message").to_owned())
    }

    pub fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::OutOfMemory(_))
    }

    pub fn is_capturing(&self) -> bool {
        matches!(self, Self::Device { fault: Fault::Capturing, .. })
    }

    pub fn is_bad_argument(&self) -> bool {
        matches!(
            self,
            Self::InvalidArgument(_)
                | Self::Device { fault: Fault::InvalidDevice | Fault::InvalidHandle, .. }
        )
    }
}

/// For a release that nobody will come back to: a failure gets a second try, and is reported all the same.
/// A fatal one does not, since it may be that of earlier work and the object may be gone.
pub(crate) fn retry_once(mut release: impl FnMut() -> Result<()>) -> Result<()> {
    match release() {
        Err(error) if !matches!(error, Error::Device { fault: Fault::Fatal(_), .. }) => {
            release().and(Err(error))
        }
        outcome => outcome,
    }
}

/// For calls that give something back: once the process is exiting, the driver has taken it all anyway.
#[inline]
pub fn unless_exiting(outcome: Result<()>) -> Result<()> {
    match outcome {
        Ok(()) | Err(Error::Device { fault: Fault::Exiting, .. }) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Displays a size exactly, with a readable form beside it: `3145728 bytes (3.0 MiB)`.
#[derive(Clone, Copy)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        write!(out, "{} bytes", self.0)?;
        match self.0.max(1).ilog2() / 10 {
            0 => Ok(()),
            power => {
                let scaled = self.0 as f64 / (1u64 << (10 * power)) as f64;
                write!(out, " ({scaled:.1} {})", UNITS[power as usize - 1])
            }
        }
    }
}
