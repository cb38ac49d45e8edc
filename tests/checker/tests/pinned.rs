//! A pinned pool's growth and decay, by a clock that the test sets.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rmm_checker::{Checker, Failure};
use rmm_core::MemoryResource;
use rmm_core::host_account::{HostAccount, HostBudget};
use rmm_core::pinned::demand::DECAY;
use rmm_core::pinned::{PinnedOptions, PinnedPool};
use rmm_core::placement::Extent;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const TICK: Duration = Duration::from_millis(100);

struct Host {
    share: AtomicU64,
    memory: AtomicU64,
}

struct Budget(Arc<Host>, Arc<Checker>);

impl HostBudget for Budget {
    fn share(&self) -> u64 {
        self.0.share.load(Relaxed)
    }

    fn headroom(&self) -> u64 {
        self.0.memory.load(Relaxed).saturating_sub(self.1.used_bytes())
    }
}

struct Rig {
    checker: Arc<Checker>,
    host: Arc<Host>,
    account: Arc<HostAccount>,
    pool: PinnedPool,
    now: Instant,
}

impl Rig {
    fn new(ceiling: Option<u64>, waits: bool) -> Self {
        Self::with(PinnedOptions { keeper_thread: false, ..PinnedOptions::new(ceiling, waits) })
    }

    fn with(options: PinnedOptions) -> Self {
        let (checker, device) = Checker::new(1024 * GIB, None);
        let host = Arc::new(Host { share: (512 * GIB).into(), memory: (512 * GIB).into() });
        let account = Arc::new(HostAccount::new(Box::new(Budget(host.clone(), checker.clone()))));
        let pool = PinnedPool::new(device, account.clone(), options).unwrap();
        Self { checker, host, account, pool, now: Instant::now() }
    }

    fn take(&self, size: u64) -> Option<Extent> {
        self.pool.try_allocate(size).unwrap().map(|address| Extent::at(address, size))
    }

    fn free(&self, blocks: impl IntoIterator<Item = Extent>) {
        blocks.into_iter().for_each(|block| self.pool.free_now(block.start, block.len()).unwrap());
    }

    /// That many threads each hold one buffer at once. Returns how many were pinned.
    fn burst(&mut self, threads: usize, size: u64) -> usize {
        let blocks: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..threads).map(|_| scope.spawn(|| self.take(size))).collect();
            threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
        });
        let served = blocks.len();
        self.free(blocks);
        self.pass(TICK);
        served
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        self.pool.tend(self.now);
    }

    /// Another thread unpins.
    fn await_held(&self, bytes: u64) {
        await_that(|| self.checker.used_bytes() == bytes && self.account.held.now() == bytes);
    }
}

fn await_that(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(20), "it did not come about");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn a_miss_calls_no_driver_and_the_next_burst_is_served_from_one_region() {
    let mut rig = Rig::new(None, false);
    let calls = rig.checker.calls();
    assert_eq!((rig.take(64 * MIB), rig.checker.calls()), (None, calls));
    rig = Rig::new(None, false);
    assert_eq!(rig.burst(16, 64 * MIB), 0);
    assert_eq!(Vec::from_iter(rig.checker.allocations().iter().map(|region| region.len())), [GIB]);
    assert_eq!(rig.burst(16, 64 * MIB), 16);
}

#[test]
fn a_loop_over_one_buffer_pins_little_more_than_that() {
    let mut rig = Rig::new(None, false);
    for _ in 0..10 {
        (0..1000).for_each(|_| rig.free(rig.take(100 * MIB)));
        rig.pass(TICK);
    }
    assert!(rig.take(100 * MIB).is_some());
    assert!(rig.account.held.peak() <= 2 * 100 * MIB, "{}", rig.account.held.peak());
}

