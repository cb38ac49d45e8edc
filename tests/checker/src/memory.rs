//! Addresses, the physical bytes behind them, and who wrote those last.

use std::collections::{BTreeMap, HashMap, HashSet};

use rmm_core::backend::{
    ChunkHandle, Memory, MemoryInfo, MemoryKind, PoolExport, PoolHandle, StreamHandle, VirtualMemory,
};
use rmm_core::placement::Extent;
use rmm_core::{Error, Result};

use crate::clock::{Stamp, Writes};
use crate::{Checker, State};

/// Addresses are never reused, and allocations lie back to back to tempt a pool into merging them.
/// A chunk's handle is its physical address, and an allocation's physical address is its own.
#[derive(Default)]
pub struct Space {
    top: u64,
    pub used: u64,
    pub chunks_created: u64,
    pub chunks_mapped: u64,
    allocations: BTreeMap<u64, u64>,
    reservations: BTreeMap<u64, u64>,
    chunks: HashMap<ChunkHandle, u64>,
    mappings: BTreeMap<u64, Mapping>,
    mappings_of: HashMap<ChunkHandle, u32>,
    pools: HashSet<PoolHandle>,
    pool_frees: Vec<Stamp>,
    physical_writes: Writes,
    mapped_writes: Writes,
}

struct Mapping {
    end: u64,
    chunk: ChunkHandle,
    enabled: bool,
}

fn holding(ranges: &BTreeMap<u64, u64>, range: Extent) -> bool {
    ranges.range(..=range.start).next_back().is_some_and(|(_, &end)| range.end <= end)
}

impl Space {
    fn claim(&mut self, size: u64, alignment: u64) -> Extent {
        let claimed = Extent::at(self.top.max(1 << 32).next_multiple_of(alignment), size);
        self.top = claimed.end;
        claimed
    }

    /// Records a write, and returns the earlier ones to the same physical bytes.
    pub fn write(&mut self, range: Extent, stamp: Stamp) -> Vec<Stamp> {
        if holding(&self.allocations, range) {
            return self.physical_writes.replace(range, stamp);
        }
        assert!(holding(&self.reservations, range), "{range:x?} is not inside one live allocation");
        self.mapped_writes.replace(range, stamp);
        let (mut earlier, mut next) = (Vec::new(), range.start);
        while next < range.end {
            let found = self.mappings.range(..=next).next_back().filter(|(_, m)| m.end > next && m.enabled);
            let (start, mapping) = found.unwrap_or_else(|| panic!("{next:#x} is used but not mapped"));
            let len = mapping.end.min(range.end) - next;
            earlier
                .extend(self.physical_writes.replace(Extent::at(mapping.chunk.0 + next - start, len), stamp));
            next += len;
        }
        earlier
    }

    pub fn reserved_bytes(&self) -> u64 {
        self.reservations.iter().map(|(start, end)| end - start).sum()
    }

    pub fn held_objects(&self) -> usize {
        self.allocations.len() + self.reservations.len() + self.chunks.len() + self.pools.len()
    }

    fn release(&mut self, address: u64) -> Vec<Stamp> {
        let end = self.allocations.remove(&address).expect("a dead or made-up address was freed");
        self.used -= end - address;
        self.physical_writes.take(Extent { start: address, end })
    }
}

impl Checker {
    fn obtain(&self, state: &mut State, size: u64) -> Result<Extent> {
        if size > self.capacity - state.space.used {
            return Err(Error::OutOfMemory("the checker's device is full".into()));
        }
        state.space.used += size;
        Ok(state.space.claim(size, 256))
    }

    fn allocate_in(&self, state: &mut State, size: u64) -> Result<u64> {
        let block = self.obtain(state, size)?;
        state.space.allocations.insert(block.start, block.end);
        Ok(block.start)
    }

    /// The plain allocations that are live.
    pub fn allocations(&self) -> Vec<Extent> {
        self.state.lock().space.allocations.iter().map(|(&start, &end)| Extent { start, end }).collect()
    }
}

impl Memory for Checker {
    fn memory_info(&self) -> Result<MemoryInfo> {
        self.call(|state| Ok(MemoryInfo { free: self.capacity - state.space.used, total: self.capacity }))
    }

    fn allocate(&self, _: MemoryKind, size: u64) -> Result<u64> {
        self.call(|state| self.allocate_in(state, size))
    }

    fn free(&self, _: MemoryKind, address: u64, _: u64) -> Result<()> {
        self.call(|state| {
            state.space.release(address);
            Ok(())
        })
    }

    fn create_pool(&self, _: u64, _: PoolExport) -> Result<PoolHandle> {
        self.call(|state| {
            let pool = PoolHandle(state.calls);
            state.space.pools.insert(pool);
            Ok(pool)
        })
    }

