//! The depot with its backing, and the upkeep of both that no caller has to wait for.

use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::backing::Backing;
use super::chunks::Chunks;
use super::depot::Depot;
use crate::error::unless_exiting;
use crate::placement::Extent;
use crate::sync::{BriefGuard, BriefLock, Mutex, unlock_fair};
use crate::{Device, Result};

pub(super) struct Store {
    pub depot: CachePadded<BriefLock<Depot>>,
    /// Its holder alone may grow, remap or shrink the pool.
    pub backing: Mutex<Box<dyn Backing>>,
    pub uses_threads: bool,
}

impl Store {
    /// Records a change of the backing's size, and returns with the depot locked.
    pub fn account_for(&self, backing: &dyn Backing, added: &[Extent]) -> BriefGuard<'_, Depot> {
        let mut depot = self.depot.lock();
        depot.settle(backing.layout(), added);
        depot
    }

    /// Unmaps a few old addresses, or maps some spare memory. Returns whether there was anything to do.
    pub fn do_some_upkeep(&self, backing: &mut dyn Backing) -> Result<bool> {
        let Some(chunks) = backing.chunks() else { return Ok(false) };
        if chunks.unmap_some()? {
            return Ok(true);
        }
        if chunks.spare() == 0 || self.depot.lock().is_closed() {
            return Ok(false);
        }
        let grown = chunks.grow(1);
        drop(self.account_for(backing, grown.as_ref().ok().copied().as_slice()));
        grown.map(|_| true)
    }

    /// Starts a thread that does the upkeep and then ends, unless there is one. Callers do what they need of it
    /// themselves, so nothing depends on that thread.
    pub fn start_upkeep(self: &Arc<Self>, chunks: &mut Chunks) {
        if !self.uses_threads || chunks.has_upkeep_thread || !chunks.needs_upkeep() {
            return;
        }
        let (store, device) = (self.clone(), chunks.device.clone());
        let thread =
            std::thread::Builder::new().name("rmm-rs upkeep".into()).spawn(move || store.keep_up(&device));
        chunks.has_upkeep_thread = thread
            .inspect_err(|error| log::warn!("a pool could not start its upkeep thread: {error}"))
            .is_ok();
    }

    fn keep_up(&self, device: &Device) {
        let mut outcome = device.backend().stay_out_of_captures().map(|()| true);
        let mut backing = self.backing.lock();
        while let Ok(true) = outcome {
            unlock_fair(backing);
            backing = self.backing.lock();
            outcome = self.do_some_upkeep(&mut **backing);
        }
        if let Some(chunks) = backing.chunks() {
            chunks.has_upkeep_thread = false;
        }
        drop(backing);
        if let Err(error) = unless_exiting(outcome.map(drop)) {
            log::warn!(
                "a pool could not map or unmap memory in the background, so its requests will: {error}"
            );
        }
    }
}
