//! A chain's observers and failure handlers.
#![cfg(not(loom))]

mod rig;

use std::sync::{Arc, mpsc};
use std::thread;

use parking_lot::Mutex;
use rig::{CHUNK, Rig};
use rmm_core::adaptors::TrackingAdaptor;
use rmm_core::hooks::{News, Observer, Owner};
use rmm_core::{MemoryResource, Result, Stream};

#[test]
fn a_handler_is_asked_only_once_those_before_it_have_declined() {
    let tracker = TrackingAdaptor::new(Rig::pool(true, CHUNK, CHUNK).resource);
    let asked = Arc::new(Mutex::new(Vec::new()));
    for (owner, name, patience) in [(Owner::SpillStore, "store", 2), (Owner::User, "user", 1)] {
        let asked = asked.clone();
        let handler = move |_, retries| {
            asked.lock().push((name, retries));
            Ok(retries < patience)
        };
        tracker.handlers.add(owner, Arc::new(handler));
    }
    assert!(tracker.allocate(2 * CHUNK, Stream::LEGACY).unwrap_err().is_out_of_memory());
    let (user, store) = (|retries| ("user", retries), |retries| ("store", retries));
    assert_eq!(*asked.lock(), [user(0), user(1), store(0), user(2), store(1), user(3), store(2)]);
}

#[derive(Default)]
struct Remaps(Mutex<Vec<u64>>);

impl Observer for Remaps {
    fn observe(&self, news: News) -> Result<()> {
        let News::Remapped(remap) = news else { panic!("nobody watches the ledger") };
        self.0.lock().push(remap.requested);
        Ok(())
    }
}

#[test]
fn an_observer_hears_of_a_remap_below_its_tracker() {
    let rig = Rig::pool(true, 8 * CHUNK, 8 * CHUNK);
    let (tracker, remaps) = (TrackingAdaptor::new(rig.resource.clone()), Arc::new(Remaps::default()));
    tracker.observers.add(Owner::Profiler, remaps.clone());
    let stream = rig.stream();
    rig.make_holes(stream);
    tracker.allocate(3 * CHUNK, stream).unwrap();
    tracker.allocate(CHUNK, stream).unwrap();
    assert_eq!(*remaps.0.lock(), [3 * CHUNK]);
}

/// A thread's first free to an independent pool asks for these.
#[test]
fn the_address_ranges_can_be_read_while_the_pool_grows() {
    let rig = Rig::pool(true, CHUNK, 64 * CHUNK);
    let (block, pool) = (rig.take(CHUNK, Stream::LEGACY).unwrap(), rig.resource.clone());
    let (sender, answers) = mpsc::channel();
    rig.checker.observe_calls(move || {
        let ranges = thread::scope(|scope| scope.spawn(|| pool.address_ranges()).join().unwrap());
        let _ = sender.send(ranges.iter().any(|range| range.overlap(block) == Some(block)));
    });
    rig.resource.allocate(32 * CHUNK, Stream::LEGACY).unwrap();
    let answers: Vec<bool> = answers.try_iter().collect();
    assert!(answers.len() >= 32 && !answers.contains(&false));
}