#[test]
fn one_thread_with_many_buffers_is_soon_served_in_full() {
    let mut rig = Rig::new(None, false);
    let rounds = (0..50).position(|_| {
        let blocks: Vec<_> = (0..200).filter_map(|_| rig.take(10 * MIB)).collect();
        let is_served = blocks.len() == 200;
        rig.free(blocks);
        rig.pass(TICK);
        is_served
    });
    assert!(rounds.is_some_and(|rounds| rounds <= 12), "{rounds:?}");
    assert!(rig.account.held.peak() <= rig.account.live.peak() * 5 / 4);
}

#[test]
fn rising_demand_finds_the_pool_ahead_of_it() {
    let mut rig = Rig::new(None, false);
    rig.burst(16, 32 * MIB);
    for _ in 0..400 {
        assert!(rig.take(8 * MIB).is_some(), "at {}", rig.account.live.now());
        rig.pass(TICK);
    }
    assert!(rig.account.held.peak() <= rig.account.live.peak() * 5 / 4);
}

#[test]
fn a_rare_peak_adds_a_sixth_at_most() {
    let mut rig = Rig::new(None, false);
    rig.burst(16, 128 * MIB);
    assert_eq!(rig.burst(40, 128 * MIB), 16);
    assert!(rig.account.held.peak() <= 2 * GIB * 7 / 6);
}

#[test]
fn a_steady_job_keeps_its_memory_and_an_idle_one_gives_it_back() {
    let mut rig = Rig::new(None, false);
    (0..3).for_each(|_| _ = rig.burst(16, 64 * MIB));
    let regions = rig.checker.allocations();
    for _ in 0..10 {
        rig.pass(DECAY / 2);
        assert_eq!(rig.burst(16, 64 * MIB), 16);
    }
    assert!(rig.checker.allocations().contains(&regions[0]));
    (0..2).for_each(|_| rig.pass(DECAY));
    rig.await_held(0);
}

#[test]
fn a_long_region_makes_way_for_a_short_one_when_demand_falls() {
    let mut rig = Rig::new(None, false);
    rig.burst(16, 128 * MIB);
    for _ in 0..6 {
        rig.pass(DECAY / 2);
        rig.burst(1, 16 * MIB);
    }
    rig.await_held(32 * MIB);
    assert_eq!(rig.burst(1, 16 * MIB), 1);
}

#[test]
fn the_budget_bounds_growth_and_takes_idle_memory_back_at_once() {
    let mut rig = Rig::new(None, false);
    rig.host.share.store(300 * MIB, Relaxed);
    (0..5).for_each(|_| _ = rig.burst(16, 64 * MIB));
    assert_eq!(rig.burst(16, 64 * MIB), 4);
    assert!(rig.account.held.peak() <= 300 * MIB);
    rig.host.share.store(100 * MIB, Relaxed);
    rig.pass(TICK);
    (0..3).for_each(|_| _ = rig.burst(16, 64 * MIB));
    await_that(|| rig.account.held.now() <= 100 * MIB);
}

#[test]
fn a_host_that_is_short_gets_all_idle_memory_whatever_the_size() {
    let mut rig = Rig::new(Some(GIB), true);
    let (kept, idle) = (rig.take(64 * MIB), rig.take(256 * MIB));
    rig.free(idle);
    rig.host.memory.store(0, Relaxed);
    rig.pass(TICK);
    rig.await_held(kept.unwrap().len());
    assert_eq!(rig.take(MIB), None);
}

#[test]
fn a_failure_to_pin_is_a_fallback_and_is_not_repeated_at_once() {
    let mut rig = Rig::new(None, false);
    rig.checker.fail_after(0, Failure::Driver);
    assert_eq!([(); 3].map(|()| rig.burst(2, 64 * MIB)), [0; 3]);
    assert_eq!(rig.account.held.peak(), 0);
    rig.pass(DECAY);
    assert_eq!([(); 2].map(|()| rig.burst(2, 64 * MIB)), [0, 2]);

    let rig = Rig::new(Some(GIB), true);
    rig.checker.fail_after(0, Failure::OutOfMemory);
    assert_eq!([(); 2].map(|()| rig.take(MIB).is_some()), [false, true]);
}

