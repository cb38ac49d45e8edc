//! Tells a *watcher* of the blocks of independent pools and pinned pools, so that it can say who holds them.
//!
//! It is called for an allocation, but must fetch the frees: those come from destructors, on any thread. It knows a
//! block by a number that is never used again, so it may fetch them late and on several threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rmm_core::adaptors::TrackingAdaptor;
use rmm_core::{Error, Resource, chain};
use rustc_hash::FxHashMap;

/// In the order of `LiveBlocks.Place`.
#[derive(Clone, Copy)]
pub enum Place {
    Device,
    Overflow,
    Pinned,
}

pub trait Watcher: Send + Sync {
    /// Whether it can be called on this thread.
    fn is_at_hand(&self) -> bool;
    /// Runs on the allocating thread, with none of this library's locks held.
    fn on_allocation(&self, number: u64, size: u64, place: Place);
    /// Likewise. A handler may yet make room. `live_bytes` are those of the pool and its overflow.
    fn on_refusal(&self, explanation: &str, live_bytes: u64);
}

struct Watch {
    watcher: Arc<dyn Watcher>,
    /// The numbers of the live blocks that it was told of, by address. The list of frees never outgrows these.
    known: FxHashMap<u64, u64>,
    last_number: u64,
    freed: Vec<u64>,
}

static IS_ON: AtomicBool = AtomicBool::new(false);
static WATCH: Mutex<Option<Watch>> = Mutex::new(None);

/// A new watcher hears nothing of older blocks.
pub fn set(watcher: Option<Arc<dyn Watcher>>) {
    let mut watch = WATCH.lock();
    IS_ON.store(watcher.is_some(), Relaxed);
    let next = watcher.map(|watcher| Watch {
        watcher,
        known: FxHashMap::default(),
        last_number: 0,
        freed: Vec::new(),
    });
    let previous = std::mem::replace(&mut *watch, next);
    drop(watch);
    drop(previous);
}

/// Takes one number off the list of frees.
pub fn next_freed() -> Option<u64> {
    WATCH.lock().as_mut()?.freed.pop()
}

#[inline]
pub(crate) fn note_allocation(address: u64, size: u64, place: impl Fn() -> Place) {
    if IS_ON.load(Relaxed) {
        tell(address, size, &place);
    }
}

#[inline]
pub(crate) fn note_free(address: u64) {
    if IS_ON.load(Relaxed) {
        list(address);
    }
}

#[cold]
pub(crate) fn note_refusal(chain: &Resource, error: &Error) {
    let Error::OutOfMemory(explanation) = error else { return };
    let watcher = WATCH.lock().as_ref().map(|on| on.watcher.clone());
    if let Some(watcher) = watcher.filter(|watcher| watcher.is_at_hand()) {
        watcher.on_refusal(explanation, chain::find(chain).map_or(0, TrackingAdaptor::total));
    }
}

#[cold]
fn tell(address: u64, size: u64, place: &dyn Fn() -> Place) {
    let mut watch = WATCH.lock();
    let Some(on) = watch.as_mut().filter(|on| size > 0 && on.watcher.is_at_hand()) else { return };
    on.last_number += 1;
    on.known.insert(address, on.last_number);
    let (watcher, number) = (on.watcher.clone(), on.last_number);
    drop(watch);
    watcher.on_allocation(number, size, place());
}

#[cold]
fn list(address: u64) {
    if let Some(on) = &mut *WATCH.lock()
        && let Some(number) = on.known.remove(&address)
    {
        on.freed.push(number);
    }
}
