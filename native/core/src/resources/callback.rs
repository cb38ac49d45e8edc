//! Memory from a user's own functions.

use std::sync::Arc;

use crate::backend::StreamHandle;
use crate::error::Bytes;
use crate::placement::ALIGNMENT;
use crate::{Device, Error, MemoryResource, Result, Stream};

/// The stream is alive, and usable from the calling thread, during each call.
pub trait Callbacks: Send + Sync + 'static {
    /// Returns 0 when out of memory.
    fn allocate(&self, size: u64, stream: Stream, handle: StreamHandle) -> Result<u64>;
    fn deallocate(&self, address: u64, size: u64, stream: Stream, handle: StreamHandle) -> Result<()>;
}

pub struct CallbackResource {
    device: Arc<Device>,
    callbacks: Arc<dyn Callbacks>,
}

impl CallbackResource {
    pub fn new(device: Arc<Device>, callbacks: impl Callbacks) -> Self {
        Self { device, callbacks: Arc::new(callbacks) }
    }
}

impl MemoryResource for CallbackResource {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        if size == 0 {
            return Ok(0);
        }
        match self.device.on(stream, |handle| self.callbacks.allocate(size, stream, handle))? {
            0 => {
                Err(Error::OutOfMemory(format!("requested {}, but the callback has no memory", Bytes(size))))
            }
            address if address.is_multiple_of(ALIGNMENT) => Ok(address),
            address => {
                self.deallocate(address, size, stream)?;
                Err(Error::InvalidArgument(format!(
                    "the callback returned {address:#x}, which is not 256-byte aligned"
                )))
            }
        }
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        self.device
            .try_on(stream, |handle| self.callbacks.deallocate(address, size, stream, handle))
            .unwrap_or_else(|| {
                // The callback cannot be given the block's stream, so it gets the block with no work left on it.
                let (device, callbacks) = (self.device.clone(), self.callbacks.clone());
                self.device.now_or_after_captures(move || {
                    device.synchronize()?;
                    callbacks.deallocate(address, size, Stream::LEGACY, StreamHandle::Legacy)
                })
            })
    }

    fn device(&self) -> &Arc<Device> {
        &self.device
    }

    fn is_stream_ordered(&self) -> bool {
        true
    }
}
