//! System memory that leaves part of the device to others.

use std::sync::Arc;

use super::direct::DirectResource;
use crate::backend::{Location, MemoryKind};
use crate::placement::{ALIGNMENT, Extent};
use crate::{Device, MemoryResource, Result, Stream};

/// Each block prefers the device as far as that leaves `headroom` bytes free, and the host for the rest.
pub struct HeadroomResource {
    system: DirectResource,
    headroom: u64,
}

impl HeadroomResource {
    pub fn new(device: Arc<Device>, headroom: u64) -> Result<Self> {
        device.backend().require_system_memory()?;
        Ok(Self { system: DirectResource::new(device, MemoryKind::System), headroom })
    }

    fn advise(&self, block: Extent) -> Result<()> {
        let backend = self.device().backend();
        split_for_headroom(block, backend.memory_info()?.free, self.headroom)
            .try_for_each(|(part, location)| backend.prefer_location(part, location))
    }
}

/// The device gets what leaves the headroom free.
pub fn split_for_headroom(
    block: Extent,
    free: u64,
    headroom: u64,
) -> impl Iterator<Item = (Extent, Location)> {
    let on_device = block.head(free.saturating_sub(headroom) / ALIGNMENT * ALIGNMENT);
    let parts = [(on_device, Location::Here), (block.tail(block.len() - on_device.len()), Location::Host)];
    parts.into_iter().filter(|(part, _)| !part.is_empty())
}

impl MemoryResource for HeadroomResource {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        let address = self.system.allocate(size, stream)?;
        match self.advise(Extent::at(address, size)) {
            Ok(()) => Ok(address),
            Err(error) => self.system.deallocate(address, size, stream).and(Err(error)),
        }
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        self.system.deallocate(address, size, stream)
    }

    fn device(&self) -> &Arc<Device> {
        self.system.device()
    }

    fn direct_kind(&self) -> Option<MemoryKind> {
        self.system.direct_kind()
    }
}
