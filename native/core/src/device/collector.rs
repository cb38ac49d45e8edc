//! For drivers that cannot record the whole device: a stream, the *collector*, is made to wait for all of ours.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use super::Device;
use super::owned_stream::OwnedStream;
use crate::backend::{EventHandle, StreamHandle};
use crate::error::unless_exiting;
use crate::{Error, Result};

impl Device {
    pub(super) fn collect_closing(&self, owned: &Arc<OwnedStream>) -> Result<()> {
        let mut closing = self.closing.lock();
        closing.retain(|earlier| earlier.strong_count() > 0);
        closing.push(Arc::downgrade(owned));
        drop(closing);
        owned.is_collected.store(true, SeqCst);
        self.collect_last_work(owned)
    }

    pub(super) fn collect_last_work(&self, owned: &OwnedStream) -> Result<()> {
        let handle = StreamHandle::Explicit(owned.handle);
        let collected = self.take_event().and_then(|event| self.collect([handle], event.handle).map(drop));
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
            // The collector would join the capture.
            if self.backend.is_capturing(stream)? {
                return Err(Error::capturing());
            }
            self.backend.record(event, stream)?;
            self.backend.wait(collector, event)?;
        }
        Ok(collector)
    }

    pub(super) fn record_own_streams(&self, event: EventHandle) -> Result<()> {
        let mut usable: Vec<_> = self.streams.read().values().cloned().collect();
        usable.extend(self.closing.lock().iter().filter_map(Weak::upgrade));
        let handles = usable.iter().map(|owned| StreamHandle::Explicit(owned.handle));
        self.backend.record(event, self.collect(handles.chain([StreamHandle::Legacy]), event)?)
    }
}
