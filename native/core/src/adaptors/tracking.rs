//! Counts live bytes and their peaks.

use std::sync::Arc;

use super::AllocationLog;
use crate::ledger::Ledger;
use crate::{MemoryResource, Result, Stream};

pub struct TrackingAdaptor {
    upstream: Arc<dyn MemoryResource>,
    pub(super) ledger: Ledger,
    /// Every installed chain has a tracker, so logging can be switched on here under live blocks and handlers.
    pub log: AllocationLog,
}

impl TrackingAdaptor {
    pub fn new(upstream: Arc<dyn MemoryResource>) -> Self {
        Self { upstream, ledger: Ledger::with_peaks(), log: AllocationLog::default() }
    }

    pub fn total(&self) -> u64 {
        self.ledger.live()
    }

    pub fn peak(&self) -> u64 {
        self.ledger.peak()
    }

    /// The highest value of a signed counter that follows the total.
    pub fn scoped_peak(&self) -> i64 {
        self.ledger.scoped_peak()
    }

    /// Sets that counter and its peak to `value`.
    pub fn reset_scope(&self, value: i64) {
        self.ledger.reset_scope(value);
    }
}

impl MemoryResource for TrackingAdaptor {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        let address = self.log.allocate(&*self.upstream, size, stream)?;
        self.ledger.charge(size).expect("a ledger without a limit refuses nothing");
        Ok(address)
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        // First, or a thread that reuses the block could count it twice and set a false peak.
        self.ledger.refund(size);
        self.log.deallocate(&*self.upstream, address, size, stream)
    }

    fn close(&self) -> Result<()> {
        self.log.close();
        Ok(())
    }

    super::wraps_upstream!();
}
