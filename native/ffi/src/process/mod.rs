//! The state of the process, which Java, C and Python share.

pub mod client_call;
pub mod diagnostics;
pub mod events;
pub mod installed;
pub mod leases;
pub mod logs;
pub mod nvtx;
pub mod other_contexts;
pub mod pinned_pools;
pub mod runtime;
pub mod settings;
