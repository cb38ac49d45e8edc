//! Remaps and upkeep, which change the pool's addresses while other threads use the depot.

use std::sync::Arc;

use rmm_core::MemoryResource;
use rmm_core::placement::Extent;
use rmm_core::pool::Pool;

use super::explore::{explore, race};
use crate::rig::{CHUNK, Rig};

/// Races two threads in a pool with three free chunks, no two of them adjacent. Each returns the block that it holds.
fn among_holes(
    body: impl Fn(&Rig<Pool>, usize, &dyn Fn()) -> Option<Extent> + Copy + Send + Sync + 'static,
    check: fn(&Rig<Pool>),
) {
    explore(2, move || {
        let rig = Arc::new(Rig::pool(true, 6 * CHUNK, 6 * CHUNK));
        let live = rig.make_holes(rig.stream());
        let taken = race(&rig, 2, body);
        rig.resource.validate(live.into_iter().chain(taken.into_iter().flatten()));
        check(&rig);
    });
}

#[test]
fn memory_that_a_remap_has_claimed_but_does_not_need_is_not_refused() {
    among_holes(
        |rig, thread, start| {
            let stream = rig.stream();
            start();
            match rig.take([2 * CHUNK + CHUNK / 2, CHUNK / 2][thread], stream) {
                // The small block came first, and the rest of its chunk lies between live ones.
                Err(error) if thread == 0 && error.to_string().contains("fragmented") => None,
                outcome => Some(outcome.unwrap()),
            }
        },
        |rig| assert!(rig.counters().remaps <= 1),
    );
}

#[test]
fn a_remap_is_ordered_after_a_free_that_races_with_it() {
    among_holes(
        |rig, thread, start| {
            let stream = rig.stream();
            if thread == 0 {
                let block = rig.take(CHUNK, stream).unwrap();
                start();
                rig.free(block, stream);
                return None;
            }
            start();
            rig.take(3 * CHUNK, stream).inspect_err(|error| assert!(error.is_out_of_memory())).ok()
        },
        |rig| assert!(rig.counters().remaps <= 1),
    );
}

#[test]
fn upkeep_unmaps_nothing_that_is_in_use() {
    among_holes(
        |rig, thread, start| {
            let stream = rig.stream();
            start();
            if thread == 0 {
                rig.resource.do_some_upkeep().unwrap();
                rig.checker.finish_all_streams();
                rig.resource.do_some_upkeep().unwrap();
                return None;
            }
            Some(rig.take(3 * CHUNK, stream).unwrap())
        },
        |rig| assert_eq!(rig.counters().remaps, 1),
    );
}

#[test]
fn spare_memory_is_served_while_upkeep_maps_it() {
    explore(1, || {
        let rig = Arc::new(Rig::mostly_spare(33 * CHUNK));
        let taken = race(&rig, 2, |rig, thread, start| {
            let stream = rig.stream();
            start();
            match thread {
                0 => rig.resource.do_some_upkeep().map(|_| None).unwrap(),
                _ => Some(rig.take(33 * CHUNK, stream).unwrap()),
            }
        });
        rig.resource.validate(taken.into_iter().flatten());
        assert_eq!(rig.checker.used_bytes(), 33 * CHUNK);
    });
}

#[test]
fn a_close_during_upkeep_releases_everything() {
    explore(1, || {
        let rig = Arc::new(Rig::mostly_spare(33 * CHUNK));
        race(&rig, 2, |rig, thread, start| {
            start();
            if thread == 0 { rig.resource.do_some_upkeep().map(drop) } else { rig.resource.close() }.unwrap();
        });
        assert_eq!(rig.checker.held_objects(), 0);
    });
}
