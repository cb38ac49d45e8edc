//! Calls a user's handler about failures, threshold crossings and, for debugging, every operation.
//!
//! It reports an operation once the layers below have finished it, so the handler finds them unlocked and up to date.
//! Only a free that bypasses the adaptor is reported from inside the tracker.

use std::cell::Cell;
use std::sync::Arc;

use parking_lot::Mutex;

use super::tracking::TrackingAdaptor;
use crate::chain::{self, passes_through};
use crate::hooks::{self, Change, FailureHandler, FailureHandlers, News, Observer, Owner};
use crate::sync::thread_token;
use crate::{MemoryResource, Resource, Result, Stream};

thread_local! {
    /// Whether a handler has just declined in the spill store's list, and so need not be asked in its own.
    static HAS_DECLINED: Cell<bool> = const { Cell::new(false) };
}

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

/// Handlers come and go while blocks are live, so an adaptor's place decides which frees its handler hears of.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// Those that pass through it.
    Apart,
    /// Also those of its tracker's older blocks.
    Installed,
    /// None: it was taken off a tracker that is still installed.
    Displaced,
}

pub struct EventAdaptor {
    upstream: Resource,
    /// The tracker whose total the thresholds apply to. `None` if only failures are reported.
    pub tracker: Option<Arc<TrackingAdaptor>>,
    pub owner: Owner,
    handlers: FailureHandlers,
    observes: bool,
    listener: Arc<Listener>,
}

struct Listener {
    /// `None` once closed; the adaptor then only forwards.
    state: Mutex<Option<(Arc<dyn EventHandler>, Place)>>,
    options: EventOptions,
    /// A tracker under a pool sees only that pool's regions, and under its lock.
    tracker_sees_blocks: bool,
    /// Each thread's operations that are on their way through the adaptor, with what the tracker has said of them.
    passing: Mutex<Vec<(u64, Event, Change)>>,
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
        let has_thresholds = !options.rise_thresholds.is_empty() || !options.fall_thresholds.is_empty();
        let (owner, observes) = (options.owner, has_thresholds || options.report_every_operation);
        let tracker_sees_blocks = tracker.as_ref().is_some_and(|it| passes_through(&upstream, &**it));
        let (state, passing) = (Mutex::new(Some((handler.clone(), Place::Apart))), Mutex::default());
        let listener = Arc::new(Listener { state, options, tracker_sees_blocks, passing });
        if let Some(tracker) = tracker.as_ref().filter(|_| observes) {
            tracker.observers.add(Owner::User, listener.clone());
            tracker.ledger.watch();
        }
        let handlers = FailureHandlers::default();
        let is_repeat = move || owner == Owner::Device && HAS_DECLINED.take();
        handlers.add(owner, Arc::new(move |size, nth| Ok(!is_repeat() && handler.on_failure(size, nth)?)));
        Self { upstream, tracker, owner, handlers, observes, listener }
    }

    /// Whether it calls a full event handler: it is open, and no mere failure callback.
    pub fn has_handler(&self) -> bool {
        self.tracker.is_some() && self.listener.state.lock().is_some()
    }

    /// While it is installed, a device's handler is also in the list of a spill store below it, ahead of that store.
    pub fn set_place(&self, place: Place) {
        let mut state = self.listener.state.lock();
        let Some((_, present)) = state.as_mut().filter(|(_, present)| *present != place) else { return };
        *present = place;
        let mut below = chain::layers(&self.upstream).filter_map(chain::downcast::<Self>);
        if let Some(store) = below.find(|it| it.owner == Owner::SpillStore && self.owner == Owner::Device) {
            store.handlers.remove(&*self.listener);
            (place == Place::Installed).then(|| store.handlers.add(self.owner, self.listener.clone()));
        }
    }

    #[inline]
    fn allocate_with_retries(&self, size: u64, stream: Stream) -> Result<u64> {
        let of_enclosing_allocation = HAS_DECLINED.get();
        let address = self.handlers.retry(size, || {
            HAS_DECLINED.set(false);
            self.upstream.allocate(size, stream)
        })?;
        HAS_DECLINED.set(of_enclosing_allocation);
        Ok(address)
    }
}

