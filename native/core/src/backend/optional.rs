//! Driver-level memory calls that allocators themselves rarely need. A backend may lack any of them.

use super::handles::{EventHandle, PoolHandle, StreamHandle};
use crate::placement::Extent;
use crate::{Error, Result};

/// Where migrating memory lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Host,
    Device(u32),
    /// The device whose backend is called.
    Here,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerKind {
    /// Unknown to the driver, as pageable memory is.
    Unregistered,
    Pinned,
    Device,
    Managed,
}

#[derive(Clone, Copy, Debug)]
pub struct PointerInfo {
    pub kind: PointerKind,
    /// The driver's allocation or reservation that holds the address.
    pub extent: Extent,
    pub device: u32,
    /// What a kernel uses for this address, or 0.
    pub device_address: u64,
    pub prefetched_to: Option<Location>,
}

impl PointerInfo {
    pub const UNREGISTERED: Self = Self {
        kind: PointerKind::Unregistered,
        extent: Extent::at(0, 0),
        device: 0,
        device_address: 0,
        prefetched_to: None,
    };
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PinOptions {
    pub portable: bool,
    pub mapped: bool,
    pub write_combined: bool,
}

fn lacking<T>(feature: &str) -> Result<T> {
    Err(Error::Unsupported(format!("this backend does not support {feature}")))
}

pub trait OptionalFeatures {
    /// Fails, saying why, unless the device can use ordinary host allocations.
    fn require_system_memory(&self) -> Result<()> {
        lacking("system memory")
    }

    /// If the calling thread is in a context of its own on this device, waits for that context's work and returns true.
    fn finish_other_context(&self) -> Result<bool> {
        Ok(false)
    }

    fn describe(&self, _address: u64) -> Result<PointerInfo> {
        Ok(PointerInfo::UNREGISTERED)
    }

    /// Freed as [`crate::backend::MemoryKind::Pinned`].
    fn allocate_pinned_with(&self, _size: u64, _options: PinOptions) -> Result<u64> {
        lacking("options for pinned memory")
    }

    fn pin(&self, _range: Extent, _options: PinOptions) -> Result<()> {
        lacking("pinning")
    }

    /// Waits for the work that may use the range.
    fn unpin(&self, _address: u64) -> Result<()> {
        lacking("pinning")
    }

    /// The range is managed memory.
    fn prefetch(&self, _range: Extent, _to: Location, _stream: StreamHandle) -> Result<()> {
        lacking("prefetching")
    }

    fn prefer_location(&self, _range: Extent, _location: Location) -> Result<()> {
        lacking("placement advice")
    }

    /// A new file descriptor through which another process can import the pool.
    fn export_pool(&self, _pool: PoolHandle) -> Result<i32> {
        lacking("sharing a pool between processes")
    }

    fn export_pool_block(&self, _address: u64) -> Result<[u8; 64]> {
        lacking("sharing a pool between processes")
    }

    /// Both events have timing and are complete.
    fn elapsed_millis(&self, _start: EventHandle, _end: EventHandle) -> Result<f32> {
        lacking("timing")
    }
}
