//! The driver's own stream-ordered pool.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::direct::explain;
use crate::backend::{PoolExport, PoolHandle};
use crate::device::Helpers;
use crate::error::retry_once;
use crate::placement::ALIGNMENT;
use crate::{Device, Error, MemoryResource, Result, Stream};

const OPEN: u64 = 1 << 63;

pub struct DriverPoolResource(Arc<DriverPool>);

/// Frees that have to wait for the end of a graph capture outlive their resource.
struct DriverPool {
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
        let resource = Self(Arc::new(DriverPool { device, pool, users: OPEN.into(), spare_stream }));
        // Some drivers refuse fabric memory only at the first allocation, so there always is one.
        let size = primed_size.max(ALIGNMENT);
        let address = resource.allocate(size, spare_stream)?;
        resource.deallocate(address, size, spare_stream)?;
        resource.device().fence(spare_stream)?.block_until_passed()?;
        Ok(resource)
    }

    /// Returns a new file descriptor for the pool.
    pub fn export(&self) -> Result<i32> {
        self.0.enter()?;
        let descriptor = self.device().backend().export_pool(self.0.pool);
        self.0.leave().and(descriptor)
    }
}

impl DriverPool {
    fn enter(&self) -> Result<()> {
        let entered = self.users.fetch_update(AcqRel, Acquire, |users| (users >= OPEN).then_some(users + 1));
        entered.map(drop).map_err(|_| Error::Closed("the async resource is closed".into()))
    }

    fn leave(&self) -> Result<()> {
        if self.users.fetch_sub(1, AcqRel) == 1 { self.give_up() } else { Ok(()) }
    }

    fn give_up(&self) -> Result<()> {
        let (device, pool) = (self.device.clone(), self.pool);
        let closed = device.close_stream(self.spare_stream.id);
        closed.and(self.device.now_or_after_captures(move || {
            let finished = device.synchronize();
            match finished {
                Err(error) if error.is_capturing() => return Err(error),
                Err(_) => device.backend().synchronize_device()?,
                Ok(()) => {}
            }
            finished.and(retry_once(|| device.backend().destroy_pool(pool)))
        }))
    }

    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        let backend = self.device.backend();
        self.device.on(stream, |handle| {
            if !self.device.would_break_a_capture(handle)? {
                return backend.pool_allocate(self.pool, size, handle);
            }
            self.device.on(self.spare_stream, |spare| {
                let address = backend.pool_allocate(self.pool, size, spare)?;
                let ready = backend.synchronize_stream(spare);
                ready.map(|()| address).or_else(|error| backend.pool_free(address, spare).and(Err(error)))
            })
        })
    }

    /// `None` if the stream cannot be used now.
    fn free_on(&self, address: u64, stream: Stream) -> Option<Result<()>> {
        self.device.try_on(stream, |handle| match self.device.would_break_a_capture(handle) {
            Ok(true) => None,
            asked => Some(self.device.backend().pool_free(address, handle).and(asked.map(drop))),
        })?
    }

    /// A capture leaves everything unchanged.
    fn free_out_of_reach(&self, address: u64, stream: Stream) -> Result<()> {
        let backend = self.device.backend();
        let free = || self.device.on(self.spare_stream, |handle| backend.pool_free(address, handle));
        let freed = match self.device.fence(stream.widened()).and_then(|fence| fence.hold(self.spare_stream))
        {
            Ok(()) => free(),
            Err(error) if error.is_capturing() => return Err(error),
            Err(error) => backend.synchronize_device().and_then(|()| free()).and(Err(error)),
        };
        freed.and(self.leave())
    }
}

impl MemoryResource for DriverPoolResource {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        if size == 0 {
            return Ok(0);
        }
        self.0.enter()?;
        (self
            .device()
            .retry_with_idle_memory(std::ptr::null(), size, || (self.0.allocate(size, stream), Helpers::All)))
        .or_else(|error| self.0.leave().and(Err(explain(error, size, self.device()))))
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        if let Some(freed) = self.0.free_on(address, stream) {
            return freed.and(self.0.leave());
        }
        let pool = self.0.clone();
        self.device().now_or_after_captures(move || pool.free_out_of_reach(address, stream))
    }

    fn device(&self) -> &Arc<Device> {
        &self.0.device
    }

    fn is_stream_ordered(&self) -> bool {
        true
    }

    fn trim(&self, keep: u64) -> Result<Option<u64>> {
        // The driver releases only what it has seen the host wait for. Waiting may itself release
        // memory above the threshold, which is then not counted.
        let device = self.device();
        device.await_captures()?;
        self.0.enter()?;
        let released = device.synchronize().and_then(|()| device.backend().trim_pool(self.0.pool, keep));
        self.0.leave().and(released).map(Some)
    }

    fn close(&self) -> Result<()> {
        if self.0.users.fetch_and(!OPEN, AcqRel) == OPEN { self.0.give_up() } else { Ok(()) }
    }
}

impl Drop for DriverPoolResource {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            log::warn!("could not destroy the driver's pool: {error}");
        }
    }
}
