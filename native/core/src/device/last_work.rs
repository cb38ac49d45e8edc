//! An event behind the last work of each stream that we have closed, so that memory which was freed there does not have
//! to wait for the whole device.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Device;
use super::events::Event;
use crate::Result;
use crate::backend::StreamHandle;
use crate::error::unless_exiting;
use crate::stream::StreamId;

#[derive(Clone)]
pub(super) enum LastWork {
    Done,
    Before(Arc<Event>),
    /// The stream is not ours, or a call or a graph capture was using it when it was closed.
    Unknown,
}

/// A closed stream that is not listed has finished its work.
#[derive(Default)]
pub(super) struct ClosedStreams(Mutex<Listing>);

#[derive(Default)]
struct Listing {
    streams: HashMap<StreamId, LastWork>,
    /// The list is weeded each time that it has doubled.
    len_when_weeded: usize,
}

impl Device {
    /// For a stream that is not open.
    pub(super) fn last_work_of(&self, id: StreamId) -> LastWork {
        match self.has_made(id) {
            true => self.closed.0.lock().streams.get(&id).cloned().unwrap_or(LastWork::Done),
            false => LastWork::Unknown,
        }
    }

    /// Comes before anyone can see that the stream is no longer open.
    pub(super) fn note_closing(&self, id: StreamId) {
        self.closed.0.lock().streams.insert(id, LastWork::Unknown);
    }

    /// No call is using the stream, and none can any more.
    pub(super) fn record_last_work(&self, id: StreamId, handle: u64) -> Result<()> {
        let event = match self.record_event(StreamHandle::Explicit(handle)) {
            Ok(event) => event,
            Err(error) if error.is_capturing() => return Ok(()),
            Err(error) => return unless_exiting(Err(error)),
        };
        let mut listing = self.closed.0.lock();
        listing.streams.insert(id, LastWork::Before(event));
        if listing.streams.len() <= 2 * listing.len_when_weeded {
            return Ok(());
        }
        let listed = listing.streams.clone();
        listing.len_when_weeded = listed.len();
        drop(listing);
        let mut done = Vec::new();
        for (id, work) in listed {
            if let LastWork::Before(event) = work {
                done.extend(self.backend.is_complete(event.handle)?.then_some(id));
            }
        }
        let mut listing = self.closed.0.lock();
        done.iter().for_each(|id| drop(listing.streams.remove(id)));
        listing.len_when_weeded = listing.streams.len();
        Ok(())
    }
}
