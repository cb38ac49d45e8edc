//! Events that users hold by number, so that a closed one is an error.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;
use rmm_core::backend::{EventHandle, EventOptions};
use rmm_core::{Device, Error, Result};

static EVENTS: RwLock<BTreeMap<u64, Arc<Event>>> = RwLock::new(BTreeMap::new());

/// Destroyed once it is closed and the calls that are using it have returned.
pub struct Event {
    pub device: Arc<Device>,
    pub handle: EventHandle,
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Err(error) = self.device.backend().destroy_event(self.handle) {
            log::warn!("could not destroy an event: {error}");
        }
    }
}

pub fn create(device: &Arc<Device>, options: EventOptions) -> Result<u64> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let event = Event { handle: device.backend().create_event(options)?, device: device.clone() };
    let number = NEXT.fetch_add(1, Relaxed);
    EVENTS.write().insert(number, Arc::new(event));
    Ok(number)
}

pub fn get(number: u64) -> Result<Arc<Event>> {
    EVENTS.read().get(&number).cloned().ok_or_else(|| Error::Closed("the event is closed".into()))
}

pub fn close(number: u64) {
    let _destroyed_after_the_lock = EVENTS.write().remove(&number);
}
