//! A device made of ordinary memory and threads, with a GPU's rules.
//!
//! Memory is real but committed only when touched, streams run behind the caller, and chunks are
//! remapped through a memory file. A wrong address or handle is an error, never a crash.

mod device;
mod driver_pools;
mod heap;
mod mapping;
mod memory;
mod optional;
mod scheduler;
mod streams;

use std::cell::Cell;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rmm_core::Result;
use rmm_core::backend::{Backend, Capturing, Platform, Properties};

use crate::device::HostDevice;
use crate::heap::Heap;

thread_local!(static CURRENT_DEVICE: Cell<u32> = const { Cell::new(0) });

pub struct HostPlatform {
    devices: u32,
    capacity: u64,
    /// Shared, as a GPU's addresses are, so that one device can copy from another.
    heap: Arc<Mutex<Heap>>,
    opened: Arc<Mutex<Vec<Weak<HostDevice>>>>,
}

impl HostPlatform {
    /// Each device has `capacity` bytes.
    pub fn new(devices: u32, capacity: u64) -> Self {
        Self { devices, capacity, heap: Arc::new(Mutex::new(Heap::new(devices))), opened: Arc::default() }
    }
}

impl Platform for HostPlatform {
    fn name(&self) -> &'static str {
        "host"
    }

    fn device_count(&self) -> Result<u32> {
        Ok(self.devices)
    }

    fn properties(&self, ordinal: u32) -> Result<Properties> {
        let mut uuid = *b"rmm-rs host \0\0\0\0";
        uuid[12..].copy_from_slice(&ordinal.to_be_bytes());
        Ok(Properties { uuid, ..Properties::default() })
    }

    fn open(&self, ordinal: u32) -> Result<Arc<dyn Backend>> {
        let device = Arc::new(HostDevice {
            ordinal,
            capacity: self.capacity,
            heap: self.heap.clone(),
            scheduler: Arc::default(),
            handles: Mutex::default(),
            peers: self.opened.clone(),
        });
        self.opened.lock().push(Arc::downgrade(&device));
        Ok(device)
    }

    fn current_device(&self) -> Result<u32> {
        Ok(CURRENT_DEVICE.get())
    }

    fn thread_binding(&self) -> Result<u64> {
        Ok(CURRENT_DEVICE.get().into())
    }

    fn restore_thread_binding(&self, binding: u64) -> Result<()> {
        CURRENT_DEVICE.set(binding as u32);
        Ok(())
    }

    fn driver_version(&self) -> Result<u32> {
        Ok(0)
    }
}

impl Capturing for HostDevice {}

impl Backend for HostDevice {
    fn bind_thread(&self) -> Result<()> {
        CURRENT_DEVICE.set(self.ordinal);
        Ok(())
    }

    fn set_profiling(&self, _: bool) -> Result<()> {
        Ok(())
    }
}
