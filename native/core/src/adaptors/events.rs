//! Puts a user's handler among a chain's hooks, for as long as this layer is open.

use std::sync::Arc;

use super::tracking::TrackingAdaptor;
use crate::chain::passes_through;
use crate::hooks::{Change, FailureHandler, FailureHandlers, News, Observer, Owner};
use crate::sync::Mutex;
use crate::{MemoryResource, Resource, Result, Stream};

pub trait EventHandler: FailureHandler {
    /// `bytes` is the total for a threshold, and otherwise the block's size.
    fn notify(&self, event: Event, bytes: u64) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Rise,
    Fall,
    Allocated,
    Freed,
}

#[derive(Clone, Debug, Default)]
pub struct EventOptions {
    pub rise_thresholds: Vec<u64>,
    pub fall_thresholds: Vec<u64>,
    pub report_every_operation: bool,
    pub owner: Owner,
}

pub struct EventAdaptor {
    upstream: Resource,
    /// The tracker whose total the thresholds apply to. `None` if only failures are reported.
    pub tracker: Option<Arc<TrackingAdaptor>>,
    pub owner: Owner,
    own_handlers: FailureHandlers,
    /// The tracker sees only the regions of a pool above it, so this layer reports each block itself.
    reports_blocks: bool,
    /// With whether it is among the hooks. `None` once closed; the adaptor then only forwards.
    listener: Mutex<Option<(Arc<Listener>, bool)>>,
}

struct Listener {
    handler: Arc<dyn EventHandler>,
    options: EventOptions,
}

impl EventAdaptor {
    /// Thresholds apply to the total of `tracker`, which is `upstream` or lies under it.
    pub fn new(
        upstream: Resource,
        tracker: Option<Arc<TrackingAdaptor>>,
        handler: Arc<dyn EventHandler>,
        mut options: EventOptions,
    ) -> Self {
        options.rise_thresholds.sort_unstable();
        options.fall_thresholds.sort_unstable();
        let sees_blocks = tracker.as_ref().is_some_and(|tracker| passes_through(&upstream, &**tracker));
        let reports_blocks = options.report_every_operation && !sees_blocks;
        options.report_every_operation &= sees_blocks;
        let (owner, own_handlers) = (options.owner, FailureHandlers::default());
        let listener = Mutex::new(Some((Arc::new(Listener { handler, options }), false)));
        let adaptor = Self { upstream, tracker, owner, own_handlers, reports_blocks, listener };
        // A device's handler starts when it is installed, which may be refused.
        adaptor.set_listening(owner != Owner::Device);
        adaptor
    }

    /// Whether it calls a full event handler: it is open, and no mere failure callback.
    pub fn has_handler(&self) -> bool {
        self.tracker.is_some() && self.listener.lock().is_some()
    }

    /// Takes an open adaptor's handler out of the hooks, or puts it back.
    pub fn set_listening(&self, listens: bool) {
        self.hook_up(&mut self.listener.lock(), listens);
    }

    fn hook_up(&self, state: &mut Option<(Arc<Listener>, bool)>, listens: bool) {
        let Some((listener, is_listening)) = state.as_mut().filter(|(_, now)| *now != listens) else {
            return;
        };
        *is_listening = listens;
        let tracker = self.tracker.as_ref().filter(|_| listener.observes());
        if listens {
            self.handlers().add(self.owner, listener.handler.clone());
            tracker.inspect(|tracker| tracker.observers.add(Owner::User, listener.clone()));
            tracker.inspect(|tracker| tracker.ledger.watch());
        } else {
            self.handlers().remove(&*listener.handler);
            tracker.inspect(|tracker| tracker.ledger.unwatch());
            tracker.inspect(|tracker| tracker.observers.remove(&**listener));
        }
    }

    fn handlers(&self) -> &FailureHandlers {
        self.upstream.failure_handlers().filter(|_| self.owner == Owner::Device).unwrap_or(&self.own_handlers)
    }

    #[cold]
    fn report(&self, event: Event, size: u64) -> Result<()> {
        let listening = self.listener.lock().clone().filter(|(_, is_listening)| *is_listening);
        listening.map_or(Ok(()), |(listener, _)| listener.handler.notify(event, size))
    }
}

impl Listener {
    fn observes(&self) -> bool {
        let EventOptions { rise_thresholds, fall_thresholds, report_every_operation, .. } = &self.options;
        *report_every_operation || !rise_thresholds.is_empty() || !fall_thresholds.is_empty()
    }
}

impl Observer for Listener {
    fn observe(&self, news: News) -> Result<()> {
        let (Change { before, after }, event) = match news {
            News::Allocated(change) => (change, Some(Event::Allocated)),
            News::Freed(change) => (change, Some(Event::Freed)),
            News::Undone(change) => (change, None),
            News::Remapped(_) => return Ok(()),
        };
        if crosses(&self.options.rise_thresholds, before, after) {
            self.handler.notify(Event::Rise, after)?;
        } else if crosses(&self.options.fall_thresholds, after, before) {
            self.handler.notify(Event::Fall, after)?;
        }
        let event = event.filter(|_| self.options.report_every_operation);
        event.map_or(Ok(()), |event| self.handler.notify(event, before.abs_diff(after)))
    }
}

/// Whether `low < t <= high` for any of the sorted thresholds.
fn crosses(thresholds: &[u64], low: u64, high: u64) -> bool {
    thresholds.get(thresholds.partition_point(|&t| t <= low)).is_some_and(|&t| t <= high)
}

impl MemoryResource for EventAdaptor {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        let address = self.own_handlers.retry(size, || self.upstream.allocate(size, stream))?;
        if self.reports_blocks {
            self.report(Event::Allocated, size)
                .inspect_err(|_| drop(self.upstream.deallocate(address, size, stream)))?;
        }
        Ok(address)
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        self.upstream.deallocate(address, size, stream)?;
        if self.reports_blocks { self.report(Event::Freed, size) } else { Ok(()) }
    }

    fn failure_handlers(&self) -> Option<&FailureHandlers> {
        Some(self.handlers())
    }

    fn close(&self) -> Result<()> {
        let mut listener = self.listener.lock();
        self.hook_up(&mut listener, false);
        *listener = None;
        Ok(())
    }

    super::wraps_upstream!();
}

impl Drop for EventAdaptor {
    fn drop(&mut self) {
        let _infallible = self.close();
    }
}
