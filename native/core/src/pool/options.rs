//! What kind of pool to make.

use std::time::Duration;

use crate::device::LONGEST_WAIT;
use crate::error::Bytes;
use crate::placement::ALIGNMENT;
use crate::{Error, Result};

/// How long memory beyond a pool's initial size may stay idle.
pub const DECAY: Duration = Duration::from_secs(10);
/// What the driver needs to load and launch kernels, and so what growth beyond a pool's size leaves free.
pub const DRIVER_HEADROOM: u64 = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub struct PoolOptions {
    pub initial_size: u64,
    pub maximum_size: u64,
    /// Use movable chunks where the upstream is plain device memory and the device can map it.
    pub remap: bool,
    /// False for host memory, which is reusable as soon as it is freed.
    pub stream_ordered: bool,
    /// For host memory that kernels use. It is of no use to the device's other pools, nor is theirs to it.
    pub is_overflow: bool,
    pub dump_on_failure: bool,
    /// Idle memory beyond the initial size is gone after about this long. `Duration::MAX` keeps it.
    pub decay: Duration,
    /// Whether a pool that remaps behaves as the driver's does: other libraries in the process can have its idle
    /// memory, even within the initial size, and it holds more than the maximum before it refuses a request that is
    /// within it.
    pub lends: bool,
    /// Growth beyond the initial size leaves this much of the device free, if the pool remaps.
    pub device_headroom: u64,
    /// Whether threads may map and unmap chunks ahead of need, and give idle ones back. Deterministic tests turn it
    /// off.
    pub upkeep_thread: bool,
    /// A new pool maps at most about this many chunks, at 45 µs each, and holds the rest as spare memory.
    pub first_chunks: u64,
    /// How long a request waits on the host for queued work or a graph capture, which may be waiting for its caller.
    pub longest_wait: Duration,
    /// Every request is a multiple of this, itself a multiple of the alignment.
    pub unit: u64,
    /// For a pool whose requests are all one unit: the least it grows by. Otherwise 0.
    pub least_growth: u64,
}

impl PoolOptions {
    pub fn new(initial_size: u64, maximum_size: u64) -> Self {
        Self {
            initial_size,
            maximum_size,
            remap: true,
            stream_ordered: true,
            is_overflow: false,
            dump_on_failure: false,
            decay: DECAY,
            lends: false,
            device_headroom: 0,
            upkeep_thread: !cfg!(loom),
            first_chunks: 8192,
            longest_wait: if cfg!(loom) { Duration::ZERO } else { LONGEST_WAIT },
            unit: ALIGNMENT,
            least_growth: 0,
        }
    }

    pub fn validate(&self) -> Result<()> {
        let (initial, maximum) = (Bytes(self.initial_size), Bytes(self.maximum_size));
        let excess = || format!("the initial pool size of {initial} exceeds the maximum of {maximum}");
        if self.initial_size > self.maximum_size { Err(Error::InvalidArgument(excess())) } else { Ok(()) }
    }
}