    fn destroy_pool(&self, pool: PoolHandle) -> Result<()> {
        self.call(|state| {
            assert!(state.space.pools.remove(&pool), "a dead pool was destroyed");
            let frees = std::mem::take(&mut state.space.pool_frees);
            assert!(
                frees.into_iter().all(|free| state.timeline.is_known_finished(free)),
                "frees are still queued"
            );
            Ok(())
        })
    }

    fn pool_allocate(&self, pool: PoolHandle, size: u64, stream: StreamHandle) -> Result<u64> {
        self.call(|state| {
            assert!(state.space.pools.contains(&pool), "a dead pool was used");
            state.timeline.captures.require_usable(stream);
            state.timeline.clock(stream);
            self.allocate_in(state, size)
        })
    }

    fn pool_free(&self, address: u64, stream: StreamHandle) -> Result<()> {
        self.call(|state| {
            state.timeline.captures.require_usable(stream);
            for write in state.space.release(address) {
                assert!(state.timeline.is_before(write, stream), "{address:#x} is freed ahead of {write:?}");
            }
            state.space.pool_frees.push(state.timeline.queue_work(stream));
            Ok(())
        })
    }

    fn pool_size(&self, _: PoolHandle) -> Result<u64> {
        self.call(|_| Ok(0))
    }

    fn trim_pool(&self, _: PoolHandle, _: u64) -> Result<u64> {
        self.call(|_| Ok(0))
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        self.granularity.map(|_| self as &dyn VirtualMemory)
    }
}

impl VirtualMemory for Checker {
    fn granularity(&self) -> u64 {
        self.granularity.expect("virtual memory is offered only with a granularity")
    }

    fn reserve(&self, size: u64, alignment: u64) -> Result<u64> {
        self.call(|state| {
            let range = state.space.claim(size, alignment);
            state.space.reservations.insert(range.start, range.end);
            Ok(range.start)
        })
    }

    fn unreserve(&self, address: u64, size: u64) -> Result<()> {
        self.call(|state| {
            assert_eq!(state.space.reservations.remove(&address), Some(address + size));
            assert_eq!(
                state.space.mappings.range(address..address + size).count(),
                0,
                "chunks are still mapped"
            );
            Ok(())
        })
    }

    fn create_chunk(&self, size: u64) -> Result<ChunkHandle> {
        self.call(|state| {
            let chunk = ChunkHandle(self.obtain(state, size)?.start);
            state.space.chunks_created += 1;
            state.space.chunks.insert(chunk, size);
            Ok(chunk)
        })
    }

    fn destroy_chunk(&self, chunk: ChunkHandle) -> Result<()> {
        self.call(|state| {
            let size = state.space.chunks.remove(&chunk).expect("a dead chunk was destroyed");
            assert_eq!(state.space.mappings_of.remove(&chunk).unwrap_or(0), 0, "a mapping keeps the memory");
            state.space.used -= size;
            for write in state.space.physical_writes.take(Extent::at(chunk.0, size)) {
                assert!(state.timeline.is_known_finished(write), "a chunk is destroyed under {write:?}");
            }
            Ok(())
        })
    }

    fn map(&self, address: u64, size: u64, chunk: ChunkHandle) -> Result<()> {
        self.call(|State { space, .. }| {
            assert_eq!(space.chunks.get(&chunk), Some(&size), "a dead chunk, or part of one, was mapped");
            assert!(address.is_multiple_of(size) && holding(&space.reservations, Extent::at(address, size)));
            space.chunks_mapped += 1;
            *space.mappings_of.entry(chunk).or_default() += 1;
            let replaced =
                space.mappings.insert(address, Mapping { end: address + size, chunk, enabled: false });
            assert!(replaced.is_none(), "{address:#x} is mapped twice");
            Ok(())
        })
    }

    fn enable(&self, address: u64, size: u64) -> Result<()> {
        self.call(|state| {
            let mut covered = 0;
            for (start, mapping) in state.space.mappings.range_mut(address..address + size) {
                mapping.enabled = true;
                covered += mapping.end - start;
            }
            assert_eq!(covered, size, "unmapped addresses were enabled");
            Ok(())
        })
    }

    fn unmap(&self, address: u64, size: u64) -> Result<()> {
        self.call(|state| {
            let mut next = address;
            while next < address + size {
                let mapping = state.space.mappings.remove(&next).expect("unmapped addresses were unmapped");
                *state.space.mappings_of.entry(mapping.chunk).or_default() -= 1;
                next = mapping.end;
            }
            assert_eq!(next, address + size, "part of a chunk was unmapped");
            for write in state.space.mapped_writes.take(Extent::at(address, size)) {
                assert!(state.timeline.is_known_finished(write), "{address:#x} is unmapped under {write:?}");
            }
            Ok(())
        })
    }
}
