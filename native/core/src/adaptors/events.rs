//! Tells a handler about failures, threshold crossings and, for debugging, every operation.

use std::sync::Arc;

use parking_lot::RwLock;

use super::TrackingAdaptor;
use crate::ledger::Change;
use crate::{Error, MemoryResource, Result, Stream};

/// Called on the allocating or freeing thread with no lock held, so it may allocate and free.
pub trait EventHandler: Send + Sync {
    /// Returns whether to try again. `retries` counts from 0 for each allocation.
    fn on_failure(&self, size: u64, retries: u32) -> Result<bool>;
    fn on_rise(&self, total: u64) -> Result<()>;
    fn on_fall(&self, total: u64) -> Result<()>;
    fn on_allocated(&self, size: u64) -> Result<()>;
    fn on_deallocated(&self, size: u64) -> Result<()>;
}

#[derive(Clone, Debug, Default)]
pub struct EventOptions {
    pub rise_thresholds: Vec<u64>,
    pub fall_thresholds: Vec<u64>,
    pub report_every_operation: bool,
}

pub struct EventAdaptor {
    upstream: Arc<dyn MemoryResource>,
    /// The tracker whose total is being watched, if there are thresholds.
    watched: Option<Arc<TrackingAdaptor>>,
    /// `None` once closed; the adaptor then only forwards.
    handler: RwLock<Option<Arc<dyn EventHandler>>>,
    options: EventOptions,
    /// Whether a successful operation can need a callback.
    observes: bool,
}

impl EventAdaptor {
    /// Thresholds apply to the total of `tracker`, which is `upstream` or lies under it.
    pub fn new(
        upstream: Arc<dyn MemoryResource>,
        tracker: Arc<TrackingAdaptor>,
        handler: Arc<dyn EventHandler>,
        mut options: EventOptions,
    ) -> Self {
        options.rise_thresholds.sort_unstable();
        options.fall_thresholds.sort_unstable();
        let watches_total = !options.rise_thresholds.is_empty() || !options.fall_thresholds.is_empty();
        if watches_total {
            tracker.ledger.watch();
        }
        let observes = watches_total || options.report_every_operation;
        let watched = watches_total.then_some(tracker);
        Self { upstream, watched, handler: RwLock::new(Some(handler)), options, observes }
    }

    /// Reports failures only.
    pub fn for_failures(upstream: Arc<dyn MemoryResource>, handler: Arc<dyn EventHandler>) -> Self {
        let (handler, options) = (RwLock::new(Some(handler)), EventOptions::default());
        Self { upstream, watched: None, handler, options, observes: false }
    }

    fn observe<T>(&self, operation: impl FnOnce() -> T) -> (T, Change) {
        match &self.watched {
            Some(tracker) => tracker.ledger.observe(operation),
            None => (operation(), Change { before: 0, after: 0 }),
        }
    }

    fn call<T: Default>(&self, callback: impl FnOnce(&dyn EventHandler) -> Result<T>) -> Result<T> {
        let handler = self.handler.read().clone();
        handler.map_or_else(|| Ok(T::default()), |handler| callback(&*handler))
    }

    fn attempt(&self, size: u64, stream: Stream) -> (Result<u64>, Change) {
        self.observe(|| self.upstream.allocate(size, stream))
    }

    /// Takes over after the first attempt, unless that succeeded with nothing to report.
    #[cold]
    fn finish(
        &self,
        (mut outcome, mut change): (Result<u64>, Change),
        size: u64,
        stream: Stream,
    ) -> Result<u64> {
        let mut retries = 0u32;
        while outcome.as_ref().is_err_and(Error::is_out_of_memory)
            && self.call(|h| h.on_failure(size, retries))?
        {
            retries = retries.saturating_add(1);
            (outcome, change) = self.attempt(size, stream);
        }
        let address = outcome?;
        self.announce(size, change).inspect_err(|_| {
            // The caller never sees the block, and the first failure is the one that matters.
            let _ = self.free_and_report_fall(&*self.upstream, address, size, stream);
        })?;
        Ok(address)
    }

    fn announce(&self, size: u64, change: Change) -> Result<()> {
        if crosses(&self.options.rise_thresholds, change.before, change.after) {
            self.call(|handler| handler.on_rise(change.after))?;
        }
        if self.options.report_every_operation {
            self.call(|handler| handler.on_allocated(size))?;
        }
        Ok(())
    }

    /// Frees a block to the resource that made it, which shares this adaptor's tracker, and reports that.
    pub fn deallocate_to(
        &self,
        source: &dyn MemoryResource,
        address: u64,
        size: u64,
        stream: Stream,
    ) -> Result<()> {
        self.free_and_report_fall(source, address, size, stream)?;
        if self.options.report_every_operation {
            self.call(|handler| handler.on_deallocated(size))?;
        }
        Ok(())
    }

    fn free_and_report_fall(
        &self,
        source: &dyn MemoryResource,
        address: u64,
        size: u64,
        stream: Stream,
    ) -> Result<()> {
        let (freed, change) = self.observe(|| source.deallocate(address, size, stream));
        if crosses(&self.options.fall_thresholds, change.after, change.before) {
            return freed.and(self.call(|handler| handler.on_fall(change.after)));
        }
        freed
    }
}

/// Whether `low < t <= high` for any of the sorted thresholds.
fn crosses(thresholds: &[u64], low: u64, high: u64) -> bool {
    thresholds.get(thresholds.partition_point(|&t| t <= low)).is_some_and(|&t| t <= high)
}

impl MemoryResource for EventAdaptor {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        if self.observes {
            return self.finish(self.attempt(size, stream), size, stream);
        }
        self.upstream
            .allocate(size, stream)
            .or_else(|error| self.finish((Err(error), Change { before: 0, after: 0 }), size, stream))
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        if !self.observes {
            return self.upstream.deallocate(address, size, stream);
        }
        self.deallocate_to(&*self.upstream, address, size, stream)
    }

    fn close(&self) -> Result<()> {
        let handler = self.handler.write().take();
        if let (Some(_), Some(tracker)) = (handler, &self.watched) {
            tracker.ledger.unwatch();
        }
        Ok(())
    }

    super::wraps_upstream!();
}

impl Drop for EventAdaptor {
    fn drop(&mut self) {
        let _infallible = self.close();
    }
}
