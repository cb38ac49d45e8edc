//! A pool holds what its job needs, and gives the rest back. Time is passed in, except where the keeper thread is tested.
#![cfg(not(loom))]

mod rig;

use std::sync::Arc;
use std::time::{Duration, Instant};

use rig::{CHUNK, Rig};
use rmm_checker::Checker;
use rmm_checker::worker::Worker;
use rmm_core::adaptors::LimitingAdaptor;
use rmm_core::backend::{MemoryKind, Platform, StreamHandle, Streams};
use rmm_core::placement::Extent;
use rmm_core::pool::{DECAY, Pool, PoolOptions};
use rmm_core::resources::{BinningResource, DirectResource, FixedSizeResource};
use rmm_core::{Device, MemoryResource, Resource, Stream};
use rmm_host::HostPlatform;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const LEGACY: Stream = Stream::LEGACY;
const LENDING_DELAY: Duration = Duration::from_millis(800);

/// Looks at a pool as its keeper does.
struct Clock {
    now: Instant,
    period: Duration,
}

impl Clock {
    fn for_delay(delay: Duration) -> Self {
        Self { now: Instant::now(), period: delay / 8 }
    }

    fn pass(&mut self, pool: &Pool, time: Duration, mut work: impl FnMut()) {
        for _ in 0..time.as_nanos() / self.period.as_nanos() {
            work();
            self.now += self.period;
            pool.decay(self.now).unwrap();
        }
    }
}

fn direct(device: &Arc<Device>) -> Resource {
    Arc::new(DirectResource::new(device.clone(), MemoryKind::Device))
}

fn quiet(initial: u64, maximum: u64) -> PoolOptions {
    PoolOptions { upkeep_thread: false, ..PoolOptions::new(initial, maximum) }
}

/// A pool of 3 GiB on a card of 4, whose driver has pools of its own.
fn lender(options: PoolOptions) -> Arc<Pool> {
    let device = Device::new(HostPlatform::new(1, 4 * GIB).open(0).unwrap());
    let sizes = PoolOptions { initial_size: 3 * GIB, maximum_size: 3 * GIB, ..options };
    Pool::new(direct(&device), PoolOptions { lends: true, decay: LENDING_DELAY, ..sizes }).unwrap()
}

