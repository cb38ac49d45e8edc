//! The C API. `api`, `pool_api` and `torch` hold the exports, which only convert arguments and call down.

mod api;
mod boundary;
mod pinned_api;
mod pool_api;
mod throw;
mod torch;
