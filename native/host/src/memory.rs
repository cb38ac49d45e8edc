//! Allocations, and chunks that can be mapped at any address.

use std::collections::BTreeMap;

use rmm_core::backend::{
    ChunkHandle, Memory, MemoryInfo, MemoryKind, PoolExport, PoolHandle, StreamHandle, VirtualMemory,
};
use rmm_core::error::Bytes;
use rmm_core::placement::Extent;
use rmm_core::{Error, Result};

use crate::device::HostDevice;
use crate::heap::{Block, Contents, invalid_value, map_anonymous};

/// Managed memory may exceed a device, but not without limit, so that a program can still run out of it.
const MANAGED_PER_CAPACITY: u64 = 4;

fn counted_size(kind: MemoryKind, size: u64) -> u64 {
    if kind == MemoryKind::Device { size } else { 0 }
}

fn managed_size(kind: MemoryKind, size: u64) -> u64 {
    if kind == MemoryKind::Managed { size } else { 0 }
}

impl Memory for HostDevice {
    fn memory_info(&self) -> Result<MemoryInfo> {
        Ok(MemoryInfo { free: self.free_bytes(&self.heap.lock()), total: self.capacity })
    }

    fn allocate(&self, kind: MemoryKind, size: u64) -> Result<u64> {
        self.within_capacity(counted_size(kind, size), None, |heap| {
            let limit = self.capacity.saturating_mul(MANAGED_PER_CAPACITY);
            if managed_size(kind, size) > limit - heap.managed {
                let message = format!("the host backend has no more than {} of managed memory", Bytes(limit));
                return Err(Error::OutOfMemory(message));
            }
            let mapping = map_anonymous(size)?;
            let extent = mapping.extent();
            heap.managed += managed_size(kind, size);
            Ok(heap.add(extent, mapping, Contents::Allocation(kind), self.ordinal))
        })
    }

    fn free(&self, _: MemoryKind, address: u64, _: u64) -> Result<()> {
        let mut heap = self.heap.lock();
        let Some(&Block { extent, contents: Contents::Allocation(kind), device, .. }) =
            heap.blocks.get(&address)
        else {
            return Err(invalid_value(format!("{address:#x} is not the start of a live allocation")));
        };
        heap.used[device as usize] -= counted_size(kind, extent.len());
        heap.managed -= managed_size(kind, extent.len());
        heap.blocks.remove(&address);
        heap.pools.remove_block(address);
        Ok(())
    }

    // Freed memory is never handed out again while queued work holds it, so a driver pool only counts its bytes.

    fn create_pool(&self, release_threshold: u64, _: PoolExport) -> Result<PoolHandle> {
        Ok(self.heap.lock().pools.create(self.ordinal, release_threshold))
    }

    fn destroy_pool(&self, pool: PoolHandle) -> Result<()> {
        self.heap.lock().pools.destroy(pool);
        Ok(())
    }

    fn pool_allocate(&self, pool: PoolHandle, size: u64, _: StreamHandle) -> Result<u64> {
        self.within_capacity(size, Some(pool), |heap| {
            let mapping = map_anonymous(size)?;
            heap.pools.add_block(pool, Extent::at(mapping.extent().start, size));
            Ok(heap.add(mapping.extent(), mapping, Contents::Allocation(MemoryKind::Device), self.ordinal))
        })
    }

    fn pool_free(&self, address: u64, _: StreamHandle) -> Result<()> {
        self.free(MemoryKind::Device, address, 0)
    }

    fn pool_size(&self, pool: PoolHandle) -> Result<u64> {
        Ok(self.heap.lock().pools.size(pool))
    }

    fn trim_pool(&self, pool: PoolHandle, keep: u64) -> Result<u64> {
        Ok(self.heap.lock().pools.trim(pool, keep))
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        Some(self)
    }
}

impl VirtualMemory for HostDevice {
    fn granularity(&self) -> u64 {
        2 << 20
    }

    fn reserve(&self, size: u64, alignment: u64) -> Result<u64> {
        let mapping = map_anonymous(size + alignment)?;
        let extent = Extent::at(mapping.extent().start.next_multiple_of(alignment), size);
        Ok(self.heap.lock().add(extent, mapping, Contents::Reservation(BTreeMap::new()), self.ordinal))
    }

    fn unreserve(&self, address: u64, _: u64) -> Result<()> {
        let removed = self.heap.lock().blocks.remove(&address);
        removed.map(drop).ok_or_else(|| invalid_value(format!("{address:#x} is not a reservation")))
    }

    fn create_chunk(&self, size: u64) -> Result<ChunkHandle> {
        self.within_capacity(size, None, |heap| {
            heap.chunks
                .append(size)
                .map_err(|error| Error::io("cannot extend the host backend's memory file", error))
        })
    }

    fn destroy_chunk(&self, chunk: ChunkHandle) -> Result<()> {
        let mut heap = self.heap.lock();
        let size =
            heap.chunks.remove(chunk).ok_or_else(|| invalid_value(format!("{chunk:?} is not live")))?;
        heap.used[self.ordinal as usize] -= size;
        Ok(())
    }

    fn map(&self, address: u64, size: u64, chunk: ChunkHandle) -> Result<()> {
        self.heap.lock().overlay(Extent::at(address, size), Some(chunk))
    }

    fn enable(&self, _: u64, _: u64) -> Result<()> {
        Ok(())
    }

    fn unmap(&self, address: u64, size: u64) -> Result<()> {
        self.heap.lock().overlay(Extent::at(address, size), None)
    }
}
