//! A resource over the checker, whose every block is written as soon as it is allocated.

use std::sync::Arc;

use rmm_checker::Checker;
use rmm_core::backend::{MemoryKind, PoolExport};
use rmm_core::placement::Extent;
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::resources::{DirectResource, DriverPoolResource};
use rmm_core::{MemoryResource, Result, Stream};

pub const CHUNK: u64 = 16 << 10;
const DEVICE: u64 = 1024 * CHUNK;

pub struct Rig<R> {
    pub checker: Arc<Checker>,
    pub resource: Arc<R>,
}

impl Rig<Pool> {
    pub fn pool(remap: bool, initial: u64, maximum: u64) -> Self {
        let (checker, device) = Checker::new(DEVICE, Some(CHUNK));
        let upstream = Arc::new(DirectResource::new(device, MemoryKind::Device));
        let options = PoolOptions { remap, upkeep_thread: false, ..PoolOptions::new(initial, maximum) };
        Self { checker, resource: Arc::new(Pool::new(upstream, options).unwrap()) }
    }
}

impl Rig<DriverPoolResource> {
    pub fn driver_pool() -> Self {
        let (checker, device) = Checker::new(DEVICE, None);
        Self {
            checker,
            resource: Arc::new(DriverPoolResource::new(device, CHUNK, CHUNK, PoolExport::Never).unwrap()),
        }
    }
}

impl<R: MemoryResource> Rig<R> {
    pub fn stream(&self) -> Stream {
        self.resource.device().create_stream(true).unwrap()
    }

    /// Panics unless the write is ordered after all earlier ones to the same bytes.
    pub fn take(&self, size: u64, stream: Stream) -> Result<Extent> {
        let address = self.resource.allocate(size, stream)?;
        self.resource.device().try_on(stream, |handle| self.checker.touch(address, size, handle)).unwrap();
        Ok(Extent::at(address, size))
    }

    pub fn free(&self, block: Extent, stream: Stream) {
        self.resource.deallocate(block.start, block.len(), stream).unwrap();
    }

    /// Leaves free memory with work still queued on it.
    pub fn dirty(&self, size: u64, stream: Stream) {
        self.free(self.take(size, stream).unwrap(), stream);
    }
}
