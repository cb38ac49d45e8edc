//! A backend behind the rule that no dead stream handle is ever touched.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use crate::backend::{Backend, EventHandle, EventOptions, Location, PointerKind, StreamHandle};
use crate::error::{Bytes, retry_once, unless_exiting};
use crate::placement::Extent;
use crate::stream::{Origin, StreamId, Vouching, next_serial};
use crate::{Error, Result, Stream};

pub struct Device {
    backend: Arc<dyn Backend>,
    streams: RwLock<HashMap<StreamId, Arc<OwnedStream>>>,
    /// Never destroyed, so that dropping a [`Fence`] needs no driver call.
    spare_events: Mutex<Vec<EventHandle>>,
    events_made: AtomicU64,
    /// Where the driver cannot record the whole device: a stream that is made to wait for all of ours.
    collector: Mutex<Option<Arc<OwnedStream>>>,
    /// On such a driver, the closed streams that running calls may still use.
    closing: Mutex<Vec<Weak<OwnedStream>>>,
}

impl Device {
    pub fn new(backend: Arc<dyn Backend>) -> Arc<Self> {
        Arc::new(Self {
            backend,
            streams: RwLock::default(),
            spare_events: Mutex::default(),
            events_made: 0.into(),
            collector: Mutex::default(),
            closing: Mutex::default(),
        })
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    pub fn create_stream(&self, non_blocking: bool) -> Result<Stream> {
        let owned = self.make_stream(non_blocking)?;
        let stream = Stream::remembered(StreamId::new(Origin::Owned, next_serial()), owned.handle);
        self.streams.write().insert(stream.id, owned);
        Ok(stream)
    }

    fn make_stream(&self, non_blocking: bool) -> Result<Arc<OwnedStream>> {
        let handle = self.backend.create_stream(non_blocking)?;
        Ok(Arc::new(OwnedStream { handle, is_collected: false.into(), backend: Some(self.backend.clone()) }))
    }

    /// The handle is destroyed once the calls that are using it have returned.
    pub fn close_stream(&self, id: StreamId) -> Result<()> {
        // This comes while the stream is still listed, so that every fence finds its work in one place or the other.
        let listed = self.streams.read().get(&id).cloned().filter(|_| self.backend.blocks_to_record_device());
        let collected = listed.map_or(Ok(()), |owned| {
            let mut closing = self.closing.lock();
            closing.retain(|earlier| earlier.strong_count() > 0);
            closing.push(Arc::downgrade(&owned));
            drop(closing);
            owned.is_collected.store(true, SeqCst);
            self.collect_last_work(&owned)
        });
        let closed = self.streams.write().remove(&id);
        closed.and_then(Arc::into_inner).map_or(Ok(()), |mut unused| unused.destroy()).and(collected)
    }

    fn collect_last_work(&self, owned: &OwnedStream) -> Result<()> {
        let handle = StreamHandle::Explicit(owned.handle);
        let collected = self.take_event().and_then(|event| {
            let collected = self.collect([handle], event);
            self.spare_events.lock().push(event);
            collected.map(drop)
        });
        unless_exiting(collected.or_else(|error| self.backend.synchronize_stream(handle).and(Err(error))))
    }

    /// Orders the collector behind some streams, and returns it.
    fn collect(
        &self,
        streams: impl IntoIterator<Item = StreamHandle>,
        event: EventHandle,
    ) -> Result<StreamHandle> {
        let mut known = self.collector.lock();
        let collector = known.take().map_or_else(|| self.make_stream(true), Ok)?;
        let collector = StreamHandle::Explicit(known.insert(collector).handle);
        drop(known);
        for stream in streams {
            self.backend.record(event, stream)?;
            self.backend.wait(collector, event)?;
        }
        Ok(collector)
    }

    pub fn owns(&self, id: StreamId) -> bool {
        self.streams.read().contains_key(&id)
    }

    /// Identifies the stream that a live handle names now, whoever made it.
    pub fn identify(&self, handle: u64) -> Result<Stream> {
        if let Some((&id, _)) = self.streams.read().iter().find(|(_, owned)| owned.handle == handle) {
            return Ok(Stream::remembered(id, handle));
        }
        self.backend.check_foreign_stream(handle)?;
        self.identify_foreign(handle)
    }

    /// The quick part of [`Self::identify`], for a handle that has been through it.
    pub fn identify_foreign(&self, handle: u64) -> Result<Stream> {
        let id = StreamId::new(Origin::Foreign, self.backend.stream_serial(handle)?);
        Ok(Stream { id, handle, vouching: Vouching::Identified })
    }

    /// Runs `action` with the stream's handle, or returns `None` if that cannot be touched from here.
    pub fn try_on<T>(&self, stream: Stream, action: impl FnOnce(StreamHandle) -> T) -> Option<T> {
        match stream.id.origin() {
            Origin::BuiltIn => (stream.id == Stream::LEGACY.id).then(|| action(StreamHandle::Legacy)),
            Origin::Thread => (stream.id == Stream::per_thread().id).then(|| action(StreamHandle::PerThread)),
            Origin::Foreign => {
                self.is_reachable(stream).then(|| action(StreamHandle::Explicit(stream.handle)))
            }
            Origin::Owned => {
                let owned = self.streams.read().get(&stream.id).cloned()?;
                let outcome = action(StreamHandle::Explicit(owned.handle));
                // A close has raced this call, and may have missed its work.
                if owned.is_collected.load(SeqCst)
                    && let Err(error) = self.collect_last_work(&owned)
                {
                    log::warn!("could not fence closed stream {:#x}: {error}", owned.handle);
                }
                Some(outcome)
            }
        }
    }

    fn is_reachable(&self, foreign: Stream) -> bool {
        match foreign.vouching {
            Vouching::None => false,
            Vouching::Alive => {
                self.backend
                    .is_capturing(StreamHandle::Explicit(foreign.handle))
                    .is_ok_and(|capturing| !capturing)
                    && self.identify_foreign(foreign.handle).is_ok_and(|now| now.id == foreign.id)
            }
            Vouching::Identified => true,
        }
    }

    pub fn on<T>(&self, stream: Stream, action: impl FnOnce(StreamHandle) -> Result<T>) -> Result<T> {
        self.try_on(stream, action).unwrap_or_else(|| {
            Err(Error::Closed(format!("stream {:#x} is closed or belongs to another device", stream.handle)))
        })
    }

    /// Refuses a stream that is closed, or that another device made.
    pub fn admit(&self, stream: Stream) -> Result<()> {
        self.on(stream, |_| Ok(()))
    }

    /// Marks the work queued on `stream` so far; that of others too if the stream is out of reach.
    pub fn fence(self: &Arc<Self>, stream: Stream) -> Result<Fence> {
        let event = self.take_event()?;
        let fence = Fence { event, device: self.clone() };
        self.try_on(stream, |handle| self.backend.record(event, handle)).unwrap_or_else(|| {
            match self.backend.blocks_to_record_device() && stream.widened() == Stream::ANY_OWN {
                true => self.record_own_streams(event),
                false => self.backend.record_device(event),
            }
        })?;
        Ok(fence)
    }

    /// Whether [`Self::fence`] would have to wait for the device.
    pub(crate) fn blocks_to_fence(&self, stream: Stream) -> bool {
        self.backend.blocks_to_record_device()
            && stream.widened() == Stream::UNKNOWN
            && self.try_on(stream, |_| ()).is_none()
    }

    fn take_event(&self) -> Result<EventHandle> {
        let spare = self.spare_events.lock().pop();
        let event = spare.map_or_else(|| self.backend.create_event(EventOptions::default()), Ok)?;
        if spare.is_none() {
            self.events_made.fetch_add(1, Relaxed);
        }
        Ok(event)
    }

    fn record_own_streams(&self, event: EventHandle) -> Result<()> {
        let mut usable: Vec<_> = self.streams.read().values().cloned().collect();
        usable.extend(self.closing.lock().iter().filter_map(Weak::upgrade));
        let handles = usable.iter().map(|owned| StreamHandle::Explicit(owned.handle));
        self.backend.record(event, self.collect(handles.chain([StreamHandle::Legacy]), event)?)
    }

    /// If the calling thread is in a context of its own, and so means other streams by the default ones, waits for the
    /// work on both.
    pub fn meet_other_context(&self, stream: Stream) -> Result<()> {
        if matches!(stream.id.origin(), Origin::BuiltIn | Origin::Thread)
            && self.backend.finish_other_context()?
        {
            return self.try_on(stream, |handle| self.backend.synchronize_stream(handle)).unwrap_or(Ok(()));
        }
        Ok(())
    }

    /// Queues a move of managed memory. Any other kind stays where it is.
    pub fn prefetch(&self, range: Extent, to: Location, stream: Stream) -> Result<()> {
        if range.is_empty() || self.backend.describe(range.start)?.kind != PointerKind::Managed {
            return Ok(());
        }
        self.on(stream, |handle| self.backend.prefetch(range, to, handle))
    }

    /// How many events the fences have needed: the most that were ever in use at once.
    pub fn events_made(&self) -> u64 {
        self.events_made.load(Relaxed)
    }

    /// The closing words of an out-of-memory message.
    pub(crate) fn describe_free_memory(&self) -> String {
        match self.backend.memory_info() {
            Ok(info) => format!("device free {} of {}", Bytes(info.free), Bytes(info.total)),
            Err(error) => format!("device free unknown ({error})"),
        }
    }
}

struct OwnedStream {
    handle: u64,
    /// Set by a close on an old driver, before the collector is ordered behind the stream.
    is_collected: AtomicBool,
    /// `None` once destroyed.
    backend: Option<Arc<dyn Backend>>,
}

impl OwnedStream {
    fn destroy(&mut self) -> Result<()> {
        self.backend.take().map_or(Ok(()), |backend| retry_once(|| backend.destroy_stream(self.handle)))
    }
}

impl Drop for OwnedStream {
    fn drop(&mut self) {
        if let Err(error) = self.destroy() {
            log::warn!("could not destroy stream {:#x}: {error}", self.handle);
        }
    }
}

/// A point in queued work that others can wait for.
pub struct Fence {
    event: EventHandle,
    device: Arc<Device>,
}

impl Fence {
    pub fn is_passed(&self) -> Result<bool> {
        self.device.backend.is_complete(self.event)
    }

    /// Orders `stream`'s later work behind the fence, without blocking the caller.
    pub fn hold(&self, stream: Stream) -> Result<()> {
        self.device.on(stream, |handle| self.device.backend.wait(handle, self.event))
    }

    pub fn block_until_passed(&self) -> Result<()> {
        self.device.backend.synchronize_event(self.event)
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        self.device.spare_events.lock().push(self.event);
    }
}
