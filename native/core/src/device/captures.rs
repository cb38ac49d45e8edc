//! The graph captures that are under way, as far as they can be known.
//!
//! The driver tells of those on default and blocking streams. Any other is known once a call has named its stream. That
//! stream may be destroyed later, so one of ours, the *witness*, joins the capture and is asked from then on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::Device;
use super::streams::OwnedStream;
use crate::backend::{EventOptions, StreamHandle};
use crate::error::unless_exiting;
use crate::stream::{Origin, StreamId, Vouching};
use crate::sync::thread_token;
use crate::{Error, Result, Stream, background};

/// The longest that a call waits for what may in turn be waiting for its caller.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(10);
pub(crate) const POLL_INTERVAL: Duration = Duration::from_micros(200);
/// Whoever announces a capture may fail before it begins, and never withdraw the announcement.
const ANNOUNCEMENT_LIFE: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() -> Result<()> + Send>;

#[derive(Default)]
pub(super) struct Captures {
    /// False if `known` has neither a capture nor an announcement.
    may_have_any: AtomicBool,
    known: Mutex<Known>,
    /// One thread waits to run these, if there are any.
    postponed: Mutex<Vec<Job>>,
}

#[derive(Default)]
struct Known {
    captures: Vec<Sightings>,
    announced: Option<Instant>,
}

struct Sightings {
    capture: Capture,
    handles: Vec<u64>,
    threads: Vec<u64>,
}

#[derive(Clone)]
pub(crate) struct Capture {
    pub id: u64,
    witness: Arc<OwnedStream>,
}

impl Device {
    /// If so, `capture_of` may still find that the capture is broken or has ended.
    #[inline]
    pub(crate) fn is_capturing(&self, stream: Stream) -> Result<bool> {
        match (stream.id.origin(), stream.vouching()) {
            (Origin::BuiltIn, _) => Ok(false),
            (Origin::Thread, _) => Ok(stream.id == Stream::per_thread(0).id
                && self.backend.is_capturing(StreamHandle::PerThread)?),
            (Origin::Owned, _) => self.is_owned_stream_capturing(stream.id),
            _ if stream.id == StreamId::CAPTURING => Ok(true),
            (_, Vouching::Identified) => Ok(false),
            (_, Vouching::Alive) => self.backend.is_capturing(StreamHandle::Explicit(stream.handle())),
            (_, Vouching::None) => Ok(self.may_know_a_capture() && self.capture_seen_on(stream).is_some()),
        }
    }

    pub(crate) fn capture_of(&self, stream: Stream) -> Result<Option<Capture>> {
        let witness = |handle| self.witness(handle, stream);
        match (stream.id.origin(), stream.vouching()) {
            (Origin::Foreign, Vouching::None) => Ok(self.capture_seen_on(stream)),
            (Origin::Foreign, _) => witness(StreamHandle::Explicit(stream.handle())),
            _ => self.try_on(stream, witness).unwrap_or(Ok(None)),
        }
    }

    pub(crate) fn when_graph_is_gone(&self, capture: &Capture, then: Box<dyn FnOnce() + Send>) -> Result<()> {
        self.backend.when_graph_is_gone(StreamHandle::Explicit(capture.witness.handle), then)
    }

