//! The streams that a device owns, and which handles may be touched.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use super::Device;
use super::owned_stream::OwnedStream;
use crate::backend::StreamHandle;
use crate::stream::{Origin, StreamId, Vouching};
use crate::sync::next_serial;
use crate::{Error, Result, Stream};

/// In the id of a stream that a device has made, the device's serial lies above this many bits of the stream's.
const STREAM_SERIAL_BITS: u32 = 40;

impl Device {
    pub fn create_stream(&self, non_blocking: bool) -> Result<Stream> {
        let owned = self.make_stream(non_blocking)?;
        let stream = Stream::remembered(self.own_id(next_serial()), owned.handle);
        self.streams.write().insert(stream.id, owned);
        Ok(stream)
    }

    /// A stream with no work of its own. Once it has caught up, a block allocated on it is free of all earlier work.
    pub fn idle_stream(&self) -> Result<Stream> {
        self.made_on_first_use(&self.idle_stream)
    }

    /// A stream that does nothing but wait for other devices.
    pub fn peer_waiter(&self) -> Result<Stream> {
        self.made_on_first_use(&self.peer_waiter)
    }

    fn made_on_first_use(&self, slot: &Mutex<Option<Stream>>) -> Result<Stream> {
        let mut slot = slot.lock();
        slot.map_or_else(|| self.create_stream(true), Ok).map(|stream| *slot.insert(stream))
    }

    fn own_id(&self, serial: u64) -> StreamId {
        StreamId::new(
            Origin::Owned,
            self.serial << STREAM_SERIAL_BITS | serial & ((1 << STREAM_SERIAL_BITS) - 1),
        )
    }

    pub(super) fn has_made(&self, id: StreamId) -> bool {
        self.own_id(id.0) == id
    }

    /// The handle is destroyed once the calls that are using it have returned.
    pub fn close_stream(&self, id: StreamId) -> Result<()> {
        // This comes while the stream is still listed, so that every fence finds its work in one place or the other.
        let listed = self.streams.read().get(&id).cloned().filter(|_| self.backend.blocks_to_record_device());
        let collected = listed.map_or(Ok(()), |owned| self.collect_closing(&owned));
        let closed = {
            let mut streams = self.streams.write();
            streams.remove(&id).inspect(|_| self.note_closing(id))
        };
        self.handles.iter().for_each(|handles| _ = handles.lock().remove(&id));
        closed.map_or(Ok(()), |owned| self.let_go(id, owned)).and(collected)
    }

    /// Whoever holds a closed stream last ends it.
    fn let_go(&self, id: StreamId, owned: Arc<OwnedStream>) -> Result<()> {
        let Some(mut unused) = Arc::into_inner(owned) else { return Ok(()) };
        let recorded = self.record_last_work(id, unused.handle);
        unused.destroy().and(recorded)
    }

    /// False for a closed stream. The thread's lock keeps a close from destroying the handle meanwhile.
    #[inline]
    pub(super) fn is_owned_stream_capturing(&self, id: StreamId) -> Result<bool> {
        let mut handles = self.handles.mine().lock();
        let handle = handles.get(&id).copied().or_else(|| {
            let handle = self.streams.read().get(&id)?.handle;
            handles.insert(id, handle);
            Some(handle)
        });
        handle.map_or(Ok(false), |handle| self.backend.is_capturing(StreamHandle::Explicit(handle)))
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
        let named = |id| Stream::remembered(id, handle).vouched(Vouching::Identified);
        match self.backend.is_capturing(StreamHandle::Explicit(handle))? {
            // This makes the capture known to the frees that cannot vouch for the handle.
            true => self.capture_of(named(StreamId::CAPTURING)).map(|_| named(StreamId::CAPTURING)),
            false => Ok(named(StreamId::new(Origin::Foreign, self.backend.stream_serial(handle)?))),
        }
    }

    /// Runs `action` with the stream's handle, or returns `None` if that cannot be touched from here.
    pub fn try_on<T>(&self, stream: Stream, action: impl FnOnce(StreamHandle) -> T) -> Option<T> {
        match stream.id.origin() {
            Origin::BuiltIn => (stream.id == Stream::LEGACY.id).then(|| action(StreamHandle::Legacy)),
            Origin::Thread => {
                (stream.id == Stream::per_thread(0).id).then(|| action(StreamHandle::PerThread))
            }
            Origin::Foreign => {
                self.is_reachable(stream).then(|| action(StreamHandle::Explicit(stream.handle())))
            }
            Origin::Owned => {
                let owned = self.streams.read().get(&stream.id).cloned()?;
                let outcome = action(StreamHandle::Explicit(owned.handle));
                // A close has raced this call, and may have missed its work.
                let collected =
                    if owned.is_collected.load(SeqCst) { self.collect_last_work(&owned) } else { Ok(()) };
                if let Err(error) = self.let_go(stream.id, owned).and(collected) {
                    log::warn!("could not end closed stream {:#x}: {error}", stream.handle());
                }
                Some(outcome)
            }
        }
    }

    fn is_reachable(&self, foreign: Stream) -> bool {
        match foreign.vouching() {
            Vouching::None => false,
            Vouching::Alive => self.identify_foreign(foreign.handle()).is_ok_and(|now| now.id == foreign.id),
            Vouching::Identified => true,
        }
    }

    pub fn on<T>(&self, stream: Stream, action: impl FnOnce(StreamHandle) -> Result<T>) -> Result<T> {
        let why = || format!("stream {:#x} is closed or belongs to another device", stream.handle());
        self.try_on(stream, action).unwrap_or_else(|| Err(Error::Closed(why())))
    }
}
