//! The events behind fences. They are reused and never destroyed, so that dropping one needs no driver call.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Device;
use crate::backend::{EventHandle, EventOptions, StreamHandle};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Events {
    spare: Arc<Mutex<Vec<EventHandle>>>,
    made: AtomicU64,
}

pub(super) struct Event {
    pub handle: EventHandle,
    /// Where it goes back to; `None` once destroyed.
    spare: Option<Arc<Mutex<Vec<EventHandle>>>>,
}

impl Drop for Event {
    fn drop(&mut self) {
        self.spare.iter().for_each(|spare| spare.lock().push(self.handle));
    }
}

impl Device {
    pub(super) fn take_event(&self) -> Result<Event> {
        let spare = self.events.spare.lock().pop();
        let handle = spare.map_or_else(|| self.backend.create_event(EventOptions::default()), Ok)?;
        if spare.is_none() {
            self.events.made.fetch_add(1, Relaxed);
        }
        Ok(Event { handle, spare: Some(self.events.spare.clone()) })
    }

    /// Fails on a stream that is capturing a graph, and leaves the capture whole.
    pub(super) fn record_event(&self, stream: StreamHandle) -> Result<Arc<Event>> {
        if self.backend.is_capturing(stream)? {
            return Err(Error::capturing());
        }
        let mut event = self.take_event()?;
        self.backend.record(event.handle, stream)?;
        // Asked again, since another thread may begin a capture at any time. The event is then part of it.
        if stream != StreamHandle::Legacy && self.backend.is_capturing(stream)? {
            event.spare = None;
            self.events.made.fetch_sub(1, Relaxed);
            return self.backend.destroy_event(event.handle).and(Err(Error::capturing()));
        }
        Ok(Arc::new(event))
    }

    /// How many events the fences have needed: the most that were ever in use at once.
    pub fn events_made(&self) -> u64 {
        self.events.made.load(Relaxed)
    }
}
