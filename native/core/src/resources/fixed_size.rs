//! Blocks of one size.

use std::sync::Arc;

use crate::error::Bytes;
use crate::placement::ALIGNMENT;
use crate::pool::{Pool, PoolOptions};
use crate::snapshot::Snapshot;
use crate::{Error, MemoryResource, Resource, Result, Stream};

/// The pool with every request rounded up to one block, so it cannot fragment.
pub struct FixedSizeResource {
    pool: Arc<Pool>,
    block_size: u64,
}

impl FixedSizeResource {
    /// Takes `first_blocks` from the upstream now, and at least `growth_blocks` whenever it runs out.
    pub fn new(upstream: Resource, block_size: u64, first_blocks: u64, growth_blocks: u64) -> Result<Self> {
        if !(1..=1 << 46).contains(&block_size) {
            return Err(Error::InvalidArgument(format!(
                "the block size must be from 1 to 2^46, but is {block_size}"
            )));
        }
        let block_size = block_size.next_multiple_of(ALIGNMENT);
        let options = PoolOptions {
            remap: false,
            unit: block_size,
            least_growth: block_size.saturating_mul(growth_blocks.max(1)),
            ..PoolOptions::new(block_size.saturating_mul(first_blocks), u64::MAX)
        };
        Ok(Self { pool: Pool::new(upstream, options)?, block_size })
    }

    pub(super) fn unused_bytes(&self) -> u64 {
        self.pool.snapshot().map_or(0, |own| own.free_bytes)
    }
}

impl MemoryResource for FixedSizeResource {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        if size > self.block_size {
            let (size, block) = (Bytes(size), Bytes(self.block_size));
            return Err(Error::InvalidArgument(format!(
                "requested {size}, but the fixed block size is {block}"
            )));
        }
        self.pool.allocate(if size == 0 { 0 } else { self.block_size }, stream)
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        self.pool.deallocate(address, if size == 0 { 0 } else { self.block_size }, stream)
    }

    fn upstream(&self) -> Option<&Resource> {
        self.pool.upstream()
    }

    fn is_stream_ordered(&self) -> bool {
        true
    }

    fn trim(&self, keep: u64) -> Result<Option<u64>> {
        self.pool.trim(keep)
    }

    /// That of the pool below. Without one, only the device's memory bounds the blocks.
    fn snapshot(&self) -> Option<Snapshot> {
        let own = self.pool.snapshot()?;
        Some(match self.upstream()?.snapshot() {
            Some(below) => below.with_cached(own.free_bytes),
            None => {
                let device = self.device().backend().memory_info().map_or(0, |memory| memory.total);
                Snapshot { maximum_bytes: device.max(own.mapped_bytes), ..own }
            }
        })
    }

    fn close(&self) -> Result<()> {
        self.pool.close()
    }
}
