//! Logs every operation.

use super::allocation_log::{AllocationLog, LogTarget};
use crate::{MemoryResource, Resource, Result, Stream};

pub struct LoggingAdaptor {
    upstream: Resource,
    pub log: AllocationLog,
}

impl LoggingAdaptor {
    pub fn new(upstream: Resource, target: LogTarget, flush_every_row: bool) -> Result<Self> {
        let log = AllocationLog::default();
        log.start(target, flush_every_row)?;
        Ok(Self { upstream, log })
    }
}

impl MemoryResource for LoggingAdaptor {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        self.log.allocate(&self.upstream, size, stream)
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        self.log.deallocate(&self.upstream, address, size, stream)
    }

    fn close(&self) -> Result<()> {
        self.log.close();
        Ok(())
    }

    super::wraps_upstream!();
}
