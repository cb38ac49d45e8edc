//! The one shared library: the state of the process, and the exports that Java and C call.

mod c;
mod clients;
mod diagnostics;
mod events;
mod java;
mod nvtx;
mod pinned_pools;
mod runtime;
