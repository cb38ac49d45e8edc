//! Resources that get their memory straight from the backend. The pool is in [`crate::pool`].

mod direct;
mod driver_pool;
mod pinned;

pub use direct::DirectResource;
pub use driver_pool::DriverPoolResource;
pub use pinned::PinnedResource;