    /// For a client that knows when a capture is about to begin, and when it has ended.
    pub fn announce_capture(&self, begins: bool) {
        let mut known = self.captures.known.lock();
        known.announced = begins.then(Instant::now);
        self.captures.may_have_any.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn may_know_a_capture(&self) -> bool {
        self.captures.may_have_any.load(Relaxed)
    }

    pub(crate) fn forget_ended_captures(&self) {
        if self.may_know_a_capture() {
            drop(self.known_captures());
        }
    }

    pub(crate) fn is_capture_under_way(&self) -> Result<bool> {
        Ok(self.may_know_a_capture() && !self.known_captures().is_empty()
            || self.backend.is_capturing(StreamHandle::Legacy)?)
    }

    /// Whether the calling thread takes part in a capture, and so would wait for its end in vain.
    pub(crate) fn is_capturing_here(&self) -> Result<bool> {
        let is_seen =
            self.known_captures().captures.iter().any(|seen| seen.threads.contains(&thread_token()));
        Ok(is_seen || self.backend.is_capturing(StreamHandle::PerThread)?)
    }

    /// Waits for other threads' captures to end. No lock may be held, since those threads allocate.
    pub(crate) fn await_captures(&self) -> Result<()> {
        let started = Instant::now();
        while self.is_capture_under_way()? {
            if self.is_capturing_here()? || started.elapsed() > LONGEST_WAIT {
                return Err(Error::capturing());
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// Waits for all work, without breaking a known capture.
    pub(crate) fn synchronize(&self) -> Result<()> {
        self.await_captures().and_then(|()| self.backend.synchronize_device())
    }

    /// Has another thread give something back once no capture is under way.
    pub fn after_captures(self: &Arc<Self>, job: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        let (mut postponed, device) = (self.captures.postponed.lock(), self.clone());
        if postponed.is_empty() {
            background::spawn("rmm-rs captures", move || device.run_postponed())
                .map_err(|error| Error::io("cannot start a thread to wait for a graph capture", error))?;
        }
        postponed.push(Box::new(job));
        Ok(())
    }

    fn run_postponed(&self) {
        std::thread::sleep(POLL_INTERVAL);
        while self.is_capture_under_way().unwrap_or(false) {
            std::thread::sleep(POLL_INTERVAL);
        }
        let jobs = std::mem::take(&mut *self.captures.postponed.lock());
        for error in jobs.into_iter().filter_map(|job| unless_exiting(job()).err()) {
            log::warn!("could not give memory back after a graph capture: {error}");
        }
    }

    fn capture_seen_on(&self, stream: Stream) -> Option<Capture> {
        let known = self.known_captures();
        known
            .captures
            .iter()
            .rfind(|seen| seen.handles.contains(&stream.handle()))
            .map(|it| it.capture.clone())
    }

    fn witness(&self, handle: StreamHandle, stream: Stream) -> Result<Option<Capture>> {
        let Some(id) = self.backend.capture_id(handle)? else { return Ok(None) };
        let mut known = self.known_captures();
        if !known.captures.iter().any(|seen| seen.capture.id == id) {
            let capture = Capture { id, witness: self.join_capture(handle)? };
            known.captures.push(Sightings { capture, handles: Vec::new(), threads: Vec::new() });
            known.announced = None;
            self.captures.may_have_any.store(true, Relaxed);
        }
        let seen = known.captures.iter_mut().find(|seen| seen.capture.id == id).expect("it was just listed");
        for (list, value) in [(&mut seen.handles, stream.handle()), (&mut seen.threads, thread_token())] {
            list.extend((!list.contains(&value)).then_some(value));
        }
        Ok(Some(seen.capture.clone()))
    }

    /// The witness gets no work, so it adds nothing to the graph.
    fn join_capture(&self, capturing: StreamHandle) -> Result<Arc<OwnedStream>> {
        let witness = self.make_stream(true)?;
        let event = self.backend.create_event(EventOptions::default())?;
        let joined = (self.backend.record(event, capturing))
            .and_then(|()| self.backend.wait(StreamHandle::Explicit(witness.handle), event));
        joined.and(self.backend.destroy_event(event)).map(|()| witness)
    }

    /// Forgets what has ended.
    fn known_captures(&self) -> MutexGuard<'_, Known> {
        let mut known = self.captures.known.lock();
        known.captures.retain(|seen| {
            self.backend.is_capturing(StreamHandle::Explicit(seen.capture.witness.handle)).unwrap_or(false)
        });
        known.announced.take_if(|when| when.elapsed() > ANNOUNCEMENT_LIFE);
        self.captures.may_have_any.store(!known.is_empty(), Relaxed);
        known
    }
}

impl Known {
    fn is_empty(&self) -> bool {
        self.captures.is_empty() && self.announced.is_none()
    }
}
