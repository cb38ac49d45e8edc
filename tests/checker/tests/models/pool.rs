//! Lanes, the depot and reclaiming, with both backings.

use std::sync::Arc;

use rmm_core::MemoryResource;
use rmm_core::placement::Extent;
use rmm_core::pool::Pool;
use rmm_core::snapshot::Snapshot;

use super::explore::{explore, race};
use crate::rig::{CHUNK, Rig};

const POOL: u64 = 8 * CHUNK;

/// Races two threads, each of which returns the block that it still holds.
fn model(
    initial: u64,
    body: impl Fn(&Rig<Pool>, usize, &dyn Fn()) -> Option<Extent> + Copy + Send + Sync + 'static,
    check: fn(Snapshot),
) {
    for remap in [false, true] {
        explore(3, move || {
            let rig = Arc::new(Rig::pool(remap, initial, POOL));
            let live = race(&rig, 2, body);
            rig.resource.validate(live.into_iter().flatten());
            let snapshot = rig.resource.snapshot().unwrap();
            assert_eq!(rig.checker.used_bytes(), snapshot.mapped_bytes);
            check(snapshot);
        });
    }
}

#[test]
fn a_lane_allocates_and_frees_against_a_drain() {
    model(
        POOL,
        |rig, thread, start| {
            let stream = rig.stream();
            if thread == 0 {
                rig.dirty(256, stream);
                start();
                rig.dirty(256, stream);
                return None;
            }
            start();
            // This fits whether or not the other block is live, but drains its lane if that has it.
            let most = rig.take(POOL - 256, stream).unwrap();
            rig.free(most, stream);
            None
        },
        |pool| assert_eq!(pool.live_bytes, 0),
    );
}

#[test]
fn a_drain_is_ordered_after_the_last_free_that_it_collects() {
    model(
        POOL,
        |rig, thread, start| {
            let stream = rig.stream();
            if thread == 0 {
                rig.dirty(256, stream);
                start();
                rig.take(256, stream).into_iter().for_each(|block| rig.free(block, stream));
                return None;
            }
            start();
            rig.take(POOL, stream).inspect_err(|error| assert!(error.is_out_of_memory())).ok()
        },
        |pool| assert!([0, POOL].contains(&pool.live_bytes)),
    );
}

#[test]
fn a_free_is_ordered_before_a_refill_on_another_stream() {
    model(
        POOL,
        |rig, thread, start| {
            let stream = rig.stream();
            if thread == 0 {
                let block = rig.take(POOL, stream).unwrap();
                start();
                rig.free(block, stream);
                rig.checker.finish_all_streams();
                return None;
            }
            start();
            rig.take(POOL / 2, stream).inspect_err(|error| assert!(error.is_out_of_memory())).ok()
        },
        |pool| assert!([0, POOL / 2].contains(&pool.live_bytes)),
    );
}

#[test]
fn threads_that_free_before_allocating_never_run_out() {
    model(
        POOL,
        |rig, _, start| {
            let (old, new) = (rig.stream(), rig.stream());
            let block = rig.take(POOL / 2, old).unwrap();
            start();
            rig.free(block, old);
            Some(rig.take(POOL / 2, new).unwrap())
        },
        |pool| assert!(pool.live_bytes == POOL && pool.counters.cross_stream_waits > 0),
    );
}

#[test]
fn exactly_one_thread_gets_the_last_memory() {
    model(
        POOL,
        |rig, _, start| {
            let stream = rig.stream();
            rig.dirty(256, stream);
            start();
            rig.take(POOL, stream).inspect_err(|error| assert!(error.is_out_of_memory())).ok()
        },
        |pool| assert_eq!(pool.live_bytes, POOL),
    );
}

#[test]
fn two_threads_grow_a_pool_to_exactly_its_maximum() {
    model(
        0,
        |rig, _, start| {
            let stream = rig.stream();
            start();
            Some(rig.take(POOL / 2, stream).unwrap())
        },
        |pool| assert_eq!((pool.live_bytes, pool.mapped_bytes), (POOL, POOL)),
    );
}

#[test]
fn a_trim_never_makes_an_allocation_fail() {
    model(
        POOL,
        |rig, thread, start| {
            let stream = rig.stream();
            if thread == 0 {
                rig.dirty(POOL, stream);
                start();
                assert!([0, POOL / 2, POOL].contains(&rig.resource.trim(0).unwrap().unwrap()));
                return None;
            }
            start();
            rig.dirty(POOL / 2, stream);
            Some(rig.take(POOL / 2, stream).unwrap())
        },
        |pool| assert_eq!(pool.live_bytes, POOL / 2),
    );
}