impl Listener {
    /// Also returns what the operation did to the tracker's total.
    fn pass<T>(&self, event: Event, operation: impl FnOnce() -> T) -> (T, Change) {
        let thread = thread_token();
        self.passing.lock().push((thread, event, Change::default()));
        let outcome = operation();
        let mut passing = self.passing.lock();
        let own = passing.iter().rposition(|it| it.0 == thread).expect("it was pushed above");
        (outcome, passing.remove(own).2)
    }

    fn report(&self, event: Option<Event>, size: u64, Change { before, after }: Change) -> Result<()> {
        let Some((handler, _)) = self.state.lock().clone() else { return Ok(()) };
        let notify = |event, bytes| hooks::outside_last_resort(|| handler.notify(event, bytes));
        if crosses(&self.options.rise_thresholds, before, after) {
            notify(Event::Rise, after)?;
        } else if crosses(&self.options.fall_thresholds, after, before) {
            notify(Event::Fall, after)?;
        }
        event.filter(|_| self.options.report_every_operation).map_or(Ok(()), |it| notify(it, size))
    }

    fn is(&self, place: Place) -> bool {
        self.state.lock().as_ref().is_some_and(|(_, present)| *present == place)
    }
}

impl FailureHandler for Listener {
    fn on_failure(&self, size: u64, retries: u32) -> Result<bool> {
        let Some((handler, _)) = self.state.lock().clone() else { return Ok(false) };
        handler.on_failure(size, retries).inspect(|retry| HAS_DECLINED.set(!retry))
    }
}

impl Observer for Listener {
    fn observe(&self, news: News) -> Result<()> {
        let News::Counted(change) = news else { return Ok(()) };
        let event = if change.after < change.before { Event::Freed } else { Event::Allocated };
        let mut passing = self.passing.lock();
        match passing.iter_mut().rfind(|it| it.0 == thread_token()) {
            Some(own) if own.1 == event => own.2 = change,
            // A layer above the tracker has taken the new block back.
            Some(own) if own.2.after > own.2.before => own.2 = Change::default(),
            _ if event == Event::Freed && self.tracker_sees_blocks && self.is(Place::Installed) => {
                drop(passing);
                return self.report(Some(event), change.before - change.after, change);
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether `low < t <= high` for any of the sorted thresholds.
fn crosses(thresholds: &[u64], low: u64, high: u64) -> bool {
    thresholds.get(thresholds.partition_point(|&t| t <= low)).is_some_and(|&t| t <= high)
}

impl MemoryResource for EventAdaptor {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        if !self.observes {
            return self.allocate_with_retries(size, stream);
        }
        let listener = &self.listener;
        let (outcome, change) = listener.pass(Event::Allocated, || self.allocate_with_retries(size, stream));
        let address = outcome?;
        listener.report(Some(Event::Allocated), size, change).map(|()| address).inspect_err(|_| {
            // The caller never sees the block, and the first failure is the one that matters.
            let (_, undone) = listener.pass(Event::Freed, || self.upstream.deallocate(address, size, stream));
            let _ = listener.report(None, size, undone);
        })
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        if !self.observes || self.listener.is(Place::Displaced) {
            return self.upstream.deallocate(address, size, stream);
        }
        let (freed, change) =
            self.listener.pass(Event::Freed, || self.upstream.deallocate(address, size, stream));
        freed.and(self.listener.report(Some(Event::Freed), size, change))
    }

    fn close(&self) -> Result<()> {
        self.set_place(Place::Apart);
        self.handlers.set(self.owner, None);
        let was_open = self.listener.state.lock().take().is_some();
        if let Some(tracker) = self.tracker.as_ref().filter(|_| was_open && self.observes) {
            tracker.ledger.unwatch();
            tracker.observers.remove(&*self.listener);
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
