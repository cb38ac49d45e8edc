//! Closing a resource that is in use. The checker panics if anything is released twice or too early.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rmm_core::adaptors::{Event, EventAdaptor, EventHandler, EventOptions, TrackingAdaptor};
use rmm_core::hooks::FailureHandler;
use rmm_core::{Error, MemoryResource, Result};

use super::explore::{explore, race};
use crate::rig::{CHUNK, Rig};

/// One thread closes, one frees an older block, and one allocates and frees.
fn close_in_use<R: MemoryResource>(rig: &Arc<Rig<R>>) {
    race(rig, 3, |rig, thread, start| {
        let stream = rig.stream();
        let older = (thread == 1).then(|| rig.take(256, stream).unwrap());
        start();
        match older {
            Some(block) => rig.free(block, stream),
            None if thread == 0 => {
                // Loom cannot see the driver pool's own counter, so this call is what moves the close.
                assert!(rig.checker.held_objects() > 0);
                rig.resource.close().unwrap();
            }
            None => match rig.take(2 * CHUNK, stream) {
                Ok(block) => rig.free(block, stream),
                Err(error) => assert!(matches!(error, Error::Closed(_)), "{error}"),
            },
        }
    });
    assert_eq!((rig.checker.held_objects(), rig.checker.used_bytes()), (0, 0));
    assert!(rig.checker.is_all_awaited());
}

#[test]
fn a_pool_is_released_exactly_once() {
    for remap in [false, true] {
        explore(2, move || {
            let rig = Arc::new(Rig::pool(remap, CHUNK, 4 * CHUNK));
            close_in_use(&rig);
            rig.resource.validate([]);
        });
    }
}

#[test]
fn a_driver_pool_is_destroyed_exactly_once() {
    explore(3, || close_in_use(&Arc::new(Rig::driver_pool())));
}

#[derive(Default)]
struct Crossings(AtomicU64);

impl FailureHandler for Crossings {
    fn on_failure(&self, size: u64, _: u32) -> Result<bool> {
        panic!("{size} bytes were refused")
    }
}

impl EventHandler for Crossings {
    fn notify(&self, event: Event, total: u64) -> Result<()> {
        assert_eq!(
            (event, total),
            [(Event::Rise, 256), (Event::Fall, 0)][self.0.fetch_add(1, Relaxed) as usize]
        );
        Ok(())
    }
}

#[test]
fn an_event_adaptor_lets_go_exactly_once() {
    explore(3, || {
        let Rig { checker, resource: pool } = Rig::pool(true, 8 * CHUNK, 8 * CHUNK);
        let tracker = Arc::new(TrackingAdaptor::new(pool.clone()));
        let watch = || {
            let handler = Arc::new(Crossings::default());
            let options =
                EventOptions { rise_thresholds: vec![1], fall_thresholds: vec![1], ..Default::default() };
            let adaptor = EventAdaptor::new(tracker.clone(), Some(tracker.clone()), handler.clone(), options);
            (handler, Arc::new(Rig { checker: checker.clone(), resource: Arc::new(adaptor) }))
        };
        let (handler, old) = watch();
        race(&old, 3, |rig, thread, start| {
            let stream = rig.stream();
            start();
            if thread == 0 {
                return rig.dirty(256, stream);
            }
            // Loom cannot see the handler's lock, so this call is what moves the close.
            assert!(rig.checker.held_objects() > 0);
            rig.resource.close().unwrap();
        });
        assert_eq!((Arc::strong_count(&handler), tracker.total(), tracker.peak()), (1, 0, 256));

        let (handler, new) = watch();
        new.dirty(256, new.stream());
        assert_eq!(handler.0.load(Relaxed), 2);
        pool.validate([]);
    });
}