fn use_for_a_moment(pool: &Pool, size: u64) {
    pool.deallocate(pool.allocate(size, LEGACY).unwrap(), size, LEGACY).unwrap();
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
fn idle_memory_goes_back_after_the_delay_but_not_the_initial_size() {
    for remap in [true, false] {
        let (rig, mut clock) = (Rig::pool(remap, 8 * CHUNK, 1000 * CHUNK), Clock::for_delay(DECAY));
        let kept = rig.take(CHUNK / 2, LEGACY).unwrap();
        let small: Vec<_> = (0..3000).map(|_| rig.take(1024, LEGACY).unwrap()).collect();
        rig.dirty(200 * CHUNK, LEGACY);
        small.into_iter().for_each(|block| rig.free(block, LEGACY));
        rig.checker.finish_all_streams();
        let held = rig.checker.used_bytes();
        clock.pass(&rig.resource, DECAY * 7 / 8, || ());
        assert_eq!(rig.checker.used_bytes(), held);
        clock.pass(&rig.resource, DECAY / 2, || ());
        assert_eq!((rig.checker.used_bytes(), rig.checker.device_waits()), (8 * CHUNK, 0));
        rig.resource.validate([kept]);
    }
}

#[test]
fn a_steady_job_keeps_what_it_uses_and_loses_the_rest() {
    let (rig, mut clock) = (Rig::pool(true, 0, 1000 * CHUNK), Clock::for_delay(DECAY));
    rig.dirty(800 * CHUNK, LEGACY);
    let step = || {
        let blocks = [30 * CHUNK, 100, 7 * CHUNK, CHUNK / 3].map(|size| rig.take(size, LEGACY).unwrap());
        blocks.into_iter().for_each(|block| rig.free(block, LEGACY));
        rig.checker.finish_all_streams();
    };
    clock.pass(&rig.resource, 3 * DECAY, step);
    let calls = rig.checker.chunk_calls();
    assert!(rig.checker.used_bytes() <= 40 * CHUNK, "{}", rig.checker.used_bytes() / CHUNK);
    clock.pass(&rig.resource, 10 * DECAY, step);
    assert_eq!(rig.checker.chunk_calls(), calls);
}

#[test]
fn memory_stays_while_queued_work_may_use_it() {
    let (rig, mut clock) = (Rig::pool(true, 0, 1000 * CHUNK), Clock::for_delay(DECAY));
    let (stalled, other) = (rig.stream(), rig.stream());
    let blocks = [(100 * CHUNK, stalled), (50 * CHUNK, other)].map(|(size, on)| rig.take(size, on).unwrap());
    rig.free(blocks[0], stalled);
    rig.free(blocks[1], other);
    rig.checker.synchronize_stream(StreamHandle::Explicit(other.handle())).unwrap();
    clock.pass(&rig.resource, 3 * DECAY, || ());
    assert_eq!(rig.checker.used_bytes(), 100 * CHUNK);
    rig.checker.finish_all_streams();
    clock.pass(&rig.resource, DECAY / 8, || ());
    assert_eq!(rig.checker.used_bytes(), 0);
}

#[test]
fn another_threads_own_stream_is_fenced_only_in_a_program_without_graphs() {
    for has_graphs in [false, true] {
        let (rig, mut clock) = (Arc::new(Rig::pool(true, 0, 1000 * CHUNK)), Clock::for_delay(DECAY));
        rig.dirty(900 * CHUNK, LEGACY);
        rig.checker.finish_all_streams();
        let (worker, own) = (Worker::default(), rig.clone());
        let stream = worker.stream();
        worker.run(move || {
            let blocks: Vec<_> = (0..160).map(|_| own.take(CHUNK / 2, stream).unwrap()).collect();
            blocks.into_iter().for_each(|block| own.free(block, stream));
        });
        rig.checker.finish_all_streams();
        if has_graphs {
            rig.resource.device().announce_capture(None);
        }
        clock.pass(&rig.resource, 2 * DECAY, || rig.checker.finish_all_streams());
        let left = rig.checker.used_bytes() / CHUNK;
        assert!(if has_graphs { (9..=900 / 4).contains(&left) } else { left == 0 }, "{left}");
    }
}

#[test]
fn the_keeper_thread_gives_memory_back_and_ends() {
    let (checker, device) = Checker::new(1024 * CHUNK, Some(CHUNK));
    let options = PoolOptions { decay: Duration::from_millis(20), ..PoolOptions::new(0, 1024 * CHUNK) };
    let pool = Pool::new(direct(&device), options).unwrap();
    let wait_until = |done: &dyn Fn() -> bool| {
        assert!((0..6000).any(|_| done() || (std::thread::sleep(Duration::from_millis(10)), false).1));
    };
    for _ in 0..3 {
        use_for_a_moment(&pool, 100 * CHUNK);
        wait_until(&|| checker.used_bytes() == 0);
    }
    drop((pool, device));
    wait_until(&|| Arc::strong_count(&checker) == 1);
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
fn a_pool_takes_memory_that_becomes_free_later_but_not_the_headroom() {
    let (_, device) = Checker::new(100 * CHUNK, Some(CHUNK));
    let other = direct(&device).allocate(80 * CHUNK, LEGACY).unwrap();
    let options = PoolOptions { device_headroom: 2 * CHUNK, ..quiet(18 * CHUNK, 100 * CHUNK) };
    let pool = Pool::new(direct(&device), options).unwrap();
    let fill = || std::iter::from_fn(|| pool.allocate(CHUNK, LEGACY).ok()).count();
    assert_eq!(fill(), 18);
    direct(&device).deallocate(other, 80 * CHUNK, LEGACY).unwrap();
    assert_eq!(fill(), 80);
}

#[test]
fn a_pool_grows_in_proportion_to_its_peak() {
    for (remap, most_percent) in [(true, 110), (false, 400)] {
        let rig = Rig::pool_on(80 * GIB, 2 * MIB, PoolOptions { remap, ..quiet(0, 80 * GIB) });
        let (mut kept, mut held) = (0, 0);
        for scratch in (2500..6600).step_by(200).map(|size| size * MIB) {
            let block = rig.take(scratch, LEGACY).unwrap();
            kept += rig.take(16 * MIB, LEGACY).unwrap().len();
            held = rig.checker.used_bytes().max(held);
            assert!(held * 100 <= (scratch + kept) * most_percent, "{held} for {scratch}");
            rig.free(block, LEGACY);
        }
    }
}

#[test]
fn a_pool_grows_rather_than_wait_for_another_stream() {
    let rig = Rig::pool(true, 0, 1000 * CHUNK);
    (0..5).for_each(|_| rig.dirty(100 * CHUNK, rig.stream()));
    assert_eq!((rig.counters().cross_stream_waits, rig.checker.used_bytes()), (0, 500 * CHUNK));
}

#[test]
fn addresses_are_in_proportion_to_what_a_pool_holds() {
    let rig = Rig::pool_on(80 * GIB, 2 * MIB, quiet(0, 80 * GIB));
    rig.take(MIB, LEGACY).unwrap();
    assert!(rig.checker.used_bytes() == 4 * MIB && rig.checker.reserved_bytes() < 5 * GIB);
    (0..40).for_each(|_| _ = rig.take(GIB, LEGACY).unwrap());
    assert!(rig.checker.reserved_bytes() < 10 * 40 * GIB && rig.resource.address_ranges().len() < 5);
}

#[test]
fn layers_above_give_up_idle_memory_before_a_request_fails() {
    let (_, device) = Checker::new(1000 * CHUNK, Some(CHUNK));
    let pool: Resource = Pool::new(direct(&device), quiet(400 * CHUNK, 400 * CHUNK)).unwrap();
    let limit: Resource = Arc::new(LimitingAdaptor::new(direct(&device), 400 * CHUNK, 256).unwrap());
    for below in [limit, pool] {
        let bins = BinningResource::new(below.clone());
        [CHUNK / 4, CHUNK].into_iter().for_each(|size| bins.add_bin(size, None).unwrap());
        let fixed = FixedSizeResource::new(below.clone(), CHUNK, 0, 8).unwrap();
        let above = Pool::new(below.clone(), quiet(0, 400 * CHUNK)).unwrap();
        let users: [(&dyn MemoryResource, u64); 6] = [
            (&bins, CHUNK / 4),
            (&bins, CHUNK),
            (&fixed, CHUNK),
            (&*above, CHUNK),
            (&bins, 50 * CHUNK),
            (&*below, CHUNK),
        ];
        for (user, size) in users {
            let blocks: Vec<_> = std::iter::from_fn(|| user.allocate(size, LEGACY).ok()).collect();
            assert!(blocks.len() as u64 * size >= 390 * CHUNK, "{} of {size}", blocks.len());
            blocks.into_iter().for_each(|block| user.deallocate(block, size, LEGACY).unwrap());
        }
    }
}

#[test]
fn pools_on_a_full_device_give_up_what_is_idle_beyond_their_initial_size() {
    let (_, device) = Checker::new(100 * CHUNK, Some(CHUNK));
    let pools =
        [10, 0].map(|initial| Pool::new(direct(&device), quiet(initial * CHUNK, 100 * CHUNK)).unwrap());
    use_for_a_moment(&pools[0], 100 * CHUNK);
    use_for_a_moment(&pools[1], 90 * CHUNK);
    assert!(direct(&device).allocate(91 * CHUNK, LEGACY).unwrap_err().is_out_of_memory());
    direct(&device).allocate(90 * CHUNK, LEGACY).unwrap();
}
