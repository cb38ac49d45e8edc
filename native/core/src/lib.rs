//! Everything in rmm-rs that does not depend on a GPU vendor or on the JVM.
//!
//! Layers, lowest first; imports only point down:
//!
//! 1. [`error`], `sync`, [`placement`], [`client_call`], `background`, [`host_limits`], [`host_account`]: integers,
//!    locks, threads and the kernel's files.
//! 2. [`backend`], [`stream`], [`device`]: what a GPU offers, and safe use of its streams.
//! 3. [`snapshot`], [`hooks`], [`resource`], [`chain`]: the allocator interface.
//! 4. `ledger`, [`live_blocks`], [`block_owners`]: exact records of what is live.
//! 5. [`pool`].
//! 6. [`resources`], [`adaptors`], [`graphs`], [`pinned`].
//! 7. [`overflow`].
#![forbid(unsafe_code)]

pub mod adaptors;
pub mod backend;
mod background;
pub mod block_owners;
pub mod chain;
pub mod client_call;
pub mod device;
pub mod error;
pub mod graphs;
pub mod hooks;
pub mod host_account;
pub mod host_limits;
mod ledger;
pub mod live_blocks;
pub mod overflow;
pub mod pinned;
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
