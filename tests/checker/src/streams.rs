//! Streams and events as vector clocks. No stream waits for another unless told to, the legacy one included. Only on
//! an old driver, where the allocator depends on it, does an event on the legacy stream cover the threads' own.

use std::collections::{BTreeMap, HashMap};
use std::thread::ThreadId;

use rmm_core::Result;
use rmm_core::backend::{EventHandle, EventOptions, StreamHandle, Streams};
use rmm_core::placement::Extent;

use crate::clock::{Clock, Stamp};
use crate::graphs::Captures;
use crate::{Checker, State};

#[derive(Default)]
pub struct Timeline {
    /// What each stream's next work comes after, by serial. Serial 0 is the legacy stream.
    streams: BTreeMap<u64, Clock>,
    last_serial: u64,
    handles: HashMap<u64, u64>,
    destroyed_handles: Vec<u64>,
    threads: HashMap<ThreadId, u64>,
    events: Vec<Option<Clock>>,
    queued: Clock,
    finished: Clock,
    /// The part of `finished` that the host has been told of. Only that may be relied on.
    known: Clock,
    pub device_waits: u64,
    pub captures: Captures,
}

impl Timeline {
    pub fn serial(&mut self, stream: StreamHandle) -> u64 {
        match stream {
            StreamHandle::Legacy => 0,
            StreamHandle::PerThread => {
                *self.threads.entry(std::thread::current().id()).or_insert_with(|| {
                    self.last_serial += 1;
                    self.last_serial
                })
            }
            StreamHandle::Explicit(handle) => {
                *self.handles.get(&handle).expect("a dead stream handle was used")
            }
        }
    }

    pub fn capture_of(&mut self, stream: StreamHandle) -> Option<u64> {
        let serial = self.serial(stream);
        self.captures.of_stream.get(&serial).copied()
    }

    pub fn clock(&mut self, stream: StreamHandle) -> &mut Clock {
        assert_eq!(self.capture_of(stream), None, "a capturing stream was used as if it ran");
        let serial = self.serial(stream);
        self.streams.entry(serial).or_default()
    }

    fn event(&mut self, event: EventHandle) -> &mut Clock {
        assert!(!self.captures.of_event.contains_key(&event), "an event of a capture was used outside it");
        self.events[event.0 as usize].as_mut().expect("a dead event handle was used")
    }

    pub fn queue_work(&mut self, stream: StreamHandle) -> Stamp {
        let serial = self.serial(stream);
        let ticks = self.queued.stamps().find(|stamp| stamp.stream == serial).map_or(0, |stamp| stamp.tick);
        let stamp = Stamp { stream: serial, tick: ticks + 1 };
        self.clock(stream).add(stamp);
        self.queued.add(stamp);
        stamp
    }

    pub fn is_known_finished(&self, stamp: Stamp) -> bool {
        self.known.includes(stamp)
    }

    pub fn is_all_known(&self) -> bool {
        self.known.includes_all(&self.queued)
    }

    pub fn is_before(&mut self, stamp: Stamp, stream: StreamHandle) -> bool {
        self.is_known_finished(stamp) || self.clock(stream).includes(stamp)
    }

    fn await_clock(&mut self, clock: &Clock) {
        self.finished.join(clock);
        self.known.join(clock);
    }

    pub fn await_stream(&mut self, stream: StreamHandle) {
        let clock = self.clock(stream).clone();
        self.await_clock(&clock);
    }

    pub fn await_all(&mut self) {
        self.await_clock(&self.queued.clone());
    }

    pub fn finish_one(&mut self, pick: usize) {
        if let Some(clock) = self.streams.values().nth(pick % self.streams.len().max(1)) {
            self.finished.join(clock);
        }
    }

    pub fn finish_all(&mut self) {
        self.finished = self.queued.clone();
    }

    pub fn event_count(&self) -> usize {
        self.events.iter().flatten().count()
    }
}

impl State {
    fn write(&mut self, range: Extent, stream: StreamHandle) {
        if let Some(capture) = self.timeline.capture_of(stream) {
            return self.timeline.captures.graphs.entry(capture).or_default().writes.push(range);
        }
        let stamp = self.timeline.queue_work(stream);
        for earlier in self.space.write(range, stamp) {
            let ordered = self.timeline.is_before(earlier, stream);
            assert!(ordered, "{range:x?} is reused by {stamp:?}, which is not ordered after {earlier:?}");
        }
    }
}

impl Checker {
    /// Queues a user's work on a block. It is not a driver call of the allocator, so it never fails.
    pub fn touch(&self, address: u64, size: u64, stream: StreamHandle) {
        self.state.lock().write(Extent::at(address, size), stream);
    }

