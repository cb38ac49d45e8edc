//! Chunks as ranges of one sparse memory file, which can be mapped at any address.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd};

use rmm_core::backend::{ChunkHandle, VirtualMemory};
use rmm_core::placement::Extent;
use rmm_core::{Error, Result};

use crate::HostDevice;
use crate::memory::{Block, Contents, Heap, invalid_value, map_anonymous};

#[derive(Default)]
pub struct ChunkFile {
    file: Option<File>,
    /// Offsets are never reused, and the holes they leave cost nothing.
    len: u64,
    /// Size by offset, which is also the handle.
    live: HashMap<u64, u64>,
}

impl ChunkFile {
    fn append(&mut self, size: u64) -> io::Result<ChunkHandle> {
        let file = match &mut self.file {
            Some(file) => file,
            // SAFETY: the name is a C string.
            absent => match unsafe { libc::memfd_create(c"rmm-rs".as_ptr(), libc::MFD_CLOEXEC) } {
                -1 => return Err(io::Error::last_os_error()),
                // SAFETY: the descriptor is new, so nothing else owns it.
                descriptor => absent.insert(unsafe { File::from_raw_fd(descriptor) }),
            },
        };
        file.set_len(self.len + size)?;
        self.live.insert(self.len, size);
        self.len += size;
        Ok(ChunkHandle(self.len - size))
    }

    fn remove(&mut self, chunk: ChunkHandle) -> Option<u64> {
        let size = self.live.remove(&chunk.0)?;
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: takes no pointer. If it fails, the pages stay committed and nothing else changes.
        unsafe { libc::fallocate(self.file.as_ref()?.as_raw_fd(), mode, chunk.0 as i64, size as i64) };
        Some(size)
    }
}

impl Heap {
    /// Maps `chunk` at `part` of a reservation, or with `None` unmaps what is there.
    fn overlay(&mut self, part: Extent, chunk: Option<ChunkHandle>) -> Result<()> {
        let invalid = || invalid_value(format!("{part:x?} cannot be mapped to {chunk:?}"));
        let block = self.blocks.range_mut(..=part.start).next_back().map(|(_, block)| block);
        let Some(Block { extent, mapping, contents: Contents::Reservation(mapped), .. }) = block else {
            return Err(invalid());
        };
        let known = chunk.is_none_or(|chunk| self.chunks.live.get(&chunk.0) == Some(&part.len()));
        if !known || part.end > extent.end || mapped.contains_key(&part.start) == chunk.is_some() {
            return Err(invalid());
        }
        let file = chunk.zip(self.chunks.file.as_ref()).map(|(chunk, file)| (file.as_fd(), chunk.0));
        mapping.overlay(part, file).map_err(|error| Error::io("cannot remap host memory", error))?;
        match chunk {
            Some(_) => mapped.insert(part.start, part.end),
            None => mapped.remove(&part.start),
        };
        Ok(())
    }
}

impl VirtualMemory for HostDevice {
    fn granularity(&self) -> u64 {
        2 << 20
    }

    fn reserve(&self, size: u64, alignment: u64) -> Result<u64> {
        let mapping = map_anonymous(size + alignment)?;
        let extent = Extent::at(mapping.extent().start.next_multiple_of(alignment), size);
        let contents = Contents::Reservation(BTreeMap::new());
        self.heap.lock().blocks.insert(
            extent.start,
            Block { extent, mapping, contents, device: self.ordinal, prefetched_to: None },
        );
        Ok(extent.start)
    }

    fn unreserve(&self, address: u64, _: u64) -> Result<()> {
        let removed = self.heap.lock().blocks.remove(&address);
        removed.map(drop).ok_or_else(|| invalid_value(format!("{address:#x} is not a reservation")))
    }

    fn create_chunk(&self, size: u64) -> Result<ChunkHandle> {
        self.within_capacity(size, |heap| {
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
