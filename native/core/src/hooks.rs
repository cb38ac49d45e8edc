//! What a chain calls out to: its observers, and its failure handlers. Both run on the allocating or freeing thread,
//! and hold no lock of their own layer or one below it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use crate::sync::with_local;
use crate::{Error, Result};

thread_local!(static IS_LAST_RESORT: Cell<bool> = const { Cell::new(false) });

/// Repeats a request that every handler has given up on. None is asked again, and the request may overflow.
pub fn as_last_resort<T>(request: impl FnOnce() -> T) -> T {
    with_local(&IS_LAST_RESORT, true, request)
}

/// For a user's code that such a request calls, whose own requests are ordinary ones.
pub(crate) fn outside_last_resort<T>(callback: impl FnOnce() -> T) -> T {
    with_local(&IS_LAST_RESORT, false, callback)
}

pub(crate) fn is_last_resort() -> bool {
    IS_LAST_RESORT.get()
}

/// Whose a hook is. Hooks are called in this order, and those of one owner in the order of their arrival.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    #[default]
    User,
    /// The handler that `Rmm` has set.
    Device,
    SpillStore,
    Profiler,
}

pub trait FailureHandler: Send + Sync {
    /// Returns whether to try again. `retries` is how often this handler has been asked about the allocation.
    fn on_failure(&self, size: u64, retries: u32) -> Result<bool>;
}

impl<F: Fn(u64, u32) -> Result<bool> + Send + Sync> FailureHandler for F {
    fn on_failure(&self, size: u64, retries: u32) -> Result<bool> {
        self(size, retries)
    }
}

pub trait Observer: Send + Sync {
    fn observe(&self, news: News) -> Result<()>;
}

#[derive(Clone, Copy)]
pub enum News {
    /// An allocation or a free. It is told only while the ledger is watched, which makes threads share one counter.
    Counted(Change),
    Remapped(Remap),
}

/// The live total on either side of one operation.
#[derive(Clone, Copy, Default)]
pub struct Change {
    pub before: u64,
    pub after: u64,
}

/// What it took to serve one request by remapping.
#[derive(Clone, Copy)]
pub struct Remap {
    pub requested: u64,
    pub bytes: u64,
    pub time: Duration,
}

pub type FailureHandlers = Hooks<dyn FailureHandler>;
pub type Observers = Hooks<dyn Observer>;

/// A list that may change while its members run.
pub struct Hooks<T: ?Sized>(RwLock<Vec<(Owner, Arc<T>)>>);

impl<T: ?Sized> Default for Hooks<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T: ?Sized> Hooks<T> {
    pub fn add(&self, owner: Owner, hook: Arc<T>) {
        self.replace(|_, _| false, Some((owner, hook)));
    }

    /// Makes this the owner's only hook, or leaves it none.
    pub fn set(&self, owner: Owner, hook: Option<Arc<T>>) {
        self.replace(|listed, _| listed == owner, hook.map(|hook| (owner, hook)));
    }

    pub fn remove(&self, hook: &T) {
        self.replace(|_, listed| std::ptr::addr_eq(listed, hook), None);
    }

    fn replace(&self, leaves: impl Fn(Owner, &T) -> bool, arrival: Option<(Owner, Arc<T>)>) {
        let mut hooks = self.0.write();
        hooks.retain(|(owner, hook)| !leaves(*owner, hook));
        hooks.extend(arrival);
        hooks.sort_by_key(|(owner, _)| *owner);
    }

    fn all(&self) -> Vec<Arc<T>> {
        self.0.read().iter().map(|(_, hook)| hook.clone()).collect()
    }
}

impl Observers {
    /// Tells all of them, and returns the first error.
    pub(crate) fn tell(&self, news: News) -> Result<()> {
        self.all().iter().map(|observer| observer.observe(news)).fold(Ok(()), Result::and)
    }
}

impl FailureHandlers {
    /// Repeats an allocation that finds no memory for as long as a handler says so. A handler is asked only when those
    /// before it have declined.
    #[inline(always)]
    pub fn retry<T>(&self, size: u64, attempt: impl Fn() -> Result<T>) -> Result<T> {
        // Wrapped anew, since copying a whole `Result` stalls on the stores that made it.
        Ok(match attempt() {
            Ok(value) => value,
            Err(error) => self.recover(error, size, &attempt)?,
        })
    }

    #[cold]
    fn recover<T>(&self, error: Error, size: u64, attempt: &dyn Fn() -> Result<T>) -> Result<T> {
        let mut outcome = Err(error);
        let mut asked: Vec<(Arc<dyn FailureHandler>, u32)> = Vec::new();
        'failures: while outcome.as_ref().is_err_and(Error::is_out_of_memory) && !is_last_resort() {
            for handler in self.all() {
                let earlier = asked.extract_if(.., |(known, _)| Arc::ptr_eq(known, &handler)).last();
                let retries = earlier.map_or(0, |(_, retries)| retries.saturating_add(1));
                asked.push((handler.clone(), retries));
                if handler.on_failure(size, retries)? {
                    outcome = attempt();
                    continue 'failures;
                }
            }
            break;
        }
        outcome
    }
}
