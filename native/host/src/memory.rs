//! Allocations, and the record of which addresses are valid.

use std::collections::BTreeMap;
use std::sync::Arc;

use rmm_core::backend::{
    Memory, MemoryInfo, MemoryKind, PoolExport, PoolHandle, StreamHandle, VirtualMemory,
};
use rmm_core::error::Bytes;
use rmm_core::placement::Extent;
use rmm_core::pointers::Location;
use rmm_core::{Error, Fault, Result};

use crate::HostDevice;
use crate::mapping::{Mapping, is_mapped};
use crate::virtual_memory::ChunkFile;

/// No address space is larger, and sums of sizes below this do not overflow.
const ADDRESS_LIMIT: u64 = 1 << 57;

pub struct Heap {
    /// Allocations and reservations by start.
    pub blocks: BTreeMap<u64, Block>,
    /// Bytes taken from each device's capacity.
    pub used: Vec<u64>,
    pub chunks: ChunkFile,
    /// The end of each range of the caller's own memory that counts as pinned, by its start.
    pub pinned_ranges: BTreeMap<u64, u64>,
}

pub struct Block {
    pub extent: Extent,
    pub mapping: Arc<Mapping>,
    pub contents: Contents,
    pub device: u32,
    pub prefetched_to: Option<Location>,
}

pub enum Contents {
    Allocation(MemoryKind),
    /// The end of each mapped chunk, by its start.
    Reservation(BTreeMap<u64, u64>),
}

pub fn invalid_value(message: String) -> Error {
    Error::device(Fault::InvalidValue, message)
}

impl Heap {
    pub fn new(devices: u32) -> Self {
        Self {
            blocks: BTreeMap::new(),
            used: vec![0; devices as usize],
            chunks: ChunkFile::default(),
            pinned_ranges: BTreeMap::new(),
        }
    }

    pub fn pinned_range_at(&self, address: u64) -> Option<Extent> {
        let (&start, &end) = self.pinned_ranges.range(..=address).next_back()?;
        (address < end).then_some(Extent { start, end })
    }

    pub fn block_at(&mut self, address: u64) -> Option<&mut Block> {
        self.blocks
            .range_mut(..=address)
            .next_back()
            .map(|(_, block)| block)
            .filter(|block| address < block.extent.end)
    }

    /// The mapping that keeps a range alive, or `None` for the process's own pageable memory.
    pub fn locate(&mut self, address: u64, size: u64) -> Result<Option<Arc<Mapping>>> {
        let invalid = || invalid_value(format!("{size} bytes at {address:#x} are not inside one allocation"));
        if address >= ADDRESS_LIMIT || size >= ADDRESS_LIMIT {
            return Err(invalid());
        }
        let range = Extent::at(address, size);
        let Some(block) = self.block_at(address) else {
            return if is_mapped(range) { Ok(None) } else { Err(invalid()) };
        };
        let covered_until = match &block.contents {
            Contents::Allocation(_) => block.extent.end,
            Contents::Reservation(mapped) => {
                let mut end = mapped.range(..=address).next_back().map_or(0, |(_, &end)| end);
                while let Some(&next) = mapped.get(&end).filter(|_| end < range.end) {
                    end = next;
                }
                end
            }
        };
        if range.end <= covered_until { Ok(Some(block.mapping.clone())) } else { Err(invalid()) }
    }
}

impl HostDevice {
    /// Takes `size` bytes of the capacity for whatever `make` makes.
    pub(crate) fn within_capacity<T>(
        &self,
        size: u64,
        make: impl FnOnce(&mut Heap) -> Result<T>,
    ) -> Result<T> {
        let mut heap = self.heap.lock();
        if size > self.capacity - heap.used[self.ordinal as usize] {
            let capacity = Bytes(self.capacity);
            return Err(Error::OutOfMemory(format!(
                "the host backend's capacity of {capacity} does not allow it"
            )));
        }
        let made = make(&mut heap)?;
        heap.used[self.ordinal as usize] += size;
        Ok(made)
    }
}

fn counted_size(kind: MemoryKind, size: u64) -> u64 {
    if matches!(kind, MemoryKind::Pinned { .. } | MemoryKind::System) { 0 } else { size }
}

pub fn map_anonymous(size: u64) -> Result<Arc<Mapping>> {
    Mapping::anonymous(size)
        .map(Arc::new)
        .map_err(|error| Error::OutOfMemory(format!("mmap failed: {error}")))
}

impl Memory for HostDevice {
    fn memory_info(&self) -> Result<MemoryInfo> {
        Ok(MemoryInfo {
            free: self.capacity - self.heap.lock().used[self.ordinal as usize],
            total: self.capacity,
        })
    }

    fn allocate(&self, kind: MemoryKind, size: u64) -> Result<u64> {
        self.within_capacity(counted_size(kind, size), |heap| {
            let mapping = map_anonymous(size)?;
            let extent = mapping.extent();
            heap.blocks.insert(
                extent.start,
                Block {
                    extent,
                    mapping,
                    contents: Contents::Allocation(kind),
                    device: self.ordinal,
                    prefetched_to: None,
                },
            );
            Ok(extent.start)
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
        heap.blocks.remove(&address);
        Ok(())
    }

    // Freed memory is never handed out again while queued work holds it, so a driver pool is trivial.

    fn create_pool(&self, _: u64, _: PoolExport) -> Result<PoolHandle> {
        Ok(PoolHandle(0))
    }

    fn destroy_pool(&self, _: PoolHandle) -> Result<()> {
        Ok(())
    }

    fn pool_allocate(&self, _: PoolHandle, size: u64, _: StreamHandle) -> Result<u64> {
        self.allocate(MemoryKind::Device, size)
    }

    fn pool_free(&self, address: u64, _: StreamHandle) -> Result<()> {
        self.free(MemoryKind::Device, address, 0)
    }

    fn trim_pool(&self, _: PoolHandle, _: u64) -> Result<u64> {
        Ok(0)
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        Some(self)
    }
}
