//! Drivers before CUDA 12.5, which have no event that covers the whole device.
#![cfg(not(loom))]

mod rig;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rig::{CHUNK, Rig};
use rmm_checker::Failure;
use rmm_core::backend::{StreamHandle, Streams};
use rmm_core::placement::Extent;
use rmm_core::pool::Pool;
use rmm_core::{MemoryResource, Stream};

const POOL: u64 = 64 * CHUNK;

fn pool(initial: u64) -> Rig<Pool> {
    let rig = Rig::pool(true, initial, POOL);
    rig.checker.become_old_driver();
    rig
}

fn foreign(rig: &Rig<Pool>) -> Stream {
    rig.resource.device().identify(rig.checker.create_stream(true).unwrap()).unwrap()
}

fn unvouched(stream: Stream) -> Stream {
    Stream::remembered(stream.id, stream.handle())
}

#[test]
fn open_closed_and_other_threads_streams_need_no_synchronizing() {
    let rig = pool(POOL);
    let (open, closed) = (rig.stream(), rig.stream());
    let late = rig.take(8 * CHUNK, closed).unwrap();
    rig.dirty(256, open);
    rig.dirty(256, closed);
    rig.resource.device().close_stream(closed.id).unwrap();
    rig.free(late, closed);
    std::thread::scope(|scope| scope.spawn(|| rig.dirty(256, Stream::per_thread(0))).join().unwrap());

    rig.take(POOL, rig.stream()).unwrap();
    assert_eq!((rig.checker.device_waits(), rig.checker.is_all_awaited()), (0, false));
}

#[test]
fn a_foreign_streams_memory_is_waited_for_only_by_whoever_needs_it() {
    for size in [256, POOL / 2] {
        let rig = pool(POOL);
        let stream = foreign(&rig);
        rig.free(rig.take(size, stream).unwrap(), unvouched(stream));
        rig.dirty(CHUNK, rig.stream());
        assert_eq!(rig.checker.device_waits(), 0);

        rig.take(POOL, rig.stream()).unwrap();
        assert_eq!(rig.checker.device_waits(), 1);
    }
}

/// Writes the whole pool on a stream that is closed during the call, and runs `before_return` still inside it.
fn write_across_a_close(rig: &Rig<Pool>, before_return: impl FnOnce(Extent, Stream)) -> (Extent, Stream) {
    let (device, stream) = (rig.resource.device(), rig.stream());
    let block = rig.take(POOL, stream).unwrap();
    let write_late = |handle| {
        device.close_stream(stream.id).unwrap();
        rig.checker.touch(block.start, block.len(), handle);
        before_return(block, stream);
    };
    device.try_on(stream, write_late).unwrap();
    (block, stream)
}

#[test]
fn a_call_that_races_a_close_is_covered() {
    let rig = pool(POOL);
    let (block, stream) = write_across_a_close(&rig, |_, _| ());
    rig.free(block, stream);
    rig.take(POOL, rig.stream()).unwrap();
    assert_eq!(rig.checker.device_waits(), 0);
}

#[test]
fn a_fence_over_all_our_streams_covers_such_a_call_too() {
    let rig = pool(POOL);
    let (block, _) = write_across_a_close(&rig, |_, _| ());
    let (out_of_reach, next) = (std::thread::spawn(|| Stream::per_thread(0)).join().unwrap(), rig.stream());
    rig.resource.device().fence(out_of_reach).unwrap().hold(next).unwrap();
    rig.checker.touch(block.start, block.len(), StreamHandle::Explicit(next.handle()));
}

#[test]
fn a_free_inside_a_call_that_races_a_close_is_covered() {
    let rig = pool(POOL);
    let (block, _) = write_across_a_close(&rig, |block, stream| rig.free(block, stream));
    assert_eq!(rig.take(POOL, rig.stream()).unwrap(), block);
}

#[test]
fn memory_is_not_taken_from_whoever_waits_for_it() {
    let rig = Arc::new(pool(POOL));
    let (stream, taker) = (foreign(&rig), rig.stream());
    rig.free(rig.take(256, stream).unwrap(), unvouched(stream));

    // The wait is the only driver call with the whole pool live.
    let (weak, was_kept) = (Arc::downgrade(&rig), Arc::new(AtomicBool::new(false)));
    let (answer, main) = (was_kept.clone(), std::thread::current().id());
    rig.checker.observe_calls(move || {
        if let Some(rig) = weak.upgrade().filter(|_| std::thread::current().id() == main) {
            let (done, live) = mpsc::channel();
            std::thread::spawn(move || done.send(rig.resource.snapshot().unwrap().live_bytes).is_ok());
            answer.store(live.recv_timeout(Duration::from_secs(2)) == Ok(POOL), SeqCst);
        }
    });
    rig.resource.allocate(POOL, taker).unwrap();
    assert_eq!((rig.checker.device_waits(), was_kept.load(SeqCst)), (1, true));
}

