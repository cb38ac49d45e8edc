//! What a stream that does not finish its work may cost the others.
#![cfg(not(loom))]

mod rig;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rig::{CHUNK, Rig};
use rmm_checker::worker::Worker;
use rmm_core::backend::{Memory, MemoryKind, StreamHandle, Streams};
use rmm_core::placement::{Extent, total_len};
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::{MemoryResource, Stream};

const POOL: u64 = 128 * CHUNK;

/// Queues work on memory from elsewhere.
fn stall_a_stream(rig: &Rig<Pool>) {
    let elsewhere = rig.checker.allocate(MemoryKind::Device, 256).unwrap();
    rig.checker.touch(elsewhere, 256, StreamHandle::Explicit(rig.stream().handle()));
}

/// Three quarters of the pool, in small blocks and in no order.
fn scatter(rig: &Rig<Pool>, streams: &[Stream]) -> Vec<(Extent, Stream)> {
    let take = |&stream| (rig.take(256, stream).unwrap(), stream);
    let mut blocks: Vec<_> = streams.iter().cycle().take(6000).map(take).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut blocks);
    blocks
}

fn assert_half_of_the_pool_needs_no_wait(rig: &Rig<Pool>) {
    let (stream, before) = (rig.stream(), rig.counters().cross_stream_waits);
    rig.take(POOL / 2, stream).unwrap();
    rig.checker.synchronize_stream(StreamHandle::Explicit(stream.handle())).unwrap();
    assert_eq!((rig.counters().cross_stream_waits, rig.checker.is_all_awaited()), (before, false));
}

#[test]
fn what_finished_streams_have_freed_does_not_wait_for_a_stalled_one() {
    for (count, close) in [(0, false), (1, false), (1, true), (200, false), (200, true)] {
        let rig = Rig::pool(true, POOL, POOL);
        let mut streams: Vec<_> = (0..count).map(|_| rig.stream()).collect();
        streams.push(Stream::LEGACY);
        let blocks = scatter(&rig, &streams);
        rig.checker.finish_all_streams();
        stall_a_stream(&rig);
        for stream in streams.iter().filter(|_| close) {
            rig.resource.device().close_stream(stream.id).unwrap();
        }
        blocks.into_iter().for_each(|(block, stream)| rig.free(block, stream));
        assert_half_of_the_pool_needs_no_wait(&rig);
    }
}

#[test]
fn streams_that_are_closed_under_a_call_leave_nothing_behind() {
    let rig = Rig::pool(true, POOL, POOL);
    let device = rig.resource.device();
    stall_a_stream(&rig);
    for _ in 0..1000 {
        let (raced, plain) = (rig.stream(), rig.stream());
        device.on(raced, |_| device.close_stream(raced.id)).unwrap();
        device.close_stream(plain.id).unwrap();
        assert!(device.fence(raced).unwrap().is_passed().unwrap());
    }
    assert!(rig.checker.events() < 8, "{} events", rig.checker.events());
}

#[test]
fn a_lane_that_only_its_thread_can_fence_leaves_most_of_an_idle_pool_clear() {
    for is_foreign in [false, true] {
        let rig = Arc::new(Rig::pool(true, POOL, POOL));
        let task = rig.clone();
        Worker::default().run(move || {
            let foreign =
                || task.resource.device().identify(task.checker.create_stream(true).unwrap()).unwrap();
            let blocks = scatter(&task, &[if is_foreign { foreign() } else { Stream::per_thread(0) }]);
            task.checker.finish_all_streams();
            stall_a_stream(&task);
            blocks.into_iter().for_each(|(block, stream)| task.free(block, stream));
        });
        assert_half_of_the_pool_needs_no_wait(&rig);
    }
}

#[test]
fn such_a_lane_is_behind_its_own_work_before_and_after_its_last_fence() {
    for finishes_early_work in [false, true] {
        let rig = Rig::pool(true, POOL, POOL);
        let stream = Stream::per_thread(0);
        let mut blocks = scatter(&rig, &[stream]);
        // So few that the lane keeps them all, and so scattered that it gets a mark.
        let (early, late) = (blocks.split_off(5900), blocks.pop().unwrap().0);
        early.iter().for_each(|&(block, _)| rig.free(block, stream));
        if finishes_early_work {
            rig.checker.finish_all_streams();
        }
        rig.checker.touch(late.start, 256, StreamHandle::PerThread);
        rig.free(late, stream);
        let other = rig.stream();
        while rig.take(256, other).is_ok() {}
    }
}

/// Replaces blocks of varied sizes in a nearly full pool, on one stream.
fn remap_again_and_again(rig: &Rig<Pool>, mut before_each_request: impl FnMut()) {
    let (stream, mut random, mut live) = (rig.stream(), fastrand::Rng::with_seed(1), Vec::<Extent>::new());
    for _ in 0..4000 {
        let size = CHUNK * random.u64(2..32);
        while total_len(live.iter().copied()) + size > POOL * 9 / 10 {
            rig.free(live.swap_remove(random.usize(..live.len())), stream);
        }
        before_each_request();
        live.push(rig.take(size, stream).unwrap());
    }
    assert!(rig.counters().remapped_bytes > 40 * POOL);
    rig.resource.validate(live);
}

#[test]
fn addresses_stay_in_proportion_behind_a_busy_stream() {
    let rig = Rig::pool(true, POOL, POOL);
    // The stream finishes its work only for a request that keeps asking.
    let (calls, checker) = (Arc::new(AtomicU64::new(0)), Arc::downgrade(&rig.checker));
    let counted = calls.clone();
    rig.checker.observe_calls(move || {
        if counted.fetch_add(1, Relaxed) == 200 {
            checker.upgrade().unwrap().finish_all_streams();
        }
    });
    remap_again_and_again(&rig, || calls.store(0, Relaxed));
    assert!(rig.checker.reserved_bytes() <= 13 * POOL, "{} pools", rig.checker.reserved_bytes() / POOL);
}

#[test]
fn a_stream_that_waits_for_the_host_does_not_hang_it() {
    let options = PoolOptions { longest_wait: Duration::from_millis(5), ..PoolOptions::new(POOL, POOL) };
    let rig = Rig::pool_on(2 * POOL, CHUNK, options);
    remap_again_and_again(&rig, || ());
    assert!(!rig.checker.is_all_awaited());
}
