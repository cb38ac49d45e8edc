//! Pools give up their idle memory to a request that would fail.
#![cfg(not(loom))]

mod rig;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use rig::{CHUNK, Clock, Rig, direct, quiet, use_for_a_moment};
use rmm_checker::{Checker, Failure};
use rmm_core::adaptors::LimitingAdaptor;
use rmm_core::backend::{Memory, MemoryKind, StreamHandle};
use rmm_core::pool::{DECAY, Pool, PoolOptions};
use rmm_core::resources::{BinningResource, FixedSizeResource};
use rmm_core::{Device, MemoryResource, Resource, Result, Stream};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const LEGACY: Stream = Stream::LEGACY;

/// Runs a callback in its next allocation.
struct Calling(Resource, Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl MemoryResource for Calling {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        let callback = self.1.lock().unwrap().take();
        callback.into_iter().for_each(|callback| callback());
        self.0.allocate(size, stream)
    }
    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        self.0.deallocate(address, size, stream)
    }
    fn device(&self) -> &Arc<Device> {
        self.0.device()
    }
}

/// Two pools of regions whose next growths begin together.
fn pair(prepare: impl Fn(&Rig<Pool>)) -> [Arc<Pool>; 2] {
    let (checker, device) = Checker::new(100 * CHUNK, Some(CHUNK));
    let barrier = Arc::new(Barrier::new(2));
    [(); 2].map(|()| {
        let upstream = Arc::new(Calling(direct(&device), None.into()));
        let rig = Rig {
            checker: checker.clone(),
            resource: Pool::new(upstream.clone(), quiet(0, 1000 * CHUNK)).unwrap(),
        };
        prepare(&rig);
        let barrier = barrier.clone();
        *upstream.1.lock().unwrap() = Some(Box::new(move || _ = barrier.wait()));
        rig.resource
    })
}

