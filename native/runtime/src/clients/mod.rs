//! Allocation for native libraries, which unlike Java buffers do not remember where a block came from.

pub mod allocation;
pub mod blocks;
mod peers;
pub mod pools;
pub mod standalone;
pub mod streams;
