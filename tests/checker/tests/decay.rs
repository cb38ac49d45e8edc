//! Idle memory goes back. Time is passed in, except where the keeper thread is tested.
#![cfg(not(loom))]

mod rig;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rig::{CHUNK, Clock, Rig, direct, use_for_a_moment, wait_until};
use rmm_checker::Checker;
use rmm_checker::worker::Worker;
use rmm_core::adaptors::TrackingAdaptor;
use rmm_core::backend::{StreamHandle, Streams};
use rmm_core::pool::{DECAY, Pool, PoolOptions};
use rmm_core::{MemoryResource, Stream};

const LEGACY: Stream = Stream::LEGACY;

fn rest(rig: &Rig<Pool>) {
    Clock::for_delay(DECAY).pass(&rig.resource, 3 * DECAY, || rig.checker.finish_all_streams());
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
    for _ in 0..3 {
        use_for_a_moment(&pool, 100 * CHUNK);
        wait_until(|| checker.used_bytes() == 0);
    }
    drop((pool, device));
    wait_until(|| Arc::strong_count(&checker) == 1);
}

#[test]
fn a_large_idle_region_goes_although_the_initial_one_is_idle_too() {
    let rig = Rig::pool(false, 8 * CHUNK, 1000 * CHUNK);
    rig.dirty(800 * CHUNK, LEGACY);
    // The initial region has been idle for a little longer.
    let block = rig.take(800 * CHUNK, LEGACY).unwrap();
    let start = Instant::now();
    (0..2).for_each(|_| rig.resource.decay(start).unwrap());
    rig.free(block, LEGACY);
    rest(&rig);
    assert_eq!(rig.checker.used_bytes() / CHUNK, 8);
}

#[test]
fn a_region_goes_after_a_small_free_on_another_threads_stream() {
    let rig = Arc::new(Rig::pool(false, 0, 1000 * CHUNK));
    rig.dirty(800 * CHUNK, LEGACY);
    rig.checker.finish_all_streams();
    let (worker, own) = (Worker::default(), rig.clone());
    let stream = worker.stream();
    worker.run(move || own.dirty(256, stream));
    rest(&rig);
    assert_eq!(rig.checker.used_bytes() / CHUNK, 0);
}

#[test]
fn a_look_does_not_make_later_requests_fence_the_device() {
    let rig = Arc::new(Rig::pool(true, 0, 1000 * CHUNK));
    rig.resource.device().announce_capture(None);
    rig.dirty(100 * CHUNK, LEGACY);
    rig.checker.finish_all_streams();
    let (worker, own) = (Worker::default(), rig.clone());
    let stream = worker.stream();
    worker.run(move || own.dirty(256, stream));
    (0..3).for_each(|_| rig.resource.decay(Instant::now()).unwrap());
    let unknown = StreamHandle::Explicit(rig.checker.create_stream(true).unwrap());
    rig.checker.begin_capture(unknown);
    rig.take(256, LEGACY).unwrap();
    rig.checker.destroy_graph(rig.checker.end_capture(unknown), unknown);
}

#[test]
fn the_keeper_stays_away_from_layers_that_may_run_the_users_code() {
    let (checker, device) = Checker::new(100 * CHUNK, Some(CHUNK));
    let options = PoolOptions { decay: Duration::ZERO, ..PoolOptions::new(0, 100 * CHUNK) };
    let pool = Pool::new(Arc::new(TrackingAdaptor::new(direct(&device))), options).unwrap();
    use_for_a_moment(&pool, 10 * CHUNK);
    std::thread::sleep(Duration::from_millis(100));
    assert_eq!(checker.used_bytes(), 10 * CHUNK);
}

#[test]
fn a_moved_chunk_stays_while_its_old_address_is_mapped() {
    let rig = Rig::pool(true, 0, 64 * CHUNK);
    let stream = rig.stream();
    let kept = rig.make_holes(stream);
    let joined = rig.take(16 * CHUNK, stream).unwrap();
    assert_eq!(rig.counters().remaps, 1);
    rig.free(joined, stream);
    kept.into_iter().for_each(|block| rig.free(block, stream));
    // The old addresses are unmapped at each look, so the work must end between a look and its release.
    let (checker, calls) = (Arc::downgrade(&rig.checker), AtomicU64::new(0));
    let mut clock = Clock::for_delay(DECAY);
    clock.pass(&rig.resource, 2 * DECAY, || ());
    rig.checker.observe_calls(move || {
        if calls.fetch_add(1, Relaxed) == 1 {
            checker.upgrade().unwrap().finish_all_streams();
        }
    });
    clock.pass(&rig.resource, DECAY / 8, || ());
    assert!((1..=16 * CHUNK).contains(&rig.checker.used_bytes()), "{}", rig.checker.used_bytes() / CHUNK);
    clock.pass(&rig.resource, DECAY / 8, || ());
    assert_eq!(rig.checker.used_bytes(), 0);
}

#[test]
fn a_large_region_still_goes_after_a_refusal_elsewhere() {
    let rig = Rig::pool(false, 8 * CHUNK, 1000 * CHUNK);
    let other = direct(rig.resource.device());
    let block = rig.take(800 * CHUNK, LEGACY).unwrap();
    other.allocate(500 * CHUNK, LEGACY).unwrap_err();
    rig.free(block, LEGACY);
    rest(&rig);
    assert_eq!((rig.checker.used_bytes() / CHUNK, other.allocate(500 * CHUNK, LEGACY).is_ok()), (8, true));
}

#[test]
fn a_large_region_still_goes_after_a_trim() {
    let rig = Rig::pool(false, 8 * CHUNK, 1000 * CHUNK);
    rig.resource.trim(0).unwrap();
    rig.dirty(800 * CHUNK, LEGACY);
    rest(&rig);
    assert!(rig.checker.used_bytes() <= 8 * CHUNK, "{}", rig.checker.used_bytes() / CHUNK);
}

#[test]
fn a_pool_that_has_exchanged_its_first_region_decays_to_its_initial_size() {
    let rig = Rig::pool(false, 100 * CHUNK, 200 * CHUNK);
    rig.dirty(150 * CHUNK, LEGACY);
    Clock::for_delay(DECAY).pass(&rig.resource, 3 * DECAY, || rig.checker.finish_all_streams());
    assert_eq!(rig.checker.used_bytes(), 100 * CHUNK);
}
