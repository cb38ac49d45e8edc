//! A stand-in for `libcuda.so.1`: one device, made of the host backend, whose calls a test can refuse.
//!
//! With it the CUDA backend runs without a GPU. It shows how that backend handles the driver's answers,
//! not that a real driver gives them.

mod codes;
mod context;
mod control;
mod device;
mod entry_points;
mod graphs;
mod memory;
mod profiler;
mod virtual_memory;
