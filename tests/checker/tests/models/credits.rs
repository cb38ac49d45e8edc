//! Whatever the ledger answers must be what a plain counter answers in some order of the same calls.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::AcqRel;

use loom::sync::atomic::AtomicU64;
use rmm_checker::Checker;
use rmm_core::adaptors::{Event, EventAdaptor, EventHandler, EventOptions, LimitingAdaptor, TrackingAdaptor};
use rmm_core::hooks::FailureHandler;
use rmm_core::{Device, MemoryResource, Result, Stream};

use self::Call::{Allocate, Free, Peak, Reset, ScopedPeak, Total};
use super::explore::{explore, race};

const LIMIT: u64 = 10;

#[derive(Clone, Copy, Debug)]
enum Call {
    Allocate(u64),
    Free(u64),
    Total,
    Peak,
    ScopedPeak,
    Reset(i64),
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Tracked,
    Limited,
    /// Every total is a threshold, so each allocation and free reports the total after it.
    Watched,
}

/// The specification.
#[derive(Clone, Copy, Default)]
struct Counter {
    total: u64,
    peak: u64,
    scoped: i64,
    scoped_peak: i64,
}

impl Counter {
    fn answer(&mut self, mode: Mode, call: Call) -> Option<i64> {
        let change = match call {
            Allocate(size) if mode == Mode::Limited && self.total + size > LIMIT => return Some(-1),
            Allocate(size) => size as i64,
            Free(size) => -(size as i64),
            Total => return Some(self.total as i64),
            Peak => return Some(self.peak as i64),
            ScopedPeak => return Some(self.scoped_peak),
            Reset(value) => {
                (self.scoped, self.scoped_peak) = (value, value);
                return None;
            }
        };
        (self.total, self.scoped) = (self.total.wrapping_add_signed(change), self.scoped + change);
        (self.peak, self.scoped_peak) = (self.peak.max(self.total), self.scoped_peak.max(self.scoped));
        (mode == Mode::Watched).then_some(self.total as i64)
    }
}

/// An upstream that takes no lock, which would order the threads and hide races.
struct Bottomless(Arc<Device>);

impl MemoryResource for Bottomless {
    fn allocate(&self, _: u64, _: Stream) -> Result<u64> {
        Ok(256)
    }

    fn deallocate(&self, _: u64, _: u64, _: Stream) -> Result<()> {
        Ok(())
    }

    fn device(&self) -> &Arc<Device> {
        &self.0
    }
}

loom::thread_local!(static REPORTED: Cell<Option<i64>> = Cell::new(None));

struct Reporter;

impl FailureHandler for Reporter {
    fn on_failure(&self, size: u64, _: u32) -> Result<bool> {
        panic!("{size} bytes were refused")
    }
}

impl EventHandler for Reporter {
    fn notify(&self, event: Event, total: u64) -> Result<()> {
        assert!(matches!(event, Event::Rise | Event::Fall), "only thresholds were asked for");
        assert_eq!(REPORTED.with(|reported| reported.replace(Some(total as i64))), None);
        Ok(())
    }
}

struct Subject {
    tracker: Arc<TrackingAdaptor>,
    limiter: Option<Arc<LimitingAdaptor>>,
    top: Arc<dyn MemoryResource>,
    clock: AtomicU64,
}

#[derive(Debug)]
struct Record {
    call: Call,
    answer: Option<i64>,
    began: u64,
    ended: u64,
}

impl Subject {
    fn new(mode: Mode) -> Self {
        let upstream = Arc::new(Bottomless(Checker::new(0, None).1));
        let tracker = Arc::new(TrackingAdaptor::new(upstream.clone()));
        let limiter =
            (mode == Mode::Limited).then(|| Arc::new(LimitingAdaptor::new(upstream, LIMIT, 1).unwrap()));
        let top: Arc<dyn MemoryResource> = match &limiter {
            Some(limiter) => limiter.clone(),
            None if mode == Mode::Tracked => tracker.clone(),
            None => {
                let all = || (1..32).collect();
                let options =
                    EventOptions { rise_thresholds: all(), fall_thresholds: all(), ..Default::default() };
                Arc::new(EventAdaptor::new(
                    tracker.clone(),
                    Some(tracker.clone()),
                    Arc::new(Reporter),
                    options,
                ))
            }
        };
        Self { tracker, limiter, top, clock: AtomicU64::new(0) }
    }

