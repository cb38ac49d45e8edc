//! A backend behind the rule that no dead stream handle is ever touched.

mod captures;
mod collector;
mod events;
mod fences;
mod holders;
mod last_work;
mod owned_stream;
mod streams;
mod whole_device;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

pub(crate) use self::captures::Capture;
use self::captures::Captures;
use self::events::Events;
pub use self::fences::Fence;
use self::holders::Holders;
pub(crate) use self::holders::{Helpers, Holder, Later, without_idle_memory};
use self::last_work::ClosedStreams;
use self::owned_stream::OwnedStream;
use self::whole_device::Postponed;
pub(crate) use self::whole_device::{LONGEST_WAIT, POLL_INTERVAL};
use crate::backend::{Backend, Location, PointerKind};
use crate::error::Bytes;
use crate::placement::Extent;
use crate::stream::{Origin, StreamId};
use crate::sync::{BriefLock, PerThread, next_serial};
use crate::{Result, Stream};

pub struct Device {
    backend: Arc<dyn Backend>,
    /// Part of the id of each stream that it makes.
    serial: u64,
    streams: RwLock<HashMap<StreamId, Arc<OwnedStream>>>,
    /// Each thread's own copy of the open streams' handles, so that asking about a capture writes nothing shared.
    handles: PerThread<BriefLock<FxHashMap<StreamId, u64>>>,
    closed: ClosedStreams,
    idle_stream: Mutex<Option<Stream>>,
    peer_waiter: Mutex<Option<Stream>>,
    events: Events,
    captures: Captures,
    postponed: Postponed,
    holders: Holders,
    /// Where the driver cannot record the whole device: a stream that is made to wait for all of ours.
    collector: Mutex<Option<Arc<OwnedStream>>>,
    /// On such a driver, the closed streams that running calls may still use.
    closing: Mutex<Vec<Weak<OwnedStream>>>,
}

impl Device {
    pub fn new(backend: Arc<dyn Backend>) -> Arc<Self> {
        Arc::new(Self {
            backend,
            serial: next_serial(),
            streams: RwLock::default(),
            handles: PerThread::default(),
            closed: ClosedStreams::default(),
            idle_stream: Mutex::default(),
            peer_waiter: Mutex::default(),
            events: Events::default(),
            captures: Captures::default(),
            postponed: Postponed::default(),
            holders: Holders::default(),
            collector: Mutex::default(),
            closing: Mutex::default(),
        })
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// If the calling thread is in a context of its own, and so means other streams by the default ones, waits for the
    /// work on both.
    #[inline]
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

    /// The closing words of an out-of-memory message.
    pub(crate) fn describe_free_memory(&self) -> String {
        match self.backend.memory_info() {
            Ok(info) => format!("device free {} of {}", Bytes(info.free), Bytes(info.total)),
            Err(error) => format!("device free unknown ({error})"),
        }
    }
}