fn stall(checker: &Checker, device: &Device) {
    let elsewhere = checker.allocate(MemoryKind::Device, 256).unwrap();
    checker.touch(elsewhere, 256, StreamHandle::Explicit(device.create_stream(true).unwrap().handle()));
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

#[test]
fn a_refusal_does_not_wait_for_the_device_when_nothing_can_go() {
    let (checker, device) = Checker::new(1000 * CHUNK, Some(CHUNK));
    let pool: Resource = Pool::new(direct(&device), quiet(100 * CHUNK, 100 * CHUNK)).unwrap();
    let bin = FixedSizeResource::new(pool.clone(), 1024, 0, 8).unwrap();
    bin.allocate(1024, LEGACY).unwrap();
    stall(&checker, &device);
    assert!(pool.allocate(200 * CHUNK, LEGACY).unwrap_err().is_out_of_memory());
    assert!(!checker.is_all_awaited(), "the refusal waited for an unrelated stream");
}

#[test]
fn a_speculative_growth_step_does_not_wait_for_the_device() {
    let (checker, device) = Checker::new(100 * CHUNK, Some(CHUNK));
    let other = Pool::new(direct(&device), quiet(0, 100 * CHUNK)).unwrap();
    other.allocate(256, LEGACY).unwrap();
    let pool =
        Pool::new(direct(&device), PoolOptions { remap: false, ..quiet(60 * CHUNK, 1000 * CHUNK) }).unwrap();
    pool.allocate(60 * CHUNK, LEGACY).unwrap();
    stall(&checker, &device);
    pool.allocate(CHUNK, LEGACY).unwrap();
    assert!(!checker.is_all_awaited(), "a request that fits waited for an unrelated stream");
}

#[test]
fn a_large_idle_region_is_given_up_although_the_initial_one_is_idle_too() {
    let rig = Rig::pool(false, 8 * CHUNK, 1000 * CHUNK);
    rig.dirty(800 * CHUNK, LEGACY);
    direct(rig.resource.device()).allocate(500 * CHUNK, LEGACY).unwrap();
}

#[test]
fn a_pool_gives_up_enough_for_the_askers_headroom() {
    let (_, device) = Checker::new(100 * CHUNK, Some(CHUNK));
    let idle = Pool::new(direct(&device), quiet(0, 100 * CHUNK)).unwrap();
    let asker =
        Pool::new(direct(&device), PoolOptions { device_headroom: 4 * CHUNK, ..quiet(0, 100 * CHUNK) })
            .unwrap();
    use_for_a_moment(&idle, 100 * CHUNK);
    asker.allocate(CHUNK, LEGACY).unwrap();
}

#[test]
fn a_request_waits_for_memory_that_is_on_its_way_back() {
    for remap in [true, false] {
        let (checker, device) = Checker::new(100 * CHUNK, Some(CHUNK));
        let [idle, asker] = [true, remap]
            .map(|remap| Pool::new(direct(&device), PoolOptions { remap, ..quiet(0, 100 * CHUNK) }).unwrap());
        use_for_a_moment(&idle, 30 * CHUNK);
        direct(&device).allocate(70 * CHUNK, LEGACY).unwrap();
        let start = Instant::now();
        idle.decay(start).unwrap();
        // The request comes at the first unmapping.
        let (request, is_first) = (Arc::new(Mutex::new(None)), AtomicBool::new(true));
        let slot = request.clone();
        checker.observe_calls(move || {
            if is_first.swap(false, SeqCst) {
                let asker = asker.clone();
                *slot.lock().unwrap() = Some(spawn(move || asker.allocate(CHUNK, LEGACY)));
                sleep(Duration::from_millis(100));
            }
        });
        idle.decay(start + 2 * DECAY).unwrap();
        let request = request.lock().unwrap().take().unwrap();
        request.join().unwrap().unwrap();
    }
}

#[test]
fn idle_regions_serve_another_thread_during_a_capture_or_after_it() {
    for is_over_a_pool in [true, false] {
        let (checker, device) = Checker::new(100 * CHUNK, Some(CHUNK));
        let below: Resource = match is_over_a_pool {
            true => Pool::new(direct(&device), quiet(100 * CHUNK, 100 * CHUNK)).unwrap(),
            false => direct(&device),
        };
        let bin = FixedSizeResource::new(below.clone(), CHUNK, 0, 8).unwrap();
        let own = device.create_stream(true).unwrap();
        let blocks: Vec<_> = std::iter::from_fn(|| bin.allocate(CHUNK, own).ok()).collect();
        blocks.into_iter().for_each(|block| bin.deallocate(block, CHUNK, own).unwrap());
        checker.finish_all_streams();
        let handle = begin_a_capture(&checker, &device);
        let request = spawn(move || below.allocate(20 * CHUNK, Stream::per_thread(2)));
        match is_over_a_pool {
            true => rig::wait_until(|| request.is_finished()),
            false => sleep(Duration::from_millis(100)),
        }
        checker.destroy_graph(checker.end_capture(handle), handle);
        request.join().unwrap().unwrap();
    }
}

#[test]
fn a_remap_that_finds_the_device_full_asks_the_other_pools() {
    for skip in 0..40 {
        let rig = Rig::pool_on(100 * CHUNK, CHUNK, quiet(20 * CHUNK, 20 * CHUNK));
        let idle = Pool::new(direct(rig.resource.device()), quiet(0, 100 * CHUNK)).unwrap();
        use_for_a_moment(&idle, 80 * CHUNK);
        rig.make_holes(LEGACY);
        rig.checker.fail_after(skip, Failure::OutOfMemory);
        rig.resource.allocate(4 * CHUNK, LEGACY).unwrap();
    }
}

#[test]
fn a_small_request_does_not_strip_a_busy_pool() {
    let rig = Rig::pool_on(8 * GIB, 2 * MIB, quiet(0, 8 * GIB));
    rig.dirty(8 * GIB, LEGACY);
    direct(rig.resource.device()).allocate(MIB, LEGACY).unwrap();
    let left = rig.resource.snapshot().unwrap().mapped_bytes / MIB;
    assert!(left >= 7 * 1024, "{left} MiB of 8192 left");
}

#[test]
fn a_small_request_does_not_strip_a_pool_under_another() {
    let (_, device) = Checker::new(5 * GIB, Some(2 * MIB));
    let below = Pool::new(direct(&device), quiet(0, 5 * GIB)).unwrap();
    let above = Pool::new(below.clone(), quiet(0, 5 * GIB)).unwrap();
    let blocks: Vec<_> = std::iter::from_fn(|| above.allocate(2 * MIB, LEGACY).ok()).collect();
    blocks.into_iter().for_each(|block| above.deallocate(block, 2 * MIB, LEGACY).unwrap());
    direct(&device).allocate(MIB, LEGACY).unwrap();
    let left = below.snapshot().unwrap().mapped_bytes / MIB;
    assert!(left >= 4 * 1024, "{left} MiB of 5120 left");
}

#[test]
fn closing_two_pools_that_ask_each_other_does_not_deadlock() {
    let pools = pair(|rig| rig.dirty(40 * CHUNK, rig.stream()));
    let (done, ended) = mpsc::channel();
    for pool in pools {
        let (closer, done) = (pool.clone(), done.clone());
        spawn(move || done.send(pool.allocate(50 * CHUNK, LEGACY).is_ok()));
        spawn(move || (sleep(Duration::from_millis(50)), closer.close()));
    }
    (0..2).for_each(|_| _ = ended.recv_timeout(Duration::from_secs(8)).expect("deadlock"));
}

#[test]
fn a_callbacks_own_request_is_not_optional() {
    let (_, device) = Checker::new(100 * CHUNK, Some(CHUNK));
    let idle = Pool::new(direct(&device), quiet(0, 100 * CHUNK)).unwrap();
    let upstream = Arc::new(Calling(direct(&device), None.into()));
    let pool = Pool::new(upstream.clone(), quiet(10 * CHUNK, 1000 * CHUNK)).unwrap();
    pool.allocate(10 * CHUNK, LEGACY).unwrap();
    use_for_a_moment(&idle, 90 * CHUNK);
    let scratch = direct(&device);
    *upstream.1.lock().unwrap() = Some(Box::new(move || _ = scratch.allocate(CHUNK, LEGACY).unwrap()));
    pool.allocate(CHUNK, LEGACY).unwrap();
}

fn begin_a_capture(checker: &Checker, device: &Device) -> StreamHandle {
    let handle = StreamHandle::Explicit(device.create_stream(true).unwrap().handle());
    checker.begin_capture(handle);
    device.announce_capture(Some(handle));
    handle
}

#[test]
fn a_request_that_a_capture_holds_up_costs_other_pools_nothing() {
    let (checker, device) = Checker::new(1000 * CHUNK, Some(CHUNK));
    let other = Pool::new(direct(&device), quiet(0, 500 * CHUNK)).unwrap();
    use_for_a_moment(&other, 500 * CHUNK);
    let pool = Pool::new(direct(&device), quiet(100 * CHUNK, 100 * CHUNK)).unwrap();
    let block = pool.allocate(100 * CHUNK, LEGACY).unwrap();
    let handle = begin_a_capture(&checker, &device);
    pool.deallocate(block, 100 * CHUNK, Stream::UNKNOWN).unwrap();
    assert!(pool.allocate(CHUNK, LEGACY).unwrap_err().is_out_of_memory());
    checker.end_capture(handle);
    assert_eq!(checker.used_bytes(), 600 * CHUNK);
}

#[test]
fn a_request_does_not_wait_for_a_capture_when_another_pool_can_give_now() {
    let (checker, device) = Checker::new(1000 * CHUNK, Some(CHUNK));
    let pools = [true, false, false]
        .map(|remap| Pool::new(direct(&device), PoolOptions { remap, ..quiet(0, 1000 * CHUNK) }).unwrap());
    pools.iter().zip([800, 100, 100]).for_each(|(pool, chunks)| use_for_a_moment(pool, chunks * CHUNK));
    let (handle, asker) = (begin_a_capture(&checker, &device), direct(&device));
    let request = spawn(move || asker.allocate(10 * CHUNK, LEGACY));
    assert!((0..500).any(|_| (sleep(Duration::from_millis(10)), request.is_finished()).1));
    request.join().unwrap().unwrap();
    checker.end_capture(handle);
}

#[test]
fn a_pool_over_bins_frees_nothing_to_the_driver_during_a_capture() {
    let (checker, device) = Checker::new(1000 * CHUNK, Some(CHUNK));
    let pool = Pool::new(Arc::new(BinningResource::new(direct(&device))), quiet(0, 500 * CHUNK)).unwrap();
    use_for_a_moment(&pool, 100 * CHUNK);
    let handle = begin_a_capture(&checker, &device);
    Clock::for_delay(DECAY).pass(&pool, 3 * DECAY, || ());
    assert_eq!(checker.used_bytes(), 100 * CHUNK);
    checker.end_capture(handle);
}

#[test]
fn a_capture_gets_another_pools_idle_memory_when_its_own_is_held_up() {
    let (checker, device) = Checker::new(1000 * CHUNK, Some(CHUNK));
    let [pool, other] = [(); 2].map(|()| Pool::new(direct(&device), quiet(0, 1000 * CHUNK)).unwrap());
    let block = pool.allocate(500 * CHUNK, LEGACY).unwrap();
    use_for_a_moment(&other, 500 * CHUNK);
    let handle = begin_a_capture(&checker, &device);
    pool.deallocate(block, 500 * CHUNK, Stream::UNKNOWN).unwrap();
    pool.allocate(CHUNK, LEGACY).unwrap();
    checker.end_capture(handle);
}

#[test]
fn a_limits_refusal_during_a_capture_does_not_strip_an_unrelated_pool() {
    let (checker, device) = Checker::new(1000 * CHUNK, Some(CHUNK));
    let limit: Resource = Arc::new(LimitingAdaptor::new(direct(&device), 100 * CHUNK, 256).unwrap());
    let [idle, asker, unrelated] =
        [limit.clone(), limit, direct(&device)].map(|below| Pool::new(below, quiet(0, 100 * CHUNK)).unwrap());
    [&idle, &unrelated].into_iter().for_each(|pool| use_for_a_moment(pool, 100 * CHUNK));
    let handle = begin_a_capture(&checker, &device);
    let request = spawn(move || asker.allocate(CHUNK, LEGACY));
    sleep(Duration::from_millis(100));
    checker.end_capture(handle);
    request.join().unwrap().unwrap();
    assert_eq!(unrelated.snapshot().unwrap().mapped_bytes, 100 * CHUNK);
}