#[test]
fn requests_that_wait_get_every_byte_of_a_ceiling() {
    for size in [MIB, 3 * MIB, 100 * MIB, 750 * MIB] {
        let rig = Rig::new(Some(3000 * MIB), true);
        let blocks = Vec::from_iter(std::iter::from_fn(|| rig.take(size)));
        assert_eq!(size * blocks.len() as u64, 3000 * MIB, "with blocks of {size}");
        rig.free(blocks);
        assert!(rig.take(3000 * MIB).is_some());
        assert_eq!(rig.account.held.peak(), 3000 * MIB);
    }
}

#[test]
fn buffers_that_need_no_pinning_get_three_quarters_and_cause_no_growth() {
    let mut rig = Rig::new(None, false);
    rig.burst(16, 64 * MIB);
    assert_eq!((0..100).filter_map(|_| rig.pool.allocate_if_idle(64 * MIB).unwrap()).count(), 12);
    rig.pass(TICK);
    assert_eq!(rig.account.held.peak(), GIB);
}

#[test]
fn loans_do_not_keep_a_pool_from_shrinking() {
    let mut rig = Rig::new(None, false);
    rig.burst(16, 128 * MIB);
    let mut loan = None;
    for _ in 0..10 {
        let next = rig.pool.allocate_if_idle(2 * MIB).unwrap().map(|address| Extent::at(address, 2 * MIB));
        rig.free(std::mem::replace(&mut loan, next));
        rig.pass(DECAY / 2);
    }
    rig.await_held(0);
}

#[test]
fn a_large_request_is_served_beside_a_smaller_buffer_that_stays() {
    for (kept, large) in [(8, 64), (40, 100), (512, 600)] {
        let mut rig = Rig::new(None, false);
        rig.burst(1, kept * MIB);
        assert!(rig.take(kept * MIB).is_some());
        assert_eq!([(); 2].map(|()| rig.burst(1, large * MIB)), [0, 1]);
    }
}

/// Runs bursts that want more than `limit`, which wavers by `percent`. The pool must come to rest with half of it or more.
fn assert_settles_under(limit: fn(&Host) -> &AtomicU64, percent: u64, waits: bool) {
    for (bytes, size) in [(1024, 128), (1024, 70), (700, 50), (5120, 400), (300, 64), (200, 32), (1024, 12)] {
        let (mut rig, bytes, size) = (Rig::new(None, waits), bytes * MIB, size * MIB);
        let threads = (2 * bytes / size).max(16) as usize;
        // Unpinning is late, so the driver's bytes would hide a pool that has just let go.
        let rounds = Vec::from_iter((0..30).map(|round| {
            limit(&rig.host).store(bytes - round % 2 * bytes / 100 * percent, Relaxed);
            (rig.burst(threads, size) as u64 * size, rig.account.growth_nanos.load(Relaxed))
        }));
        let is_at_rest = rounds[10..].iter().all(|&round| round == rounds[10]);
        assert!(is_at_rest && rounds[10].0 >= bytes / 2, "{size} in {bytes}: {rounds:?}");
    }
}

#[test]
fn a_pool_near_the_end_of_the_host_stays_as_it_is() {
    assert_settles_under(|host| &host.memory, 5, false);
    assert_settles_under(|host| &host.memory, 5, true);
}

#[test]
fn a_pool_at_its_budget_pins_nothing_twice() {
    assert_settles_under(|host| &host.share, 0, false);
}

#[test]
fn a_budget_that_shrinks_a_little_costs_one_burst() {
    let mut rig = Rig::new(None, false);
    rig.host.share.store(GIB, Relaxed);
    rig.burst(16, 64 * MIB);
    rig.host.share.store(GIB - 4 * MIB, Relaxed);
    rig.pass(TICK);
    rig.await_held(0);
    assert_eq!([(); 2].map(|()| rig.burst(16, 64 * MIB)), [0, 15]);
}

