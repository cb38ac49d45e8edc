//! A pool holds what its job needs, and gives up the rest to a request that would fail.
#![cfg(not(loom))]

mod rig;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rig::{CHUNK, Rig, direct, quiet, use_for_a_moment};
use rmm_checker::Checker;
use rmm_core::adaptors::LimitingAdaptor;
use rmm_core::backend::{Memory, MemoryKind, StreamHandle};
use rmm_core::pool::{DECAY, Pool, PoolOptions};
use rmm_core::resources::{BinningResource, FixedSizeResource};
use rmm_core::{Device, MemoryResource, Resource, Stream};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const LEGACY: Stream = Stream::LEGACY;

fn stall(checker: &Checker, device: &Device) {
    let elsewhere = checker.allocate(MemoryKind::Device, 256).unwrap();
    checker.touch(elsewhere, 256, StreamHandle::Explicit(device.create_stream(true).unwrap().handle()));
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
    for (remap, most_percent) in [(true, 110), (false, 125)] {
        let rig = Rig::pool_on(80 * GIB, 2 * MIB, PoolOptions { remap, ..quiet(0, 80 * GIB) });
        let (mut kept, mut held) = (0, 0);
        for scratch in (2500..6600).step_by(200).map(|size| size * MIB) {
            let block = rig.take(scratch, LEGACY).unwrap();
            kept += rig.take(16 * MIB, LEGACY).unwrap().len();
            held = rig.checker.used_bytes().max(held);
            assert!(held * 100 <= (scratch + kept) * most_percent, "{held} for {scratch}");
            rig.free(block, LEGACY);
            rig.checker.finish_all_streams();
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
fn a_region_pool_grows_rather_than_wait_for_the_device() {
    let rig = Rig::pool(false, 0, 1000 * CHUNK);
    for nth in 0..8 {
        rig.dirty(10 * CHUNK, rig.stream());
        let first = rig.checker.used_bytes() / CHUNK;
        assert!(first >= 10 * (nth + 1), "request {nth} waited for all streams; holds {first} chunks");
    }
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
    let (checker, device) = Checker::new(100 * CHUNK, Some(CHUNK));
    let [idle, asker] = [(); 2].map(|()| Pool::new(direct(&device), quiet(0, 100 * CHUNK)).unwrap());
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
            *slot.lock().unwrap() = Some(std::thread::spawn(move || asker.allocate(CHUNK, LEGACY)));
            std::thread::sleep(Duration::from_millis(30));
        }
    });
    idle.decay(start + 2 * DECAY).unwrap();
    let request = request.lock().unwrap().take().unwrap();
    request.join().unwrap().unwrap();
}
