//! The depot with its backing, and the upkeep of both that no caller has to wait for.

use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::backing::Backing;
use super::chunks::Chunks;
use super::depot::Depot;
use crate::error::unless_exiting;
use crate::placement::Extent;
use crate::sync::{BriefGuard, BriefLock, Mutex, unlock_fair};
use crate::{Device, Result, Stream, background};

pub(super) struct Store {
    pub depot: CachePadded<BriefLock<Depot>>,
    /// Its holder alone may grow, remap or shrink the pool.
    pub backing: Mutex<Box<dyn Backing>>,
    pub device: Arc<Device>,
    /// False if freed memory needs no ordering.
    pub is_ordered: bool,
    pub uses_threads: bool,
}

impl Store {
    /// Records a change of the backing's size, and returns with the depot locked.
    pub fn account_for(&self, backing: &dyn Backing, added: &[Extent]) -> BriefGuard<'_, Depot> {
        let mut depot = self.depot.lock();
        depot.settle(backing.layout(), added);
        depot
    }

    pub fn is_unused(&self) -> bool {
        let depot = self.depot.lock();
        depot.is_closed() && depot.taken_bytes() == 0
    }

    /// Gives an unused pool's memory back, once the work on it and any graph capture have ended.
    pub fn release(self: &Arc<Self>, backing: &mut dyn Backing) -> Result<()> {
        if !self.is_unused() || backing.is_released() {
            return Ok(());
        }
        let fenced = self.wait_for_all_work();
        if fenced.as_ref().is_err_and(|error| error.is_capturing()) {
            let store = self.clone();
            return self.device.postpone(Box::new(move || store.release(&mut **store.backing.lock())));
        }
        // Unmapping under queued work would fault, so a fence that fails is backed by a second way.
        if fenced.is_err() {
            self.device.backend().synchronize_device()?;
        }
        self.depot.lock().give_up_everything();
        fenced.and(backing.release_everything())
    }

    pub fn wait_for_all_work(&self) -> Result<()> {
        match self.is_ordered {
            true => self.device.fence(Stream::UNKNOWN).and_then(|fence| fence.block_until_passed()),
            false => Ok(()),
        }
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
        let store = self.clone();
        chunks.has_upkeep_thread = background::spawn("rmm-rs upkeep", move || store.keep_up())
            .inspect_err(|error| log::warn!("a pool could not start its upkeep thread: {error}"))
            .is_ok();
    }

    fn keep_up(&self) {
        let mut outcome = Ok(true);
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
