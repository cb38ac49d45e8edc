//! A resource over the checker, whose every block is written as soon as it is allocated.
#![allow(dead_code, reason = "each test binary uses its own part")]

use std::sync::Arc;
use std::time::{Duration, Instant};

use rmm_checker::Checker;
use rmm_core::backend::{MemoryKind, PoolExport};
use rmm_core::placement::Extent;
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::resources::{DirectResource, DriverPoolResource};
use rmm_core::snapshot::Counters;
use rmm_core::{Device, MemoryResource, Resource, Result, Stream};

pub const CHUNK: u64 = 16 << 10;
const DEVICE: u64 = 1024 * CHUNK;

pub struct Rig<R> {
    pub checker: Arc<Checker>,
    pub resource: Arc<R>,
}

impl Rig<Pool> {
    pub fn pool(remap: bool, initial: u64, maximum: u64) -> Self {
        Self::pool_on(DEVICE, CHUNK, PoolOptions { remap, ..PoolOptions::new(initial, maximum) })
    }

    pub fn pool_on(capacity: u64, granularity: u64, options: PoolOptions) -> Self {
        let (checker, device) = Checker::new(capacity, Some(granularity));
        let upstream = Arc::new(DirectResource::new(device, MemoryKind::Device));
        let options = PoolOptions { upkeep_thread: false, ..options };
        Self { checker, resource: Pool::new(upstream, options).unwrap() }
    }

    /// A pool of `size` that has mapped one chunk, or as few more as it can.
    pub fn mostly_spare(size: u64) -> Self {
        Self::pool_on(DEVICE, CHUNK, PoolOptions { first_chunks: 1, ..PoolOptions::new(size, size) })
    }

    /// Fills the pool with chunks, frees every second one on `stream` under queued work, and returns the others.
    pub fn make_holes(&self, stream: Stream) -> Vec<Extent> {
        self.make_holes_freed_on(stream, stream)
    }

    pub fn make_holes_freed_on(&self, stream: Stream, freed_on: Stream) -> Vec<Extent> {
        let chunks = self.resource.snapshot().unwrap().maximum_bytes / CHUNK;
        let mut blocks: Vec<_> = (0..chunks).map(|_| self.take(CHUNK, stream).unwrap()).collect();
        blocks.sort();
        blocks.iter().step_by(2).for_each(|&block| self.free(block, freed_on));
        blocks.into_iter().skip(1).step_by(2).collect()
    }

    pub fn counters(&self) -> Counters {
        self.resource.snapshot().unwrap().counters
    }
}

impl Rig<DriverPoolResource> {
    pub fn driver_pool() -> Self {
        let (checker, device) = Checker::new(DEVICE, None);
        Self {
            checker,
            resource: Arc::new(DriverPoolResource::new(device, CHUNK, CHUNK, PoolExport::Never).unwrap()),
        }
    }
}

impl<R: MemoryResource> Rig<R> {
    pub fn stream(&self) -> Stream {
        self.resource.device().create_stream(true).unwrap()
    }

    /// Panics unless the write is ordered after all earlier ones to the same bytes.
    pub fn take(&self, size: u64, stream: Stream) -> Result<Extent> {
        let address = self.resource.allocate(size, stream)?;
        self.resource.device().try_on(stream, |handle| self.checker.touch(address, size, handle)).unwrap();
        Ok(Extent::at(address, size))
    }

    pub fn free(&self, block: Extent, stream: Stream) {
        self.resource.deallocate(block.start, block.len(), stream).unwrap();
    }

    /// Leaves free memory with work still queued on it.
    pub fn dirty(&self, size: u64, stream: Stream) {
        self.free(self.take(size, stream).unwrap(), stream);
    }
}

/// Looks at a pool as its keeper does.
pub struct Clock {
    now: Instant,
    period: Duration,
}

impl Clock {
    pub fn for_delay(delay: Duration) -> Self {
        Self { now: Instant::now(), period: delay / 8 }
    }

    pub fn pass(&mut self, pool: &Pool, time: Duration, mut work: impl FnMut()) {
        for _ in 0..time.as_nanos() / self.period.as_nanos() {
            work();
            self.now += self.period;
            pool.decay(self.now).unwrap();
        }
    }
}

pub fn direct(device: &Arc<Device>) -> Resource {
    Arc::new(DirectResource::new(device.clone(), MemoryKind::Device))
}

pub fn quiet(initial: u64, maximum: u64) -> PoolOptions {
    PoolOptions { upkeep_thread: false, ..PoolOptions::new(initial, maximum) }
}

pub fn use_for_a_moment(pool: &Pool, size: u64) {
    pool.deallocate(pool.allocate(size, Stream::LEGACY).unwrap(), size, Stream::LEGACY).unwrap();
}

pub fn wait_until(done: impl Fn() -> bool) {
    assert!((0..6000).any(|_| done() || (std::thread::sleep(Duration::from_millis(10)), false).1));
}
