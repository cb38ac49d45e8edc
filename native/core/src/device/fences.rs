//! Points in a device's queued work.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Device;
use crate::backend::{EventHandle, EventOptions};
use crate::{Result, Stream};

impl Device {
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

    pub(super) fn take_event(&self) -> Result<EventHandle> {
        let spare = self.spare_events.lock().pop();
        let event = spare.map_or_else(|| self.backend.create_event(EventOptions::default()), Ok)?;
        if spare.is_none() {
            self.events_made.fetch_add(1, Relaxed);
        }
        Ok(event)
    }

    /// How many events the fences have needed: the most that were ever in use at once.
    pub fn events_made(&self) -> u64 {
        self.events_made.load(Relaxed)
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
