//! The figures of a pool.

use std::fmt;
use std::time::Duration;

use crate::error::Bytes;

/// No address space is larger, and capping sizes here keeps all later sums from overflowing.
pub(crate) const LARGEST_POOL: u64 = 1 << 48;

/// How often each slow step has run since the pool was made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub refills: u64,
    pub growths: u64,
    pub growth_time: Duration,
    pub cross_stream_waits: u64,
    pub drains: u64,
    pub remaps: u64,
    pub remapped_bytes: u64,
    pub remap_time: Duration,
}

/// One moment of a pool, in which `live_bytes + free_bytes = mapped_bytes`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Snapshot {
    pub maximum_bytes: u64,
    pub mapped_bytes: u64,
    /// The part of the free bytes that other libraries in the process can have at once.
    pub parked_bytes: u64,
    pub live_bytes: u64,
    pub free_bytes: u64,
    pub largest_free_block: u64,
    /// 0 for a pool that does not remap.
    pub chunk_bytes: u64,
    pub lanes: u64,
    pub counters: Counters,
}

impl Snapshot {
    /// Counts as free the bytes that a layer above has taken and not handed out.
    pub(crate) fn with_cached(self, bytes: u64) -> Self {
        let cached = bytes.min(self.live_bytes);
        Self { live_bytes: self.live_bytes - cached, free_bytes: self.free_bytes + cached, ..self }
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.maximum_bytes {
            limit if limit > LARGEST_POOL / 2 => write!(out, "pool size unlimited")?,
            limit => write!(out, "pool size {}", Bytes(limit))?,
        }
        if self.mapped_bytes != self.maximum_bytes {
            write!(out, ", mapped {}", Bytes(self.mapped_bytes))?;
        }
        let (live, free, largest) =
            (Bytes(self.live_bytes), Bytes(self.free_bytes), Bytes(self.largest_free_block));
        write!(out, ", live {live}, free {free}, largest free block {largest}")
    }
}
