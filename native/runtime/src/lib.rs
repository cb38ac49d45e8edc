//! The state of the process, which Java, C and Python share.
//!
//! Layers, lowest first; imports only point down:
//!
//! 1. [`settings`], [`diagnostics`], [`nvtx`], [`gate`], [`host_budget`], [`watch`]: what needs no backend.
//! 2. [`runtime`], [`environment`]: the backend and its devices.
//! 3. [`events`], [`pinned_pools`], [`logs`], [`figures`], [`builder`]: what is made on a device, and read from it.
//! 4. `leases`, [`installed`]: each device's chain.
//! 5. [`clients`]: allocation by address, for native libraries.

pub mod builder;
pub mod clients;
pub mod diagnostics;
pub mod environment;
pub mod events;
pub mod figures;
pub mod gate;
pub mod host_budget;
pub mod installed;
mod leases;
pub mod logs;
pub mod nvtx;
pub mod pinned_pools;
pub mod runtime;
pub mod settings;
pub mod watch;
