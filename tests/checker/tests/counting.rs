//! One scenario for each recall of credit: the figures are exact while another thread holds some.
#![cfg(not(loom))]

use std::sync::Arc;

use parking_lot::Mutex;
use rmm_checker::Checker;
use rmm_checker::worker::Worker;
use rmm_core::adaptors::{Event, EventAdaptor, EventHandler, EventOptions, LimitingAdaptor, TrackingAdaptor};
use rmm_core::backend::MemoryKind;
use rmm_core::hooks::FailureHandler;
use rmm_core::resources::DirectResource;
use rmm_core::{MemoryResource, Result, Stream};

fn direct() -> Arc<DirectResource> {
    Arc::new(DirectResource::new(Checker::new(1 << 20, None).1, MemoryKind::Device))
}

fn cycle(resource: &dyn MemoryResource, size: u64) {
    let address = resource.allocate(size, Stream::LEGACY).unwrap();
    resource.deallocate(address, size, Stream::LEGACY).unwrap();
}

/// A thread that holds all credit after a peak of 100 bytes.
fn hoarder(resource: Arc<dyn MemoryResource>) -> Worker {
    let worker = Worker::default();
    worker.run(move || cycle(&*resource, 100));
    worker
}

fn tracker() -> (Arc<TrackingAdaptor>, Worker) {
    let tracker = Arc::new(TrackingAdaptor::new(direct()));
    (tracker.clone(), hoarder(tracker))
}

#[test]
fn credit_is_not_part_of_the_total() {
    let (tracker, _hoarder) = tracker();
    assert_eq!(tracker.total(), 0);
}

#[test]
fn credit_sets_no_peak() {
    let (tracker, _hoarder) = tracker();
    cycle(&*tracker, 60);
    assert_eq!(tracker.peak(), 100);
    cycle(&*tracker, 101);
    assert_eq!((tracker.peak(), tracker.total()), (101, 0));
}

#[test]
fn credit_does_not_count_against_a_limit() {
    let limiter = Arc::new(LimitingAdaptor::new(direct(), 100, 1).unwrap());
    let _hoarder = hoarder(limiter.clone());
    limiter.allocate(100, Stream::LEGACY).unwrap();
    assert!(limiter.allocate(1, Stream::LEGACY).unwrap_err().is_out_of_memory());
}

#[test]
fn a_free_beyond_a_share_of_credit_is_counted_once() {
    let (tracker, _hoarder) = tracker();
    let address = tracker.allocate(90, Stream::LEGACY).unwrap();
    tracker.deallocate(address, 90, Stream::LEGACY).unwrap();
    assert_eq!(tracker.total(), 0);
}

#[test]
fn an_allocation_beyond_a_share_of_credit_returns_what_was_left() {
    let (tracker, _hoarder) = tracker();
    // The first earns a share of 45 bytes, and the third needs more than is left but no recall.
    for size in [10, 30, 20] {
        tracker.allocate(size, Stream::LEGACY).unwrap();
    }
    assert_eq!(tracker.total(), 60);
}

#[test]
fn the_scoped_peak_starts_over_below_the_lifetime_peak() {
    let (tracker, hoarder) = tracker();
    tracker.reset_scope(-5);
    assert_eq!(tracker.scoped_peak(), -5);
    let shared = tracker.clone();
    let address = hoarder.run(move || shared.allocate(30, Stream::LEGACY).unwrap());
    assert_eq!((tracker.scoped_peak(), tracker.peak()), (25, 100));

    // Freeing an older block takes the counter below where it started.
    tracker.reset_scope(0);
    tracker.deallocate(address, 30, Stream::LEGACY).unwrap();
    cycle(&*tracker, 40);
    assert_eq!(tracker.scoped_peak(), 10);
}

#[derive(Default)]
struct Recorder(Mutex<Vec<(Event, u64)>>);

impl FailureHandler for Recorder {
    fn on_failure(&self, size: u64, _: u32) -> Result<bool> {
        panic!("{size} bytes were refused")
    }
}

impl EventHandler for Recorder {
    fn notify(&self, event: Event, bytes: u64) -> Result<()> {
        self.0.lock().push((event, bytes));
        Ok(())
    }
}

#[test]
fn thresholds_see_a_thread_that_had_credit() {
    let (tracker, hoarder) = tracker();
    let recorder = Arc::new(Recorder::default());
    let options = EventOptions { rise_thresholds: vec![10], fall_thresholds: vec![10], ..Default::default() };
    let adaptor = EventAdaptor::new(tracker.clone(), Some(tracker), recorder.clone(), options);
    hoarder.run(move || [10, 9, 20].into_iter().for_each(|size| cycle(&adaptor, size)));
    assert_eq!(
        *recorder.0.lock(),
        [(Event::Rise, 10), (Event::Fall, 0), (Event::Rise, 20), (Event::Fall, 0)]
    );
}
