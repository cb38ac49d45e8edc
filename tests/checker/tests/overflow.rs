//! Overflow to host memory: when it happens, where a block lies, and that all of it comes back.
#![cfg(not(loom))]

mod rig;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rig::{CHUNK, Clock, direct, quiet};
use rmm_checker::Checker;
use rmm_checker::workload::{World, steps};
use rmm_core::adaptors::{LimitingAdaptor, TrackingAdaptor};
use rmm_core::backend::StreamHandle;
use rmm_core::hooks::{Owner, as_last_resort};
use rmm_core::host_account::{HostAccount, HostBudget};
use rmm_core::overflow::{OverflowAdaptor, OverflowOptions};
use rmm_core::pinned::{PinnedOptions, PinnedPool};
use rmm_core::pool::{DECAY, DRIVER_HEADROOM, Pool, PoolOptions};
use rmm_core::{Device, MemoryResource, Resource, Result, Stream, chain};

const POOL: u64 = 64 * CHUNK;
/// The checker counts pinned memory as the device's.
const CARD: u64 = 1 << 40;
/// The largest block of the annex.
const SMALL: u64 = POOL / 32 / 32;

struct Budget {
    share: u64,
    headroom: Arc<AtomicU64>,
}

impl HostBudget for Budget {
    fn share(&self) -> u64 {
        self.share
    }

    fn headroom(&self) -> u64 {
        self.headroom.load(Relaxed)
    }
}

struct Rig {
    checker: Arc<Checker>,
    device: Arc<Device>,
    account: Arc<HostAccount>,
    headroom: Arc<AtomicU64>,
    pool: Arc<Pool>,
    overflow: Arc<OverflowAdaptor>,
}

/// The test calls for decay itself.
fn options(ceiling: Option<u64>) -> OverflowOptions {
    OverflowOptions { keeper_thread: false, ..OverflowOptions::new(ceiling) }
}

impl Rig {
    fn new(share: u64, ceiling: Option<u64>) -> Self {
        Self::over(quiet(POOL, POOL), CARD, share, ceiling)
    }

    fn over(pool: PoolOptions, capacity: u64, share: u64, ceiling: Option<u64>) -> Self {
        let (checker, device) = Checker::new(capacity, Some(CHUNK));
        let headroom = Arc::new(AtomicU64::new(u64::MAX));
        let account = Arc::new(HostAccount::new(Box::new(Budget { share, headroom: headroom.clone() })));
        let pool = Pool::new(direct(&device), pool).unwrap();
        let overflow =
            Arc::new(OverflowAdaptor::new(pool.clone(), account.clone(), options(ceiling)).unwrap());
        Self { checker, device, account, headroom, pool, overflow }
    }

    fn take(&self, size: u64, stream: Stream) -> Result<u64> {
        let address = as_last_resort(|| self.overflow.allocate(size, stream))?;
        self.device.try_on(stream, |handle| self.checker.touch(address, size, handle)).unwrap();
        Ok(address)
    }

    fn free(&self, address: u64, size: u64) {
        self.overflow.deallocate(address, size, Stream::LEGACY).unwrap();
    }

    fn refusal(&self, size: u64) -> String {
        let error = self.take(size, Stream::LEGACY).unwrap_err();
        assert!(error.is_out_of_memory(), "{error}");
        error.to_string()
    }

    fn on_device(&self) -> u64 {
        self.pool.snapshot().unwrap().live_bytes
    }
}

