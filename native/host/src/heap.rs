//! The record of which addresses are valid, and the sparse memory file whose ranges are the chunks.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rmm_core::backend::{ChunkHandle, Location, MemoryKind};
use rmm_core::placement::Extent;
use rmm_core::{Error, Fault, Result};
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};

use crate::driver_pools::DriverPools;
use crate::mapping::{Mapping, is_mapped};

/// No address space is larger, and sums of sizes below this do not overflow.
const ADDRESS_LIMIT: u64 = 1 << 57;

#[derive(Default)]
pub struct Heap {
    /// Allocations and reservations by start.
    pub blocks: BTreeMap<u64, Block>,
    /// Bytes taken from each device's capacity.
    pub used: Vec<u64>,
    /// Managed bytes, which all devices together keep on the host.
    pub managed: u64,
    pub chunks: ChunkFile,
    pub pools: DriverPools,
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

pub fn map_anonymous(size: u64) -> Result<Arc<Mapping>> {
    Mapping::anonymous(size)
        .map(Arc::new)
        .map_err(|error| Error::OutOfMemory(format!("mmap failed: {error}")))
}

impl Heap {
    pub fn new(devices: u32) -> Self {
        Self { used: vec![0; devices as usize], ..Self::default() }
    }

    /// Returns the new block's address.
    pub fn add(&mut self, extent: Extent, mapping: Arc<Mapping>, contents: Contents, device: u32) -> u64 {
        self.blocks.insert(extent.start, Block { extent, mapping, contents, device, prefetched_to: None });
        extent.start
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

    /// Maps `chunk` at `part` of a reservation, or with `None` unmaps the chunks that are there.
    pub fn overlay(&mut self, part: Extent, chunk: Option<ChunkHandle>) -> Result<()> {
        let invalid = || invalid_value(format!("{part:x?} cannot be mapped to {chunk:?}"));
        let block = self.blocks.range_mut(..=part.start).next_back().map(|(_, block)| block);
        let Some(Block { extent, mapping, contents: Contents::Reservation(mapped), .. }) = block else {
            return Err(invalid());
        };
        let is_valid = match chunk {
            Some(chunk) => {
                self.chunks.live.get(&chunk.0) == Some(&part.len()) && !mapped.contains_key(&part.start)
            }
            None => {
                std::iter::successors(Some(part.start), |at| mapped.get(at).copied())
                    .find(|&at| at >= part.end)
                    == Some(part.end)
            }
        };
        if !is_valid || part.end > extent.end {
            return Err(invalid());
        }
        let file = chunk.zip(self.chunks.file.as_ref()).map(|(chunk, file)| (file.as_fd(), chunk.0));
        mapping.overlay(part, file).map_err(|error| Error::io("cannot remap host memory", error))?;
        if chunk.is_some() {
            mapped.insert(part.start, part.end);
        } else {
            let mut next = part.start;
            while next < part.end {
                next = mapped.remove(&next).expect("checked above");
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct ChunkFile {
    file: Option<File>,
    /// Offsets are never reused, and the holes they leave cost nothing.
    len: u64,
    /// Size by offset, which is also the handle.
    live: HashMap<u64, u64>,
}

impl ChunkFile {
    pub fn append(&mut self, size: u64) -> io::Result<ChunkHandle> {
        let file = match &mut self.file {
            Some(file) => file,
            absent => absent.insert(memfd_create(c"rmm-rs", MemfdFlags::CLOEXEC)?.into()),
        };
        file.set_len(self.len + size)?;
        self.live.insert(self.len, size);
        self.len += size;
        Ok(ChunkHandle(self.len - size))
    }

    pub fn remove(&mut self, chunk: ChunkHandle) -> Option<u64> {
        let size = self.live.remove(&chunk.0)?;
        // If this fails, the pages stay committed and nothing else changes.
        let _ = fallocate(
            self.file.as_ref()?,
            FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
            chunk.0,
            size,
        );
        Some(size)
    }
}
