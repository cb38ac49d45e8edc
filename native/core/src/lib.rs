//! Everything in rmm-rs that does not depend on a GPU vendor or on the JVM.
//!
//! Layers, lowest first; imports only point down:
//!
//! 1. [`error`], `sync`, [`placement`]: integers and locks.
//! 2. [`backend`], [`stream`], [`device`]: what a GPU offers, and safe use of its streams.
//! 3. [`snapshot`], [`hooks`], [`resource`], [`chain`], `ledger`: the allocator interface and exact byte counting.
//! 4. [`pool`].
//! 5. [`resources`], [`adaptors`].
#![forbid(unsafe_code)]

pub mod adaptors;
pub mod backend;
pub mod chain;
pub mod device;
pub mod error;
pub mod hooks;
mod ledger;
pub mod placement;
pub mod pool;
pub mod resource;
pub mod resources;
pub mod snapshot;
pub mod stream;
pub mod sync;

pub use device::Device;
pub use error::{Error, Fault, Result};
pub use resource::{MemoryResource, Resource};
pub use stream::Stream;