/// Leaves every second chunk free, and in use by a stream that cannot be fenced.
fn pool_with_unfenced_holes() -> Rig<Pool> {
    let rig = pool(POOL);
    let stream = foreign(&rig);
    rig.make_holes_freed_on(stream, unvouched(stream));
    rig
}

#[test]
fn a_remap_waits_once_for_chunks_that_cannot_be_fenced() {
    let rig = pool_with_unfenced_holes();
    let taker = rig.stream();
    rig.take(8 * CHUNK + 256, taker).unwrap();
    assert_eq!((rig.counters().remaps, rig.checker.device_waits()), (1, 1));
    while rig.take(CHUNK / 4, rig.stream()).is_ok() {}
    assert_eq!(rig.checker.device_waits(), 1);
}

#[test]
fn a_failure_on_the_way_leaves_the_memory_ordered() {
    for skip in 0.. {
        let rig = pool_with_unfenced_holes();
        let taker = rig.stream();
        rig.checker.fail_after(skip, Failure::Driver);
        let block = rig.take(8 * CHUNK + 256, taker);
        if rig.checker.cancel_failure() {
            break;
        }
        block.into_iter().for_each(|block| rig.free(block, taker));
        while rig.take(CHUNK / 4, taker).is_ok() {}
        assert_eq!(rig.resource.snapshot().unwrap().live_bytes, POOL, "after {skip} calls");
    }
}

#[test]
fn a_batch_without_a_fence_does_not_hide_its_streams_later_ones() {
    let rig = pool(POOL);
    let stream = foreign(&rig);
    let [small, kept, large] = [24, 8, 32].map(|chunks| rig.take(chunks * CHUNK, stream).unwrap());
    rig.free(small, unvouched(stream));
    rig.free(large, stream);
    rig.checker.finish_all_streams();
    assert_eq!(rig.take(large.len(), rig.stream()).unwrap(), large);
    assert_eq!((rig.counters().cross_stream_waits, rig.checker.device_waits()), (0, 0));
    rig.free(kept, stream);
}

#[test]
fn a_pool_does_not_grow_around_memory_that_cannot_be_fenced() {
    let rig = pool(0);
    let stream = rig.stream();
    for _ in 0..20 {
        rig.free(rig.take(8 * CHUNK, stream).unwrap(), Stream::UNKNOWN);
    }
    assert_eq!(rig.resource.snapshot().unwrap().mapped_bytes, 8 * CHUNK);
}

#[test]
fn no_lock_of_the_pool_is_held_while_the_device_is_synchronized() {
    let rig = pool(POOL);
    let stream = foreign(&rig);
    rig.free(rig.take(256, stream).unwrap(), unvouched(stream));
    let taker = rig.stream();

    // After each driver call that comes before the wait, the next may be the wait. The last answer is thus for that.
    let (pool, checker) = (Arc::downgrade(&rig.resource), Arc::downgrade(&rig.checker));
    let were_locks_free = Arc::new(AtomicBool::new(false));
    let answer = were_locks_free.clone();
    rig.checker.observe_calls(move || {
        let Some(pool) =
            pool.upgrade().filter(|_| checker.upgrade().is_some_and(|it| it.device_waits() == 0))
        else {
            return;
        };
        let (done, outcome) = mpsc::channel();
        std::thread::spawn(move || done.send((pool.address_ranges(), pool.snapshot())).is_ok());
        answer.store(outcome.recv_timeout(Duration::from_secs(2)).is_ok(), SeqCst);
    });
    rig.take(POOL, taker).unwrap();
    assert_eq!((rig.checker.device_waits(), were_locks_free.load(SeqCst)), (1, true));
}

#[test]
fn the_drivers_pool_takes_back_a_closed_streams_block_without_synchronizing() {
    let rig = Rig::driver_pool();
    rig.checker.become_old_driver();
    let (closed, waits) = (rig.stream(), rig.checker.device_waits());
    let block = rig.take(CHUNK, closed).unwrap();
    rig.resource.device().close_stream(closed.id).unwrap();
    rig.free(block, closed);
    rig.take(CHUNK, rig.stream()).unwrap();
    assert_eq!(rig.checker.device_waits(), waits);
}
