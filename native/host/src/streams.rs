//! Stream and event handles, and the work that can be queued.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use rmm_core::backend::{EventHandle, EventOptions, StreamHandle, Streams};
use rmm_core::{Error, Fault, Result};

use crate::device::HostDevice;
use crate::heap::invalid_value;
use crate::mapping::Mapping;
use crate::scheduler::{Queue, Ticket, Work};

fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn invalid_handle(what: &str, handle: u64) -> Error {
    Error::device(Fault::InvalidHandle, format!("{handle:#x} is not a live {what}"))
}

impl HostDevice {
    fn queue(&self, stream: StreamHandle) -> Result<Queue> {
        thread_local!(static OWN_SERIAL: u64 = next_serial());
        match stream {
            StreamHandle::Legacy => Ok(Queue::Legacy),
            StreamHandle::PerThread => Ok(Queue::Blocking(OWN_SERIAL.with(|serial| *serial))),
            StreamHandle::Explicit(handle) => self
                .handles
                .lock()
                .streams
                .get(&handle)
                .copied()
                .ok_or_else(|| invalid_handle("stream", handle)),
        }
    }

    fn submit(&self, stream: StreamHandle, after: &[Ticket], work: Work) -> Result<Ticket> {
        let queue = self.queue(stream)?;
        self.scheduler
            .submit(queue, after, work)
            .map_err(|error| Error::io("cannot start a stream's thread", error))
    }

    fn with_event<T>(&self, event: EventHandle, action: impl FnOnce(&mut Vec<Ticket>) -> T) -> Result<T> {
        self.handles.lock().events.get_mut(&event).map(action).ok_or_else(|| invalid_handle("event", event.0))
    }

    fn captured_by(&self, event: EventHandle) -> Result<Vec<Ticket>> {
        self.with_event(event, |tickets| tickets.clone())
    }

    fn wait_for_peer(&self, stream: StreamHandle, event: EventHandle) -> Result<()> {
        let peers: Vec<_> = self.peers.lock().iter().filter_map(Weak::upgrade).collect();
        let found =
            peers.iter().find_map(|peer| Some((peer.scheduler.clone(), peer.captured_by(event).ok()?)));
        let (scheduler, tickets) = found.ok_or_else(|| invalid_handle("event", event.0))?;
        self.submit(stream, &[], Box::new(move || scheduler.are_finished(&tickets))).map(drop)
    }

    pub(crate) fn completion_time(&self, event: EventHandle) -> Result<Instant> {
        let time = self
            .handles
            .lock()
            .times
            .get(&event)
            .cloned()
            .ok_or_else(|| invalid_handle("event with timing", event.0))?;
        time.get()
            .copied()
            .ok_or_else(|| invalid_value("the event has not been recorded, or has not completed".into()))
    }

    fn device_accessible(&self, address: u64, size: u64) -> Result<Arc<Mapping>> {
        let located = self.heap.lock().locate(address, size)?;
        located.ok_or_else(|| invalid_value(format!("{address:#x} is neither device nor pinned memory")))
    }
}

impl Streams for HostDevice {
    fn create_stream(&self, non_blocking: bool) -> Result<u64> {
        let serial = next_serial();
        let mut handles = self.handles.lock();
        // A readable address, like the driver's handles. Reuse bounds the leak.
        let fresh = || std::ptr::from_mut(Box::leak(Box::new(0u64))) as u64;
        let handle = handles.destroyed_streams.pop().unwrap_or_else(fresh);
        handles
            .streams
            .insert(handle, if non_blocking { Queue::NonBlocking(serial) } else { Queue::Blocking(serial) });
        Ok(handle)
    }

    fn destroy_stream(&self, handle: u64) -> Result<()> {
        let mut handles = self.handles.lock();
        handles.streams.remove(&handle).ok_or_else(|| invalid_handle("stream", handle))?;
        handles.destroyed_streams.push(handle);
        Ok(())
    }

    fn stream_serial(&self, handle: u64) -> Result<u64> {
        match self.queue(StreamHandle::Explicit(handle))? {
            Queue::Legacy => Ok(0),
            Queue::Blocking(serial) | Queue::NonBlocking(serial) => Ok(serial),
        }
    }

    fn synchronize_stream(&self, stream: StreamHandle) -> Result<()> {
        self.scheduler.block_until_finished(&self.scheduler.outstanding(Some(self.queue(stream)?)));
        Ok(())
    }

