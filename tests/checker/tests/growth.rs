//! A pool holds what its job needs.
#![cfg(not(loom))]

mod rig;

use rig::{CHUNK, Rig, direct, quiet, use_for_a_moment};
use rmm_checker::Checker;
use rmm_core::backend::StreamHandle;
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::{MemoryResource, Stream};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const LEGACY: Stream = Stream::LEGACY;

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
fn a_region_pool_grows_rather_than_wait_for_the_device() {
    let rig = Rig::pool(false, 0, 1000 * CHUNK);
    for nth in 0..8 {
        rig.dirty(10 * CHUNK, rig.stream());
        let first = rig.checker.used_bytes() / CHUNK;
        assert!(first >= 10 * (nth + 1), "request {nth} waited for all streams; holds {first} chunks");
    }
}

#[test]
fn a_growth_during_a_known_capture_frees_no_region() {
    let rig = Rig::pool(false, 0, 1000 * CHUNK);
    use_for_a_moment(&rig.resource, 100 * CHUNK);
    let stream = rig.stream();
    let handle = StreamHandle::Explicit(stream.handle());
    rig.checker.begin_capture(handle);
    rig.resource.device().announce_capture(Some(handle));
    rig.resource.allocate(150 * CHUNK, stream).unwrap();
    assert_eq!(rig.checker.used_bytes() / CHUNK, 250);
    rig.checker.destroy_graph(rig.checker.end_capture(handle), handle);
}

#[test]
fn a_trim_to_the_initial_size_gives_back_the_later_region() {
    let rig = Rig::pool(false, 8 * CHUNK, 1000 * CHUNK);
    rig.dirty(800 * CHUNK, LEGACY);
    rig.resource.trim(8 * CHUNK).unwrap();
    assert_eq!(rig.checker.used_bytes(), 8 * CHUNK);
}

#[test]
fn a_longer_region_replaces_an_idle_one_of_more_than_the_initial_size() {
    let rig = Rig::pool(false, 100 * CHUNK, 1000 * CHUNK);
    rig.resource.trim(0).unwrap();
    use_for_a_moment(&rig.resource, 150 * CHUNK);
    rig.resource.allocate(600 * CHUNK, LEGACY).unwrap();
    assert_eq!(rig.checker.used_bytes(), 600 * CHUNK);
}
