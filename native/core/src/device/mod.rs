//! A backend behind the rule that no dead stream handle is ever touched.

mod collector;
mod fences;
mod streams;

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

pub use self::fences::Fence;
use self::streams::OwnedStream;
use crate::backend::{Backend, EventHandle, Location, PointerKind};
use crate::error::Bytes;
use crate::placement::Extent;
use crate::stream::{Origin, StreamId};
use crate::{Result, Stream};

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

    /// The closing words of an out-of-memory message.
    pub(crate) fn describe_free_memory(&self) -> String {
        match self.backend.memory_info() {
            Ok(info) => format!("device free {} of {}", Bytes(info.free), Bytes(info.total)),
            Err(error) => format!("device free unknown ({error})"),
        }
    }
}
