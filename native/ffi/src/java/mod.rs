//! The JNI exports, one file for each Java class. They only convert arguments and call down.

mod attachment;
mod block_source;
mod boundary;
mod callbacks;
mod convert;
mod cuda_memory;
mod current_resource;
mod event_handler;
mod flight_events;
mod host_memory;
mod library_loader;
mod live_blocks;
mod native_cuda;
mod native_library;
mod native_nvtx;
mod native_pinned;
mod native_resource;
mod pinned_seam;
mod resource_chains;
mod rmm_diagnostics;
mod rmm_native;
mod seam;
