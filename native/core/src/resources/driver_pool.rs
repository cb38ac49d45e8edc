//! The driver's own stream-ordered pool.

use std::sync::Arc;

use parking_lot::RwLock;

use super::direct::explain;
use crate::backend::PoolHandle;
use crate::resource::ALIGNMENT;
use crate::{Device, Error, MemoryResource, Result, Stream};

pub struct DriverPoolResource {
    device: Arc<Device>,
    /// `None` once closed. The driver keeps the memory until the last block is freed.
    pool: RwLock<Option<PoolHandle>>,
    /// Carries the frees whose own stream is out of reach.
    spare_stream: Stream,
}

impl DriverPoolResource {
    /// Makes the driver obtain `primed_size` bytes now, and keep up to `release_threshold` when idle.
    pub fn new(device: Arc<Device>, primed_size: u64, release_threshold: u64, fabric: bool) -> Result<Self> {
        let spare_stream = device.create_stream(true)?;
        let resource = Self { device, pool: RwLock::new(None), spare_stream };
        *resource.pool.write() = Some(resource.device.backend().create_pool(release_threshold, fabric)?);
        // Some drivers refuse fabric memory only at the first allocation, so there always is one.
        let size = primed_size.max(ALIGNMENT);
        let address = resource.allocate(size, spare_stream)?;
        resource.deallocate(address, size, spare_stream)?;
        resource.device.fence(spare_stream)?.block_until_passed()?;
        Ok(resource)
    }

    fn with_pool<T>(&self, action: impl FnOnce(PoolHandle) -> Result<T>) -> Result<T> {
        let pool = self.pool.read();
        action(pool.ok_or_else(|| Error::Closed("the async resource is closed".into()))?)
    }

    fn free_behind_everything(&self, address: u64) -> Result<()> {
        let backend = self.device.backend();
        let fenced = self.device.fence(Stream::UNKNOWN).and_then(|fence| fence.hold(self.spare_stream));
        if fenced.is_err() {
            backend.synchronize_device()?;
        }
        fenced.and(self.device.on(self.spare_stream, |handle| backend.pool_free(address, handle)))
    }
}

impl MemoryResource for DriverPoolResource {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        if size == 0 {
            return Ok(0);
        }
        let backend = self.device.backend();
        self.with_pool(|pool| self.device.on(stream, |handle| backend.pool_allocate(pool, size, handle)))
            .map_err(|error| explain(error, size, &self.device))
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        self.device
            .try_on(stream, |handle| self.device.backend().pool_free(address, handle))
            .unwrap_or_else(|| self.free_behind_everything(address))
    }

    fn device(&self) -> &Arc<Device> {
        &self.device
    }

    fn is_stream_ordered(&self) -> bool {
        true
    }

    fn trim(&self, keep: u64) -> Result<u64> {
        // The driver releases only what it has seen the host wait for. Waiting may itself release
        // memory above the threshold, which is then not counted.
        self.device.backend().synchronize_device()?;
        self.with_pool(|pool| self.device.backend().trim_pool(pool, keep))
    }

    fn close(&self) -> Result<()> {
        let mut pool = self.pool.write();
        pool.map_or(Ok(()), |handle| self.device.backend().destroy_pool(handle))?;
        *pool = None;
        Ok(())
    }
}

impl Drop for DriverPoolResource {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            log::warn!("could not destroy the driver's pool: {error}");
        }
        self.device.close_stream(self.spare_stream.id);
    }
}
