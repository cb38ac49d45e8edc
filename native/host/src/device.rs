//! The state of one device. The modules that implement the backend's traits share it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use rmm_core::backend::EventHandle;
use rmm_core::error::Bytes;
use rmm_core::{Error, Result};

use crate::heap::Heap;
use crate::scheduler::{Queue, Scheduler, Ticket};

pub struct HostDevice {
    pub ordinal: u32,
    pub capacity: u64,
    pub heap: Arc<Mutex<Heap>>,
    pub scheduler: Arc<Scheduler>,
    pub handles: Mutex<Handles>,
    /// All devices of the platform, whose events its streams can wait for.
    pub peers: Arc<Mutex<Vec<Weak<HostDevice>>>>,
}

#[derive(Default)]
pub struct Handles {
    pub streams: HashMap<u64, Queue>,
    /// Given out again at once, as CUDA does.
    pub destroyed_streams: Vec<u64>,
    pub events: HashMap<EventHandle, Vec<Ticket>>,
    /// For events with timing: when the last recording completed, once it has.
    pub times: HashMap<EventHandle, Arc<OnceLock<Instant>>>,
}

impl HostDevice {
    /// Takes `size` bytes of the capacity for whatever `make` makes.
    pub fn within_capacity<T>(&self, size: u64, make: impl FnOnce(&mut Heap) -> Result<T>) -> Result<T> {
        let mut heap = self.heap.lock();
        if size > self.capacity - heap.used[self.ordinal as usize] {
            let capacity = Bytes(self.capacity);
            return Err(Error::OutOfMemory(format!(
                "the host backend's capacity of {capacity} does not allow it"
            )));
        }
        let made = make(&mut heap)?;
        heap.used[self.ordinal as usize] += size;
        Ok(made)
    }
}