    fn answer(&self, call: Call) -> Option<i64> {
        match call {
            Allocate(size) if self.top.allocate(size, Stream::LEGACY).is_err() => return Some(-1),
            Allocate(_) => {}
            Free(size) => self.top.deallocate(256, size, Stream::LEGACY).unwrap(),
            Total => {
                let limited = self.limiter.as_ref().map(|limiter| limiter.counted_bytes());
                return Some(limited.unwrap_or_else(|| self.tracker.total()) as i64);
            }
            Peak => return Some(self.tracker.peak() as i64),
            ScopedPeak => return Some(self.tracker.scoped_peak()),
            Reset(value) => self.tracker.reset_scope(value),
        }
        REPORTED.with(Cell::take)
    }

    /// The clock also makes a call that has ended happen before any that begins later.
    fn record(&self, calls: &[Call]) -> Vec<Record> {
        let mut ended = self.clock.fetch_add(1, AcqRel);
        let timed = |&call| {
            let (began, answer) = (ended, self.answer(call));
            ended = self.clock.fetch_add(1, AcqRel);
            Record { call, answer, began, ended }
        };
        calls.iter().map(timed).collect()
    }
}

/// Whether some order gives these answers and keeps each call after those that ended before it began.
fn explains(mode: Mode, counter: Counter, pending: &[&Record]) -> bool {
    pending.is_empty()
        || pending.iter().enumerate().any(|(index, next)| {
            let mut counter = counter;
            pending.iter().all(|other| other.ended > next.began)
                && counter.answer(mode, next.call) == next.answer
                && explains(mode, counter, &[&pending[..index], &pending[index + 1..]].concat())
        })
}

/// Each thread has calls that prepare its credit, then calls that race.
fn model(mode: Mode, threads: &'static [(&[Call], &[Call])]) {
    explore(3, move || {
        let subject = Arc::new(Subject::new(mode));
        let mut records = race(&subject, threads.len(), move |subject, thread, start| {
            let mut records = subject.record(threads[thread].0);
            start();
            records.extend(subject.record(threads[thread].1));
            records
        });
        records.push(subject.record(if mode == Mode::Limited {
            &[Total]
        } else {
            &[Total, Peak, ScopedPeak]
        }));
        let history: Vec<_> = records.iter().flatten().collect();
        assert!(explains(mode, Counter::default(), &history), "no order explains {records:?}");
    });
}

#[test]
fn totals_and_peaks_are_exact() {
    model(
        Mode::Tracked,
        &[(&[Allocate(8), Free(6)], &[Allocate(3), Free(5), Peak]), (&[], &[Allocate(4), Total, Free(4)])],
    );
}

#[test]
fn a_scope_reset_is_exact() {
    model(
        Mode::Tracked,
        &[(&[Allocate(8), Free(6)], &[Allocate(3), Free(5)]), (&[], &[Reset(-7), Allocate(1), ScopedPeak])],
    );
}

#[test]
fn a_recall_never_counts_a_free_and_a_later_allocation_together() {
    const FIRST: &[Call] = &[Allocate(20), Free(20), Total, Allocate(2)];
    // The second thread's shortage makes the two share the credit.
    const SECOND: &[Call] = &[Allocate(1), Free(1)];
    model(Mode::Tracked, &[(FIRST, &[Allocate(1), Free(2)]), (SECOND, &[Allocate(2)]), (&[], &[Total])]);
}

#[test]
fn a_limit_refuses_only_what_does_not_fit() {
    model(
        Mode::Limited,
        &[(&[Allocate(4)], &[Free(4), Allocate(6)]), (&[Allocate(1)], &[Allocate(5), Total, Allocate(4)])],
    );
}

#[test]
fn a_limit_holds_while_a_third_thread_recalls() {
    model(
        Mode::Limited,
        &[(&[Allocate(2)], &[Allocate(1), Free(2)]), (&[Allocate(1)], &[Allocate(2)]), (&[], &[Allocate(6)])],
    );
}

#[test]
fn thresholds_see_every_change_exactly() {
    model(
        Mode::Watched,
        &[(&[Allocate(8), Free(6)], &[Allocate(3), Free(5)]), (&[], &[Allocate(4), Free(4)])],
    );
}
