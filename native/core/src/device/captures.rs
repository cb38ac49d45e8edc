//! The graph captures that are under way, as far as they can be known.
//!
//! The driver can be asked about those on default and blocking streams, and on our own. Any other is known once a call
//! has named its stream. That stream may be destroyed later, so one of ours, the *witness*, joins the capture and is
//! asked from then on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard, RwLock};

use super::Device;
use super::owned_stream::OwnedStream;
use crate::backend::{EventOptions, StreamHandle};
use crate::stream::{Origin, StreamId, Vouching};
use crate::sync::thread_token;
use crate::{Result, Stream};

/// An announced capture counts as under way before it has begun, but only this long, since it may never begin.
const TIME_TO_BEGIN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Captures {
    /// Shared from a look for captures to the end of the call that relies on it, so that no announcement comes between.
    pub none_announced: RwLock<()>,
    /// False if `known` is empty.
    may_have_any: AtomicBool,
    has_had_any: AtomicBool,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    captures: Vec<Sightings>,
    announced: Vec<Announcement>,
}

struct Announcement {
    stream: StreamHandle,
    thread: u64,
    time: Instant,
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
    pub fn is_capturing(&self, stream: Stream) -> Result<bool> {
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
        let see = |handle| self.see(&mut self.known_captures(), handle, stream.handle(), thread_token());
        match (stream.id.origin(), stream.vouching()) {
            (Origin::Foreign, Vouching::None) => Ok(self.capture_seen_on(stream)),
            (Origin::Foreign, _) => see(StreamHandle::Explicit(stream.handle())),
            _ => self.try_on(stream, see).unwrap_or(Ok(None)),
        }
    }

    pub(crate) fn when_graph_is_gone(&self, capture: &Capture, then: Box<dyn FnOnce() + Send>) -> Result<()> {
        self.backend.when_graph_is_gone(StreamHandle::Explicit(capture.witness.handle), then)
    }

    /// Names the stream that the calling thread is about to capture on, or with `None` withdraws that. The stream must
    /// live until then.
    pub fn announce_capture(&self, stream: Option<StreamHandle>) {
        let _no_wait_is_under_way = stream.map(|_| self.captures.none_announced.write());
        let (mut known, thread) = (self.captures.known.lock(), thread_token());
        known.announced.retain(|earlier| earlier.thread != thread);
        known.announced.extend(stream.map(|stream| Announcement { stream, thread, time: Instant::now() }));
        self.captures.has_had_any.store(true, Relaxed);
        self.captures.may_have_any.store(true, Relaxed);
    }

    pub(crate) fn has_seen_a_capture(&self) -> bool {
        self.captures.has_had_any.load(Relaxed)
    }

    pub(crate) fn is_capture_under_way(&self) -> Result<bool> {
        let is_imminent =
            |it: &Announcement| it.thread != thread_token() && it.time.elapsed() < TIME_TO_BEGIN;
        let has_any = |known: MutexGuard<'_, Known>| {
            !known.captures.is_empty() || known.announced.iter().any(is_imminent)
        };
        if self.may_know_a_capture() && has_any(self.known_captures()) {
            return Ok(true);
        }
        let streams = self.streams.read();
        let own = streams.values().map(|owned| StreamHandle::Explicit(owned.handle));
        own.chain([StreamHandle::Legacy]).try_fold(false, |is, it| Ok(is || self.backend.is_capturing(it)?))
    }

    /// Whether the calling thread takes part in a capture, and so would wait for its end in vain.
    pub(crate) fn is_capturing_here(&self) -> Result<bool> {
        let is_seen = self.known_captures().captures.iter().any(|it| it.threads.contains(&thread_token()));
        Ok(is_seen || self.backend.is_capturing(StreamHandle::PerThread)?)
    }

    /// Using the legacy stream breaks the capture of any stream that it is ordered against.
    pub(crate) fn would_break_a_capture(&self, handle: StreamHandle) -> Result<bool> {
        Ok(handle == StreamHandle::Legacy && self.backend.is_capturing(handle)?)
    }

    pub(crate) fn forget_ended_captures(&self) {
        drop(self.known_captures());
    }

    #[inline]
    fn may_know_a_capture(&self) -> bool {
        self.captures.may_have_any.load(Relaxed)
    }

    fn capture_seen_on(&self, stream: Stream) -> Option<Capture> {
        let known = self.known_captures();
        let seen = known.captures.iter().rfind(|seen| seen.handles.contains(&stream.handle()));
        seen.map(|seen| seen.capture.clone())
    }

    /// `name` is the caller's handle for the stream.
    fn see(
        &self,
        known: &mut Known,
        stream: StreamHandle,
        name: u64,
        thread: u64,
    ) -> Result<Option<Capture>> {
        let Some(id) = self.backend.capture_id(stream)? else { return Ok(None) };
        if !known.captures.iter().any(|seen| seen.capture.id == id) {
            let capture = match self.join_capture(stream) {
                Ok(witness) => Capture { id, witness },
                Err(_) if self.backend.capture_id(stream)?.is_none() => return Ok(None),
                Err(error) => return Err(error),
            };
            known.captures.push(Sightings { capture, handles: Vec::new(), threads: Vec::new() });
            self.captures.has_had_any.store(true, Relaxed);
            self.captures.may_have_any.store(true, Relaxed);
        }
        let seen = known.captures.iter_mut().find(|seen| seen.capture.id == id).expect("it was just listed");
        for (list, value) in [(&mut seen.handles, name), (&mut seen.threads, thread)] {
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

    /// Forgets the captures that have ended, and finds the announced ones that have begun. A driver that cannot answer
    /// reports its failure at the next call.
    fn known_captures(&self) -> MutexGuard<'_, Known> {
        let mut known = self.captures.known.lock();
        known.captures.retain(|seen| {
            self.backend.is_capturing(StreamHandle::Explicit(seen.capture.witness.handle)).unwrap_or(false)
        });
        for announcement in std::mem::take(&mut known.announced) {
            let Announcement { stream, thread, .. } = announcement;
            let has_begun = match stream {
                StreamHandle::Explicit(handle) => {
                    !matches!(self.see(&mut known, stream, handle, thread), Ok(None))
                }
                // The driver tells of such a capture by itself.
                StreamHandle::Legacy | StreamHandle::PerThread => false,
            };
            known.announced.extend((!has_begun).then_some(announcement));
        }
        self.captures.may_have_any.store(known.captures.len() + known.announced.len() > 0, Relaxed);
        known
    }
}
