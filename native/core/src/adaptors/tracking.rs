//! The head of a chain: it counts live bytes and their peaks, and has the log, the observers and the failure handlers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::allocation_log::AllocationLog;
use crate::hooks::{FailureHandlers, News, Observers};
use crate::ledger::Ledger;
use crate::pool::Pool;
use crate::{Error, MemoryResource, Resource, Result, Stream, chain};

pub struct TrackingAdaptor {
    upstream: Resource,
    pub(super) ledger: Ledger,
    /// Every installed chain has a tracker, so logging can be switched on here under live blocks and handlers.
    pub log: AllocationLog,
    /// A block passes its tracker whatever has been put over that since, so its free reaches the present ones.
    pub observers: Arc<Observers>,
    pub handlers: FailureHandlers,
    shutting_down: AtomicBool,
    closed: AtomicBool,
}

impl TrackingAdaptor {
    pub fn new(upstream: Resource) -> Self {
        let (ledger, log, observers, handlers) = Default::default();
        for pool in chain::layers(&upstream).filter_map(chain::downcast::<Pool>) {
            let mut slots = pool.observers.lock();
            slots.retain(|slot| slot.strong_count() > 0);
            slots.push(Arc::downgrade(&observers));
        }
        Self { upstream, ledger, log, observers, handlers, shutting_down: false.into(), closed: false.into() }
    }

    /// Allocations fail while this is set. It stays set on a tracker that the shutdown has closed.
    pub fn set_shutting_down(&self, under_way: bool) {
        self.shutting_down.store(under_way || self.closed.load(SeqCst), SeqCst);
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
        let address = self.handlers.retry(size, || self.log.allocate(&self.upstream, size, stream))?;
        if let Some(change) = self.ledger.charge(size).expect("a ledger without a limit refuses nothing") {
            // The block is whole, and is worth more than the news.
            let _ = self.observers.tell(News::Counted(change));
        }
        // Read last: either the shutdown sees this call, or this call sees the shutdown.
        if self.shutting_down.load(SeqCst) {
            return self
                .deallocate(address, size, stream)
                .and(Err(Error::Closed("RMM is being shut down".into())));
        }
        Ok(address)
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        // First, or a thread that reuses the block could count it twice and set a false peak.
        let Some(change) = self.ledger.refund(size) else {
            return self.log.deallocate(&self.upstream, address, size, stream);
        };
        let freed = self.log.deallocate(&self.upstream, address, size, stream);
        freed.and(self.observers.tell(News::Counted(change)))
    }

    fn close(&self) -> Result<()> {
        self.closed.store(true, SeqCst);
        self.log.close();
        Ok(())
    }

    super::wraps_upstream!();
}