#[test]
fn a_loop_over_a_few_buffers_is_soon_served_in_full() {
    for sizes in [&[16, 32][..], &[64, 80], &[100, 128], &[100, 70], &[300, 20], &[18, 16], &[40, 72, 98]] {
        for loops in [1, 3, 20] {
            let mut rig = Rig::new(None, false);
            let is_served = (0..30).any(|_| {
                rig.pass(TICK);
                let served = (0..loops).map(|_| {
                    let blocks = Vec::from_iter(sizes.iter().filter_map(|size| rig.take(size * MIB)));
                    let served = blocks.len();
                    rig.free(blocks);
                    served
                });
                served.sum::<usize>() == sizes.len() * loops
            });
            assert!(is_served, "{sizes:?}, {loops} times a period");
        }
    }
}

#[test]
fn a_region_that_a_request_waited_for_outlasts_the_next_plan() {
    let mut rig = Rig::new(None, true);
    let pinning_times = [(); 8].map(|()| {
        // These fit their regions so badly that the pool holds well over its peak.
        rig.free([5, 5, 11, 20].map(|size| rig.take(size * MIB).unwrap()));
        rig.pass(TICK);
        rig.account.growth_nanos.load(Relaxed)
    });
    assert_eq!(pinning_times[3], pinning_times[7]);
}

#[test]
fn blocks_are_aligned_under_an_odd_budget() {
    let rig = Rig::new(None, true);
    rig.host.share.store(40 * MIB + 56, Relaxed);
    assert_eq!(rig.take(1000).unwrap().start % 256, 0);
}

#[test]
fn a_request_does_not_wait_for_work_that_cannot_make_room() {
    let rig = Rig::new(Some(64 * MIB), true);
    let (device, _large, small) = (rig.pool.device(), rig.take(40 * MIB), rig.take(4096).unwrap());
    let stream = device.create_stream(true).unwrap();
    device.try_on(stream, |handle| rig.checker.touch(small.start, small.len(), handle)).unwrap();
    rig.pool.deallocate(small.start, small.len(), stream).unwrap();
    let calls = rig.checker.calls();
    assert_eq!(rig.take(30 * MIB), None);
    assert!(rig.checker.calls() - calls < 10);
}

#[test]
fn a_block_is_reused_only_after_the_work_on_its_stream() {
    let mut rig = Rig::new(Some(64 * MIB), false);
    rig.burst(2, 32 * MIB);
    let device = rig.pool.device().clone();
    let stream = device.create_stream(true).unwrap();
    let block = rig.take(64 * MIB).unwrap();
    device.try_on(stream, |handle| rig.checker.touch(block.start, block.len(), handle)).unwrap();
    rig.pool.deallocate(block.start, block.len(), stream).unwrap();
    (0..2).for_each(|_| rig.pass(DECAY));
    assert_eq!(rig.take(MIB), None);
    rig.checker.finish_all_streams();
    assert_eq!(rig.take(64 * MIB), Some(block));
}

#[test]
fn threads_and_the_keeper_never_share_a_byte_and_leave_nothing() {
    for waits in [false, true] {
        let rig = Rig::with(PinnedOptions::new(Some(GIB), waits));
        let live = parking_lot::Mutex::new(Vec::<Extent>::new());
        let work = |seed| {
            let (mut random, stream) =
                (fastrand::Rng::with_seed(seed), rig.pool.device().create_stream(true));
            let (stream, mut served) = (stream.unwrap(), 0);
            while served < 500 {
                let Some(block) = rig.take(random.u64(1..(64 * MIB) << (served / 200))) else {
                    rig.checker.finish_all_streams();
                    std::thread::sleep(Duration::from_millis(1));
                    continue;
                };
                let mut others = live.lock();
                assert!(others.iter().all(|other| other.end <= block.start || block.end <= other.start));
                others.push(block);
                drop(others);
                std::thread::yield_now();
                live.lock().retain(|&other| other != block);
                rig.pool.deallocate(block.start, block.len(), stream).unwrap();
                rig.checker.finish_all_streams();
                served += 1;
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || work(seed))));
        rig.pool.close().unwrap();
        rig.await_held(0);
        assert!(rig.account.held.peak() <= GIB && rig.account.live.now() == 0);
    }
}
