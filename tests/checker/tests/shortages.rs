//! A pool whose device or upstream gets in its way still serves what it can, and gives back what it should.
#![cfg(not(loom))]

mod rig;

use std::sync::Arc;

use parking_lot::Mutex;
use rig::{CHUNK, Rig};
use rmm_checker::{Checker, Failure};
use rmm_core::backend::MemoryKind;
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::resources::DirectResource;
use rmm_core::{Device, MemoryResource, Result, Stream};

const POOL: u64 = 8 * CHUNK;

/// An upstream that runs a callback in its next call.
struct Calling {
    inner: DirectResource,
    callback: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Calling {
    fn call_back(&self) {
        let callback = self.callback.lock().take();
        callback.into_iter().for_each(|callback| callback());
    }
}

impl MemoryResource for Calling {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        self.call_back();
        self.inner.allocate(size, stream)
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        self.call_back();
        self.inner.deallocate(address, size, stream)
    }

    fn device(&self) -> &Arc<Device> {
        self.inner.device()
    }
}

fn over_callback() -> (Rig<Pool>, Arc<Calling>) {
    let (checker, device) = Checker::new(100 * POOL, None);
    let upstream =
        Arc::new(Calling { inner: DirectResource::new(device, MemoryKind::Device), callback: None.into() });
    let pool = Pool::new(upstream.clone(), PoolOptions::new(POOL, 8 * POOL)).unwrap();
    (Rig { checker, resource: pool }, upstream)
}

#[test]
fn a_callback_during_a_growth_gets_pending_memory() {
    let (rig, upstream) = over_callback();
    rig.dirty(POOL, rig.stream());
    let (pool, stream) = (rig.resource.clone(), rig.stream());
    *upstream.callback.lock() = Some(Box::new(move || {
        pool.allocate(256, stream).unwrap();
        assert!(pool.allocate(POOL, stream).unwrap_err().to_string().contains("already growing"));
    }));
    rig.take(2 * POOL, rig.stream()).unwrap();
    assert_eq!(rig.resource.snapshot().unwrap().live_bytes, 2 * POOL + 256);
}

#[test]
fn a_close_from_a_callback_during_a_trim_releases_everything() {
    let (rig, upstream) = over_callback();
    let (pool, block) = (rig.resource.clone(), rig.take(POOL, Stream::LEGACY).unwrap());
    rig.dirty(POOL, Stream::LEGACY);
    *upstream.callback.lock() =
        Some(Box::new(move || pool.deallocate(block.start, POOL, Stream::LEGACY).and(pool.close()).unwrap()));
    rig.resource.trim(0).unwrap();
    assert_eq!(rig.checker.held_objects(), 0);
}

#[test]
fn a_failed_trim_is_finished_by_the_next() {
    for skip in 0..10 {
        let rig = Rig::pool(true, POOL, POOL);
        rig.checker.fail_after(skip, Failure::Driver);
        assert!(rig.resource.trim(0).is_err());
        rig.resource.trim(0).unwrap();
        assert_eq!(rig.checker.used_bytes(), 0);
    }
}

#[test]
fn spare_memory_is_used_when_the_device_has_no_more() {
    let rig = Rig::pool_on(
        33 * CHUNK,
        CHUNK,
        PoolOptions { first_chunks: 1, ..PoolOptions::new(33 * CHUNK, 99 * CHUNK) },
    );
    let small = rig.take(CHUNK / 2, Stream::LEGACY).unwrap();
    let other = rig.take(CHUNK / 2, Stream::LEGACY).unwrap();
    rig.free(small.max(other), Stream::LEGACY);
    rig.resource.validate([small.min(other), rig.take(32 * CHUNK + CHUNK / 2, Stream::LEGACY).unwrap()]);
}

#[test]
fn a_wait_stands_in_for_a_remap_that_the_device_has_no_memory_for() {
    let mut waits = 0;
    for skip in 0.. {
        // Half of the pool is clear but in single chunks, and one busy hole is long enough.
        let rig = Rig::pool(true, 4 * POOL, 4 * POOL);
        let (stream, asking) = (rig.stream(), rig.stream());
        let busy = rig.take(POOL, stream).unwrap();
        let mut blocks: Vec<_> = (0..24).map(|_| rig.take(CHUNK, stream).unwrap()).collect();
        blocks.sort();
        blocks.iter().skip(1).step_by(2).for_each(|&block| rig.free(block, stream));
        rig.checker.finish_all_streams();
        rig.resource.device().try_on(stream, |handle| rig.checker.touch(busy.start, POOL, handle));
        rig.free(busy, stream);
        rig.checker.fail_after(skip, Failure::OutOfMemory);
        let is_served = rig.take(POOL, asking).is_ok();
        if rig.checker.cancel_failure() {
            assert_eq!((rig.counters().remaps, rig.counters().cross_stream_waits), (1, 0));
            break;
        }
        waits += u64::from(is_served && rig.counters().remaps == 0);
    }
    assert!(waits >= 8, "only {waits} of the refused calls were survived");
}
