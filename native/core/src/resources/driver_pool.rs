//! The driver's own stream-ordered pool.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::direct::explain;
use crate::backend::{PoolExport, PoolHandle};
use crate::error::retry_once;
use crate::placement::ALIGNMENT;
use crate::{Device, Error, MemoryResource, Result, Stream};

const OPEN: u64 = 1 << 63;

pub struct DriverPoolResource {
    device: Arc<Device>,
    pool: PoolHandle,
    /// One for each live block and running call, plus [`OPEN`]. Whoever takes it to 0 gives the pool up:
    /// driver 580 crashes if a pool is destroyed while its frees are still queued.
    users: AtomicU64,
    /// Carries the frees whose own stream is out of reach.
    spare_stream: Stream,
}

impl DriverPoolResource {
    /// Makes the driver obtain `primed_size` bytes now, and keep up to `release_threshold` when idle.
    pub fn new(
        device: Arc<Device>,
        primed_size: u64,
        release_threshold: u64,
        export: PoolExport,
    ) -> Result<Self> {
        let spare_stream = device.create_stream(true)?;
        let created = device.backend().create_pool(release_threshold, export);
        let pool = created.inspect_err(|_| drop(device.close_stream(spare_stream.id)))?;
        let resource = Self { device, pool, users: OPEN.into(), spare_stream };
        // Some drivers refuse fabric memory only at the first allocation, so there always is one.
        let size = primed_size.max(ALIGNMENT);
        let address = resource.allocate(size, spare_stream)?;
        resource.deallocate(address, size, spare_stream)?;
        resource.device.fence(spare_stream)?.block_until_passed()?;
        Ok(resource)
    }

    /// Returns a new file descriptor for the pool.
    pub fn export(&self) -> Result<i32> {
        self.enter()?;
        let descriptor = self.device.backend().export_pool(self.pool);
        self.leave().and(descriptor)
    }

    fn enter(&self) -> Result<()> {
        let entered = self.users.fetch_update(AcqRel, Acquire, |users| (users >= OPEN).then_some(users + 1));
        entered.map(drop).map_err(|_| Error::Closed("the async resource is closed".into()))
    }

    fn leave(&self) -> Result<()> {
        if self.users.fetch_sub(1, AcqRel) == 1 { self.give_up_pool() } else { Ok(()) }
    }

    fn give_up_pool(&self) -> Result<()> {
        let backend = self.device.backend();
        let closed = self.device.close_stream(self.spare_stream.id);
        let finished = self.device.synchronize();
        if finished.is_err() {
            backend.synchronize_device()?;
        }
        closed.and(finished).and(retry_once(|| backend.destroy_pool(self.pool)))
    }

    fn free_out_of_reach(&self, address: u64, stream: Stream) -> Result<()> {
        let backend = self.device.backend();
        let fenced = self.device.fence(stream.widened()).and_then(|fence| fence.hold(self.spare_stream));
        if fenced.is_err() {
            self.device.synchronize()?;
        }
        let fenced = fenced.or_else(|error| if error.is_capturing() { Ok(()) } else { Err(error) });
        fenced.and(self.device.on(self.spare_stream, |handle| backend.pool_free(address, handle)))
    }
}

impl MemoryResource for DriverPoolResource {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        if size == 0 {
            return Ok(0);
        }
        let backend = self.device.backend();
        self.enter()?;
        self.device
            .on(stream, |handle| backend.pool_allocate(self.pool, size, handle))
            .or_else(|error| self.leave().and(Err(explain(error, size, &self.device))))
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        let freed = self
            .device
            .try_on(stream, |handle| self.device.backend().pool_free(address, handle))
            .unwrap_or_else(|| self.free_out_of_reach(address, stream));
        freed.and(self.leave())
    }

    fn device(&self) -> &Arc<Device> {
        &self.device
    }

    fn is_stream_ordered(&self) -> bool {
        true
    }

    fn trim(&self, keep: u64) -> Result<Option<u64>> {
        // The driver releases only what it has seen the host wait for. Waiting may itself release
        // memory above the threshold, which is then not counted.
        let backend = self.device.backend();
        self.enter()?;
        let released = self.device.synchronize().and_then(|()| backend.trim_pool(self.pool, keep));
        self.leave().and(released).map(Some)
    }

    fn close(&self) -> Result<()> {
        if self.users.fetch_and(!OPEN, AcqRel) == OPEN { self.give_up_pool() } else { Ok(()) }
    }
}

impl Drop for DriverPoolResource {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            log::warn!("could not destroy the driver's pool: {error}");
        }
    }
}