#[test]
fn only_the_last_resort_overflows_and_it_asks_no_handler() {
    let rig = Rig::new(POOL, None);
    let (tracker, calls) = (TrackingAdaptor::new(rig.overflow.clone()), Arc::new(AtomicU32::new(0)));
    let counted = calls.clone();
    tracker.handlers.add(Owner::User, Arc::new(move |_, _| Ok(counted.fetch_add(1, Relaxed) == u32::MAX)));
    tracker.allocate(POOL, Stream::LEGACY).unwrap();
    assert!(!tracker.allocate(CHUNK, Stream::LEGACY).unwrap_err().to_string().contains("overflow"));
    as_last_resort(|| tracker.allocate(CHUNK, Stream::LEGACY)).unwrap();
    assert!(as_last_resort(|| tracker.allocate(POOL, Stream::LEGACY)).is_err());
    assert_eq!((calls.load(Relaxed), rig.overflow.count(), tracker.total()), (1, 1, POOL + CHUNK));
    let later = tracker.allocate(CHUNK, Stream::LEGACY).unwrap_err().to_string();
    assert!(later.contains("overflow has 16384 bytes"), "{later}");
}

#[test]
fn small_blocks_stay_on_the_device_as_far_as_the_annex_and_the_card_have_room() {
    for (capacity, on_device) in [(CARD, 32), (POOL + DRIVER_HEADROOM, 0)] {
        let rig = Rig::over(quiet(POOL, POOL), capacity, POOL, None);
        rig.take(POOL, Stream::LEGACY).unwrap();
        let blocks: Vec<u64> = (0..40).map(|_| rig.take(SMALL, Stream::LEGACY).unwrap()).collect();
        assert_eq!((rig.overflow.count(), rig.overflow.live.now()), (40, (40 - on_device) * SMALL));
        blocks.into_iter().for_each(|address| rig.free(address, SMALL));
        rig.take(SMALL + 1, Stream::LEGACY).unwrap();
        assert_eq!(rig.overflow.live.now(), SMALL + 1);
    }
}

#[test]
fn a_freed_block_is_reused_at_once_and_by_another_stream_only_behind_its_work() {
    let rig = Rig::new(2 * POOL, None);
    let other = rig.device.create_stream(true).unwrap();
    let first = rig.take(2 * POOL, Stream::LEGACY).unwrap();
    for stream in [Stream::LEGACY, other] {
        rig.free(first, 2 * POOL);
        assert_eq!(rig.take(2 * POOL, stream).unwrap(), first);
    }
    assert_eq!(rig.checker.device_waits(), 0);
}

#[test]
fn idle_regions_that_are_too_short_make_way_within_the_limit() {
    let rig = Rig::new(0, Some(3 * POOL));
    rig.free(rig.take(2 * POOL, Stream::LEGACY).unwrap(), 2 * POOL);
    rig.take(3 * POOL, Stream::LEGACY).unwrap();
    assert_eq!(rig.overflow.held(), 3 * POOL);
}

#[test]
fn a_short_block_keeps_no_long_region_and_either_kind_makes_way_for_the_other() {
    const MIB: u64 = 1 << 20;
    let rig = Rig::new(0, Some(100 * MIB));
    rig.take(POOL, Stream::LEGACY).unwrap();
    rig.free(rig.take(100 * MIB, Stream::LEGACY).unwrap(), 100 * MIB);
    let short = rig.take(MIB, Stream::LEGACY).unwrap();
    rig.free(rig.take(95 * MIB, Stream::LEGACY).unwrap(), 95 * MIB);
    rig.free(short, MIB);
    rig.take(100 * MIB, Stream::LEGACY).unwrap();
    assert_eq!(rig.overflow.held(), 100 * MIB);
}

#[test]
fn at_the_limit_a_block_takes_a_hole_among_the_other_kind() {
    const MIB: u64 = 1 << 20;
    let rig = Rig::new(0, Some(64 * MIB));
    rig.take(POOL, Stream::LEGACY).unwrap();
    rig.free(rig.take(64 * MIB, Stream::LEGACY).unwrap(), 64 * MIB);
    let blocks = [5 * MIB, MIB].map(|size| (rig.take(size, Stream::LEGACY).unwrap(), size));
    blocks.into_iter().for_each(|(address, size)| rig.free(address, size));
    rig.overflow.host.iter().for_each(|pool| pool.validate([]));
}

