//! Resources that supply memory. The general pool is in [`crate::pool`].

mod binning;
mod callback;
mod direct;
mod driver_pool;
mod fixed_size;
mod headroom;

pub use binning::BinningResource;
pub use callback::{CallbackResource, Callbacks};
pub use direct::DirectResource;
pub use driver_pool::DriverPoolResource;
pub use fixed_size::FixedSizeResource;
pub use headroom::{HeadroomResource, split_for_headroom};
