//! An event behind the last work of each stream that we have closed, so that memory which was freed there does not have
//! to wait for the whole device.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::Device;
use super::events::Event;
use crate::Result;
use crate::backend::StreamHandle;
use crate::error::unless_exiting;
use crate::stream::StreamId;

pub(super) enum LastWork {
    Done,
    Before(Arc<Event>),
    Unknown,
}

/// A closed stream that is not listed has finished its work.
#[derive(Default)]
pub(super) struct ClosedStreams(Mutex<Listing>);

#[derive(Default)]
struct Listing {
    /// Those that a running call is still using, or whose end no event could be recorded behind.
    unrecorded: HashSet<StreamId>,
    recorded: HashMap<StreamId, Arc<Event>>,
    /// `recorded` is weeded each time that it has doubled.
    len_when_weeded: usize,
}

impl Device {
    /// For a stream that is not open.
    pub(super) fn last_work_of(&self, id: StreamId) -> LastWork {
        let listing = self.closed.0.lock();
        match self.has_made(id) && !listing.unrecorded.contains(&id) {
            true => listing.recorded.get(&id).cloned().map_or(LastWork::Done, LastWork::Before),
            false => LastWork::Unknown,
        }
    }

    /// Comes before anyone can see that the stream is no longer open.
    pub(super) fn note_closing(&self, id: StreamId) {
        self.closed.0.lock().unrecorded.insert(id);
    }

    /// No call is using the stream, and none can any more.
    pub(super) fn record_last_work(&self, id: StreamId, handle: u64) -> Result<()> {
        let event = match self.record_event(StreamHandle::Explicit(handle)) {
            Ok(event) => event,
            Err(error) if error.is_capturing() => return Ok(()),
            Err(error) => return unless_exiting(Err(error)),
        };
        let mut listing = self.closed.0.lock();
        listing.unrecorded.remove(&id);
        listing.recorded.insert(id, event);
        if listing.recorded.len() <= 2 * listing.len_when_weeded {
            return Ok(());
        }
        let listed = listing.recorded.clone();
        listing.len_when_weeded = listed.len();
        drop(listing);
        let mut done = Vec::new();
        for (id, event) in &listed {
            done.extend(self.backend.is_complete(event.handle)?.then_some(id));
        }
        let mut listing = self.closed.0.lock();
        listing.len_when_weeded = listed.len() - done.len();
        done.into_iter().for_each(|id| drop(listing.recorded.remove(id)));
        Ok(())
    }
}