    fn synchronize_device(&self) -> Result<()> {
        self.scheduler.block_until_finished(&self.scheduler.outstanding(None));
        Ok(())
    }

    fn create_event(&self, options: EventOptions) -> Result<EventHandle> {
        let event = EventHandle(next_serial());
        let mut handles = self.handles.lock();
        handles.events.insert(event, Vec::new());
        handles.times.extend(options.timing.then(|| (event, Arc::default())));
        Ok(event)
    }

    fn destroy_event(&self, event: EventHandle) -> Result<()> {
        let mut handles = self.handles.lock();
        handles.times.remove(&event);
        handles.events.remove(&event).map(drop).ok_or_else(|| invalid_handle("event", event.0))
    }

    fn record(&self, event: EventHandle, stream: StreamHandle) -> Result<()> {
        let fresh = |time: &mut Arc<OnceLock<Instant>>| {
            *time = Arc::default();
            time.clone()
        };
        let time = self.handles.lock().times.get_mut(&event).map(fresh);
        if let Some(time) = time {
            self.submit(stream, &[], Box::new(move || time.set(Instant::now()).is_ok()))?;
        }
        let outstanding = self.scheduler.outstanding(Some(self.queue(stream)?));
        self.with_event(event, |tickets| *tickets = outstanding)
    }

    fn record_device(&self, event: EventHandle) -> Result<()> {
        let outstanding = self.scheduler.outstanding(None);
        self.with_event(event, |tickets| *tickets = outstanding)
    }

    fn wait(&self, stream: StreamHandle, event: EventHandle) -> Result<()> {
        let Ok(tickets) = self.captured_by(event) else { return self.wait_for_peer(stream, event) };
        if self.scheduler.are_finished(&tickets) {
            return self.queue(stream).map(drop);
        }
        self.submit(stream, &tickets, Box::new(|| true)).map(drop)
    }

    fn is_complete(&self, event: EventHandle) -> Result<bool> {
        Ok(self.scheduler.are_finished(&self.captured_by(event)?))
    }

    fn synchronize_event(&self, event: EventHandle) -> Result<()> {
        self.scheduler.block_until_finished(&self.captured_by(event)?);
        Ok(())
    }

    fn copy(&self, target: u64, source: u64, size: u64, stream: StreamHandle) -> Result<()> {
        let mut heap = self.heap.lock();
        let mappings = [heap.locate(target, size)?, heap.locate(source, size)?];
        drop(heap);
        let pageable = mappings.iter().any(Option::is_none);
        let work = move || {
            let _alive = &mappings;
            // SAFETY: each range is in a mapping held here, or is the caller's own memory, and then the
            // caller is blocked below. Unordered jobs may race, as on a GPU, but only on plain bytes.
            unsafe { std::ptr::copy(source as *const u8, target as *mut u8, size as usize) };
            true
        };
        let ticket = self.submit(stream, &[], Box::new(work))?;
        if pageable {
            self.scheduler.block_until_finished(&[ticket]);
        }
        Ok(())
    }

    fn fill(&self, target: u64, value: u8, size: u64, stream: StreamHandle) -> Result<()> {
        let pinned_in_place =
            self.heap.lock().pinned_range_at(target).is_some_and(|range| size <= range.end - target);
        let mapping = if pinned_in_place { None } else { Some(self.device_accessible(target, size)?) };
        let work = move || {
            let _alive = &mapping;
            // SAFETY: the range is in a mapping held here, or the caller pinned it and is blocked below.
            unsafe { std::ptr::write_bytes(target as *mut u8, value, size as usize) };
            true
        };
        let ticket = self.submit(stream, &[], Box::new(work))?;
        if pinned_in_place {
            self.scheduler.block_until_finished(&[ticket]);
        }
        Ok(())
    }

    fn wait_for_flag(&self, flag: u64, stream: StreamHandle) -> Result<()> {
        if !flag.is_multiple_of(4) {
            return Err(invalid_value(format!("the flag at {flag:#x} is not aligned")));
        }
        let mapping = self.device_accessible(flag, 4)?;
        let work = move || {
            let _alive = &mapping;
            // SAFETY: the word is aligned and in a mapping held here.
            unsafe { AtomicU32::from_ptr(flag as *mut u32) }.load(Ordering::Acquire) == 1
        };
        self.submit(stream, &[], Box::new(work)).map(drop)
    }
}
