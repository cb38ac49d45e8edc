//! One driver allocation per block.

use std::sync::Arc;

use crate::backend::MemoryKind;
use crate::device::Helpers;
use crate::error::Bytes;
use crate::{Device, Error, MemoryResource, Result, Stream};

pub struct DirectResource {
    device: Arc<Device>,
    kind: MemoryKind,
}

impl DirectResource {
    pub fn new(device: Arc<Device>, kind: MemoryKind) -> Self {
        Self { device, kind }
    }
}

/// Adds the request and the device's state to a backend's out-of-memory.
pub(super) fn explain(error: Error, size: u64, device: &Device) -> Error {
    match error {
        Error::OutOfMemory(cause) => Error::OutOfMemory(format!(
            "requested {}, but {cause}; {}",
            Bytes(size),
            device.describe_free_memory()
        )),
        other => other,
    }
}

impl MemoryResource for DirectResource {
    fn allocate(&self, size: u64, _: Stream) -> Result<u64> {
        if size == 0 {
            return Ok(0);
        }
        let helpers = if self.kind == MemoryKind::Device { Helpers::All } else { Helpers::Nobody };
        let attempt = || (self.device.backend().allocate(self.kind, size), helpers);
        self.device
            .retry_with_idle_memory(std::ptr::null(), size, attempt)
            .map_err(|error| explain(error, size, &self.device))
    }

    fn deallocate(&self, address: u64, size: u64, _: Stream) -> Result<()> {
        let (device, kind) = (&self.device, self.kind);
        match kind {
            _ if size == 0 => Ok(()),
            MemoryKind::Device | MemoryKind::Managed => device.backend().free(kind, address, size),
            MemoryKind::System | MemoryKind::Pinned { .. } => {
                device.free_host_memory(kind, address, size, || ())
            }
        }
    }

    fn device(&self) -> &Arc<Device> {
        &self.device
    }

    fn direct_kind(&self) -> Option<MemoryKind> {
        Some(self.kind)
    }
}