#[test]
fn a_region_that_is_being_pinned_counts_toward_the_limit() {
    const MIB: u64 = 1 << 20;
    let rig = Rig::new(0, Some(64 * MIB));
    let (overflow, outcome) = (Arc::downgrade(&rig.overflow), Arc::new(AtomicU64::new(0)));
    let seen = outcome.clone();
    rig.checker.observe_calls(move || {
        seen.fetch_max(overflow.upgrade().filter(|it| it.count() == 0).map_or(0, |it| it.held()), Relaxed);
    });
    rig.take(64 * MIB, Stream::LEGACY).unwrap();
    assert_eq!(outcome.load(Relaxed), 64 * MIB);
}

#[test]
fn a_limiter_below_keeps_its_limit() {
    let rig = Rig::new(POOL, None);
    let limiter = Arc::new(LimitingAdaptor::new(rig.pool.clone(), 4 * CHUNK, 256).unwrap());
    let overflow = OverflowAdaptor::new(limiter, rig.account.clone(), options(None)).unwrap();
    as_last_resort(|| overflow.allocate(8 * CHUNK, Stream::LEGACY)).unwrap();
    assert_eq!((rig.on_device(), overflow.live.now()), (0, 8 * CHUNK));
}

#[test]
fn a_refusal_is_the_pools_own_with_the_cause_and_takes_nothing() {
    for (ceiling, headroom, cause) in [
        (None, u64::MAX, "budget of pinned memory is 1048576 bytes (1.0 MiB), with 524288 bytes"),
        (Some(POOL / 2 + CHUNK), u64::MAX, "its limit is 540672 bytes"),
        (Some(100 * POOL), POOL / 2, "the host has only 524288 bytes"),
    ] {
        let rig = Rig::new(POOL, ceiling);
        let filler = rig.take(POOL, Stream::LEGACY).unwrap();
        rig.take(POOL / 2, Stream::LEGACY).unwrap();
        rig.free(filler, POOL);
        rig.headroom.store(headroom, Relaxed);
        let held = rig.overflow.held();
        assert_eq!(rig.overflow.limit(), ceiling.unwrap_or(POOL).min(headroom.saturating_add(held)));
        for size in [2 * POOL, 1 << 40, u64::MAX] {
            let message = rig.refusal(size);
            assert!(
                message.starts_with("requested ") && message.contains("overflow has 524288 bytes"),
                "{message}"
            );
            assert!(size > 2 * POOL || message.contains(cause), "{message}");
            assert_eq!((rig.on_device(), rig.overflow.held()), (0, held));
        }
    }
}

#[test]
fn it_shares_the_budget_with_pinned_pools_whose_idle_memory_makes_way() {
    const MIB: u64 = 1 << 20;
    let rig = Rig::new(64 * MIB, None);
    let options = PinnedOptions { keeper_thread: false, ..PinnedOptions::new(None, true) };
    let pinned = PinnedPool::new(rig.device.clone(), rig.account.clone(), options).unwrap();
    rig.take(POOL, Stream::LEGACY).unwrap();
    let buffer = pinned.try_allocate(60 * MIB).unwrap().unwrap();
    assert!(rig.refusal(8 * MIB).contains("budget"));
    assert_eq!(rig.overflow.limit(), 4 * MIB);
    pinned.free_now(buffer, 60 * MIB).unwrap();
    rig.take(8 * MIB, Stream::LEGACY).unwrap();
    assert_eq!(rig.overflow.limit(), 64 * MIB);
    pinned.tend(std::time::Instant::now());
    rig::wait_until(|| rig.account.held.now() <= 56 * MIB);
    assert_eq!(pinned.try_allocate(60 * MIB).unwrap(), None);
}

