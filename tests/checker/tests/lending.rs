//! A pool in place of the driver's, on the host backend, which has pools like the driver's.
#![cfg(not(loom))]

mod rig;

use std::sync::Arc;
use std::time::{Duration, Instant};

use rig::{Clock, direct, quiet, use_for_a_moment};
use rmm_core::backend::{MemoryKind, Platform, PoolExport, StreamHandle};
use rmm_core::placement::Extent;
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::{Device, MemoryResource, Stream};
use rmm_host::HostPlatform;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const LEGACY: Stream = Stream::LEGACY;
const LENDING_DELAY: Duration = Duration::from_millis(800);

/// A pool of 3 GiB on a card of 4, whose driver has pools of its own.
fn lender(options: PoolOptions) -> Arc<Pool> {
    let device = Device::new(HostPlatform::new(1, 4 * GIB).open(0).unwrap());
    let sizes = PoolOptions { initial_size: 3 * GIB, maximum_size: 3 * GIB, ..options };
    Pool::new(direct(&device), PoolOptions { lends: true, decay: LENDING_DELAY, ..sizes }).unwrap()
}

/// As another library does, whose requests we never see.
fn neighbour_gets(pool: &Pool, size: u64) -> bool {
    let backend = pool.device().backend();
    backend
        .allocate(MemoryKind::Device, size)
        .and_then(|at| backend.free(MemoryKind::Device, at, size))
        .is_ok()
}

fn free_on_device(pool: &Pool) -> u64 {
    pool.device().backend().memory_info().unwrap().free
}

#[test]
fn a_pool_that_lends_keeps_its_memory_from_other_processes_but_not_from_other_libraries() {
    let (pool, mut clock) = (lender(quiet(0, 0)), Clock::for_delay(LENDING_DELAY));
    let state = pool.snapshot().unwrap();
    assert_eq!((free_on_device(&pool), state.free_bytes, state.parked_bytes), (GIB, 3 * GIB, 3 * GIB));
    for _ in 0..3 {
        use_for_a_moment(&pool, 3 * GIB);
        assert!(!neighbour_gets(&pool, 2 * GIB));
        clock.pass(&pool, Duration::from_millis(900), || ());
        assert_eq!(free_on_device(&pool), GIB);
        assert!(neighbour_gets(&pool, 4 * GIB));
    }
    pool.close().unwrap();
    assert_eq!(free_on_device(&pool), 4 * GIB);
}

#[test]
fn a_pool_that_lends_takes_back_only_what_it_needs() {
    let pool = lender(quiet(0, 0));
    let blocks =
        [100 * MIB, 1, GIB, 7 * MIB].map(|size| Extent::at(pool.allocate(size, LEGACY).unwrap(), size));
    assert!((GIB..=GIB + 32 * MIB).contains(&free_on_device(&pool)));
    pool.trim(0).unwrap();
    assert!(free_on_device(&pool) >= 3 * GIB - 112 * MIB && pool.snapshot().unwrap().parked_bytes == 0);
    pool.validate(blocks.map(|block| Extent::at(block.start, block.len().next_multiple_of(256))));
}

#[test]
fn a_busy_job_that_comes_back_for_its_memory_keeps_a_quarter_until_it_rests() {
    let (pool, mut clock) = (lender(quiet(0, 0)), Clock::for_delay(LENDING_DELAY));
    let mut query = |size| {
        use_for_a_moment(&pool, size);
        clock.pass(&pool, Duration::from_secs(2), || use_for_a_moment(&pool, 256));
        pool.snapshot().unwrap().counters.growths
    };
    let learnt = [query(512 * MIB), query(512 * MIB)][1];
    assert_eq!([query(512 * MIB), query(512 * MIB), query(512 * MIB)], [learnt; 3]);
    query(3 * GIB);
    assert!(neighbour_gets(&pool, 3 * GIB) && !neighbour_gets(&pool, 4 * GIB - 100 * MIB));
    clock.pass(&pool, Duration::from_millis(900), || ());
    assert!(neighbour_gets(&pool, 4 * GIB));
}

#[test]
fn a_pool_that_lends_holds_more_than_its_size_before_it_refuses_and_leaves_the_headroom() {
    let pool = lender(PoolOptions { device_headroom: 256 * MIB, ..quiet(0, 0) });
    let mut halves: Vec<_> = (0..3072).map(|_| pool.allocate(MIB, LEGACY).unwrap()).collect();
    halves.sort_unstable();
    halves.iter().step_by(2).for_each(|&half| pool.deallocate(half, MIB, LEGACY).unwrap());
    let large: Vec<_> = std::iter::from_fn(|| pool.allocate(64 * MIB, LEGACY).ok()).collect();
    assert_eq!((large.len(), free_on_device(&pool)), (12, 256 * MIB));
    assert_eq!(pool.snapshot().unwrap().mapped_bytes, 4 * GIB - 256 * MIB);
    // What is beyond its size goes at the first look.
    large.into_iter().for_each(|block| pool.deallocate(block, 64 * MIB, LEGACY).unwrap());
    pool.decay(Instant::now()).unwrap();
    assert_eq!(free_on_device(&pool), GIB);
}

#[test]
fn a_new_pool_gets_parked_memory() {
    let pool = lender(quiet(0, 0));
    Pool::new(direct(pool.device()), quiet(2 * GIB, 2 * GIB)).map(drop).unwrap();
}

#[test]
fn parked_bytes_follow_what_a_neighbour_took() {
    let pool = lender(quiet(0, 0));
    pool.device().backend().allocate(MemoryKind::Device, 4 * GIB - MIB).unwrap();
    pool.decay(Instant::now()).unwrap();
    let state = pool.snapshot().unwrap();
    assert_eq!((state.parked_bytes, state.free_bytes), (0, 0));
}

#[test]
fn a_lender_gets_back_what_is_idle_in_a_neighbours_driver_pool() {
    let pool = lender(quiet(0, 0));
    let backend = pool.device().backend();
    let theirs = backend.create_pool(u64::MAX, PoolExport::Never).unwrap();
    let block = backend.pool_allocate(theirs, 3 * GIB + 512 * MIB, StreamHandle::Legacy).unwrap();
    backend.pool_free(block, StreamHandle::Legacy).unwrap();
    pool.allocate(GIB, LEGACY).unwrap();
}

#[test]
fn a_lender_on_a_full_card_keeps_its_reserve_when_it_grows() {
    let pool = lender(quiet(0, 0));
    let backend = pool.device().backend();
    pool.allocate(2 * MIB, LEGACY).unwrap();
    // As another process would: only what the device shows as free.
    backend.allocate(MemoryKind::Device, backend.memory_info().unwrap().free).unwrap();
    assert!(pool.snapshot().unwrap().parked_bytes > 2 * GIB);
    pool.allocate(4 * MIB, LEGACY).unwrap();
    let (parked, free) =
        (pool.snapshot().unwrap().parked_bytes / MIB, backend.memory_info().unwrap().free / MIB);
    assert!(free <= 64, "parked {parked} MiB, free to other processes {free} MiB");
}

#[test]
fn an_impossible_pool_does_not_cost_a_lender_its_reserve() {
    let pool = lender(quiet(0, 0));
    assert!(Pool::new(direct(pool.device()), quiet(100 * GIB, 100 * GIB)).is_err());
    assert_eq!(pool.snapshot().unwrap().parked_bytes, 3 * GIB);
}