    fn timed<T>(&self, action: impl FnOnce(&mut Timeline) -> T) -> Result<T> {
        self.call(|state| Ok(action(&mut state.timeline)))
    }
}

impl Streams for Checker {
    fn create_stream(&self, _: bool) -> Result<u64> {
        self.timed(|timeline| {
            timeline.last_serial += 1;
            let handle = timeline.destroyed_handles.pop().unwrap_or(0x1000 * timeline.last_serial);
            timeline.handles.insert(handle, timeline.last_serial);
            handle
        })
    }

    fn destroy_stream(&self, handle: u64) -> Result<()> {
        self.timed(|timeline| {
            timeline.handles.remove(&handle).expect("a dead stream was destroyed");
            timeline.destroyed_handles.push(handle);
        })
    }

    fn check_foreign_stream(&self, handle: u64) -> Result<()> {
        self.timed(|timeline| timeline.serial(StreamHandle::Explicit(handle))).map(drop)
    }

    fn stream_serial(&self, handle: u64) -> Result<u64> {
        self.timed(|timeline| {
            assert_eq!(timeline.capture_of(StreamHandle::Explicit(handle)), None, "asking breaks a capture");
            timeline.serial(StreamHandle::Explicit(handle))
        })
    }

    fn synchronize_stream(&self, stream: StreamHandle) -> Result<()> {
        self.timed(|timeline| timeline.await_stream(stream))
    }

    fn synchronize_device(&self) -> Result<()> {
        self.timed(|timeline| {
            timeline.captures.require_none("waiting for the device");
            timeline.device_waits += 1;
            timeline.await_all();
        })
    }

    fn create_event(&self, _: EventOptions) -> Result<EventHandle> {
        self.timed(|timeline| {
            timeline.events.push(Some(Clock::default()));
            EventHandle(timeline.events.len() as u64 - 1)
        })
    }

    fn destroy_event(&self, event: EventHandle) -> Result<()> {
        self.timed(|timeline| {
            drop(timeline.events[event.0 as usize].take().expect("a dead event was destroyed"))
        })
    }

    fn record(&self, event: EventHandle, stream: StreamHandle) -> Result<()> {
        self.timed(|timeline| {
            timeline.captures.require_usable(stream);
            if let Some(capture) = timeline.capture_of(stream) {
                timeline.captures.of_event.insert(event, capture);
                return;
            }
            let mut captured = timeline.clock(stream).clone();
            if stream == StreamHandle::Legacy && self.blocks_to_record_device() {
                let own_streams = timeline.threads.values().filter_map(|serial| timeline.streams.get(serial));
                own_streams.for_each(|clock| captured.join(clock));
            }
            *timeline.event(event) = captured;
        })
    }

    fn blocks_to_record_device(&self) -> bool {
        self.is_old_driver.get().is_some()
    }

    fn record_device(&self, event: EventHandle) -> Result<()> {
        if self.blocks_to_record_device() {
            return self.synchronize_device();
        }
        self.timed(|timeline| {
            timeline.captures.require_none("a fence over the device");
            *timeline.event(event) = timeline.queued.clone();
        })
    }

    fn wait(&self, stream: StreamHandle, event: EventHandle) -> Result<()> {
        self.timed(|timeline| {
            timeline.captures.require_usable(stream);
            if let Some(&capture) = timeline.captures.of_event.get(&event) {
                let serial = timeline.serial(stream);
                timeline.captures.of_stream.insert(serial, capture);
                return;
            }
            let captured = timeline.event(event).clone();
            timeline.clock(stream).join(&captured);
        })
    }

    fn is_complete(&self, event: EventHandle) -> Result<bool> {
        self.timed(|timeline| {
            let captured = timeline.event(event).clone();
            let complete = timeline.finished.includes_all(&captured);
            if complete {
                timeline.await_clock(&captured);
            }
            complete
        })
    }

    fn synchronize_event(&self, event: EventHandle) -> Result<()> {
        self.timed(|timeline| {
            let captured = timeline.event(event).clone();
            timeline.await_clock(&captured);
        })
    }

    fn copy(&self, target: u64, source: u64, size: u64, stream: StreamHandle) -> Result<()> {
        self.fill(source, 0, size, stream).and_then(|()| self.fill(target, 0, size, stream))
    }

    fn fill(&self, target: u64, _: u8, size: u64, stream: StreamHandle) -> Result<()> {
        self.call(|state| {
            state.write(Extent::at(target, size), stream);
            Ok(())
        })
    }

    /// Work here never runs until it is told to, so there is nothing to add.
    fn wait_for_flag(&self, _: u64, stream: StreamHandle) -> Result<()> {
        self.timed(|timeline| timeline.serial(stream)).map(drop)
    }
}
