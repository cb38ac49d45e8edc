//! Points in a device's queued work.

use std::sync::Arc;

use super::Device;
use super::events::Event;
use super::last_work::LastWork;
use crate::{Result, Stream};

impl Device {
    /// Marks the work queued on `stream` so far; that of others too if the stream is out of reach. It fails rather than
    /// break a graph capture.
    pub fn fence(self: &Arc<Self>, stream: Stream) -> Result<Fence> {
        self.fence_stream(stream).unwrap_or_else(|| self.fence_device(stream))
    }

    /// `None` where a fence would wait for the device, or cannot be had while a graph may be being captured.
    pub(crate) fn try_fence(self: &Arc<Self>, stream: Stream) -> Result<Option<Fence>> {
        let may_widen = || !self.blocks_to_fence(stream);
        match self.fence_stream(stream).or_else(|| may_widen().then(|| self.fence_device(stream))) {
            Some(Err(error)) if error.is_capturing() => Ok(None),
            outcome => outcome.transpose(),
        }
    }

    /// Whether [`Self::fence`] would have to wait for the device.
    pub(crate) fn blocks_to_fence(&self, stream: Stream) -> bool {
        self.backend.blocks_to_record_device()
            && stream.widened() == Stream::UNKNOWN
            && self.try_on(stream, |_| ()).is_none()
    }

    /// `None` if the stream is out of reach.
    fn fence_stream(self: &Arc<Self>, stream: Stream) -> Option<Result<Fence>> {
        let event = match self.try_on(stream, |handle| self.record_event(handle)) {
            Some(recorded) => recorded.map(Some),
            None => match self.last_work_of(stream.id) {
                LastWork::Done => Ok(None),
                LastWork::Before(event) => Ok(Some(event)),
                LastWork::Unknown => return None,
            },
        };
        Some(event.map(|event| Fence { event, device: self.clone() }))
    }

    fn fence_device(self: &Arc<Self>, stream: Stream) -> Result<Fence> {
        let event = self.take_event()?;
        self.unless_capturing(|| {
            match self.backend.blocks_to_record_device() && stream.widened() == Stream::ANY_OWN {
                true => self.record_own_streams(event.handle),
                false => self.backend.record_device(event.handle),
            }
        })?;
        Ok(Fence { event: Some(Arc::new(event)), device: self.clone() })
    }
}

/// A point in queued work that others can wait for.
#[derive(Clone)]
pub struct Fence {
    /// `None` if the work was known to be done.
    event: Option<Arc<Event>>,
    device: Arc<Device>,
}

impl Fence {
    pub fn is_passed(&self) -> Result<bool> {
        self.event.as_ref().map_or(Ok(true), |event| self.device.backend.is_complete(event.handle))
    }

    /// Orders `stream`'s later work behind the fence. The caller does not block, unless the stream is the legacy one
    /// and using it would break a graph capture.
    pub fn hold(&self, stream: Stream) -> Result<()> {
        self.hold_on(&self.device, stream)
    }

    /// The same for a stream of any device.
    pub fn hold_on(&self, device: &Device, stream: Stream) -> Result<()> {
        let Some(event) = &self.event else { return Ok(()) };
        device.on(stream, |handle| match device.would_break_a_capture(handle)? {
            true => self.block_until_passed(),
            false => device.backend.wait(handle, event.handle),
        })
    }

    pub fn block_until_passed(&self) -> Result<()> {
        self.event.as_ref().map_or(Ok(()), |event| self.device.backend.synchronize_event(event.handle))
    }
}
