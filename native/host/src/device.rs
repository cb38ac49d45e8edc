//! The state of one device. The modules that implement the backend's traits share it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use rmm_core::backend::{EventHandle, PoolHandle};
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
    pub fn free_bytes(&self, heap: &Heap) -> u64 {
        self.capacity - heap.used[self.ordinal as usize] - heap.pools.idle_bytes(self.ordinal)
    }

    /// Takes `size` bytes of the capacity for whatever `make` makes, first from the idle memory of `pool`. Where too
    /// little is free, every driver pool gives up its idle memory, as on a GPU.
    pub fn within_capacity<T>(
        &self,
        size: u64,
        pool: Option<PoolHandle>,
        make: impl FnOnce(&mut Heap) -> Result<T>,
    ) -> Result<T> {
        let mut heap = self.heap.lock();
        if size > self.capacity - heap.used[self.ordinal as usize] {
            let capacity = Bytes(self.capacity);
            return Err(Error::OutOfMemory(format!(
                "the host backend's capacity of {capacity} does not allow it"
            )));
        }
        pool.inspect(|&pool| heap.pools.take_idle(pool, size));
        if size > self.free_bytes(&heap) {
            heap.pools.release_idle(self.ordinal);
        }
        let made = make(&mut heap)?;
        heap.used[self.ordinal as usize] += size;
        Ok(made)
    }
}