#[test]
fn idle_memory_goes_back_even_from_a_threads_own_stream() {
    let rig = Rig::new(4 * POOL, None);
    let (own, sizes) = (Stream::per_thread(2), [POOL, 2 * POOL, 4 * SMALL, 4 * SMALL]);
    let blocks = sizes.map(|size| rig.take(size, own).unwrap());
    assert_eq!(rig.overflow.count(), 3);
    blocks
        .into_iter()
        .zip(sizes)
        .for_each(|(address, size)| rig.overflow.deallocate(address, size, own).unwrap());
    rig.checker.finish_all_streams();
    assert!(rig.overflow.held() > 2 * POOL);
    Clock::for_delay(DECAY).pass(&rig.overflow.host[0], DECAY * 2, || ());
    rig.take(POOL, own).unwrap();
    rig.take(4 * POOL, own).expect("the budget is whole again");
    assert_eq!(rig.overflow.held(), 4 * POOL);
}

#[test]
fn a_shortage_on_either_side_leaves_the_other_sides_idle_memory() {
    let rig = Rig::over(quiet(0, 8 * POOL), 4 * POOL, POOL, None);
    let filler = rig.take(3 * POOL, Stream::LEGACY).unwrap();
    let region = rig.overflow.host[0].allocate(POOL, Stream::LEGACY).unwrap();
    rig.overflow.host[0].deallocate(region, POOL, Stream::LEGACY).unwrap();
    rig.checker.finish_all_streams();
    assert!(rig.overflow.allocate(CHUNK, Stream::LEGACY).is_err());
    assert_eq!(rig.overflow.held(), POOL);
    rig.free(filler, 3 * POOL);
    rig.refusal(9 * POOL);
    assert_eq!(rig.pool.snapshot().unwrap().mapped_bytes, 3 * POOL);
}

#[test]
fn blocks_outlive_a_closed_chain() {
    let rig = Rig::new(4 * POOL, None);
    let blocks = [2 * POOL, POOL].map(|size| (rig.take(size, Stream::LEGACY).unwrap(), size));
    chain::layers(&(rig.overflow.clone() as Resource)).for_each(|layer| layer.close().unwrap());
    assert!(rig.take(2 * POOL, Stream::LEGACY).is_err());
    for (address, size) in blocks {
        rig.checker.touch(address, size, StreamHandle::Legacy);
        rig.free(address, size);
    }
    assert_eq!(rig.checker.held_objects(), 0);
}

/// Makes every request a last resort.
struct Desperate(Resource);

impl MemoryResource for Desperate {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        as_last_resort(|| self.0.allocate(size, stream))
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        self.0.deallocate(address, size, stream)
    }

    fn upstream(&self) -> Option<&Resource> {
        Some(&self.0)
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        failure_persistence: None,
        cases: std::env::var("PROPTEST_CASES").map_or(30, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_request_is_served_in_stream_order(
        is_old: bool,
        lends: bool,
        initial in prop_oneof![Just(0), Just(POOL)],
        steps in any::<bool>().prop_flat_map(|with_failures| steps(POOL, with_failures)),
    ) {
        let pool = PoolOptions { lends, first_chunks: 8, longest_wait: Duration::ZERO, ..quiet(initial, POOL) };
        let rig = Rig::over(pool, CARD, u64::MAX, None);
        is_old.then(|| rig.checker.become_old_driver());
        let tracker = Arc::new(TrackingAdaptor::new(rig.overflow.clone()));
        let mut world = World::new(rig.checker.clone(), Arc::new(Desperate(tracker.clone())));
        for step in &steps {
            prop_assert!(world.run(step).is_none() || world.disturbed);
            prop_assert!(rig.on_device() <= POOL);
            prop_assert!(rig.on_device() + POOL / 32 + rig.overflow.live.now() >= world.live_bytes());
        }
        prop_assert_eq!(tracker.total(), world.live_bytes());
        world.free_everything();
        prop_assert_eq!((rig.on_device(), rig.overflow.live.now()), (0, 0));
        rig.overflow.host.iter().for_each(|pool| pool.validate([]));
        rig.pool.validate([]);
        chain::layers(&(rig.overflow.clone() as Resource)).for_each(|layer| layer.close().unwrap());
        prop_assert_eq!(rig.checker.held_objects(), 0);
    }
}
