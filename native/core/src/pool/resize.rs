//! Growing, shrinking and releasing the pool, under the backing's lock.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Pool;
use super::backing::Backing;
use super::depot::Depot;
use crate::device::{Helpers, without_idle_memory};
use crate::error::Bytes;
use crate::snapshot::LARGEST_POOL;
use crate::sync::{AtomicU64, BriefGuard, MutexGuard, thread_token, unlock_fair, with_local};
use crate::{Error, Result, Stream};

thread_local!(static HOLDS_ANY_BACKING: Cell<bool> = const { Cell::new(false) });

struct ClearOnDrop<'a>(&'a AtomicU64);

impl Drop for ClearOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(0, Relaxed);
    }
}

pub(super) fn holds_any_backing() -> bool {
    HOLDS_ANY_BACKING.get()
}

impl Pool {
    /// Whether this thread holds the backing already, as it does in a callback of the upstream.
    pub(super) fn holds_backing(&self) -> bool {
        self.backing_holder.load(Relaxed) == thread_token()
    }

    /// `None` if this thread holds the backing already.
    pub(super) fn with_backing<T>(&self, action: impl FnOnce(&mut dyn Backing) -> T) -> Option<T> {
        (!self.holds_backing()).then(|| self.holding(&mut self.store.backing.lock(), action))
    }

    /// For one of many steps in a row, between which a waiting request gets its turn.
    pub(super) fn with_backing_fairly<T>(&self, action: impl FnOnce(&mut dyn Backing) -> T) -> T {
        let mut backing = self.store.backing.lock();
        let outcome = self.holding(&mut backing, action);
        unlock_fair(backing);
        outcome
    }

    /// `None` if another thread holds the backing for longer than `wait`.
    pub(super) fn try_with_backing<T>(
        &self,
        wait: Duration,
        action: impl FnOnce(&mut dyn Backing) -> T,
    ) -> Option<T> {
        let backing = &self.store.backing;
        let locked = if wait.is_zero() { backing.try_lock() } else { backing.try_lock_for(wait) };
        locked.map(|mut backing| self.holding(&mut backing, action))
    }

    fn holding<T>(
        &self,
        backing: &mut MutexGuard<'_, Box<dyn Backing>>,
        action: impl FnOnce(&mut dyn Backing) -> T,
    ) -> T {
        self.backing_holder.store(thread_token(), Relaxed);
        let _holding = ClearOnDrop(&self.backing_holder);
        with_local(&HOLDS_ANY_BACKING, true, || action(&mut ***backing))
    }

    /// Does one step of what the upkeep thread does, and returns whether there was any. For tests.
    pub fn do_some_upkeep(&self) -> Result<bool> {
        self.store.do_some_upkeep(&mut **self.store.backing.lock())
    }

    pub(super) fn secure_initial_size(&self) -> Result<()> {
        let (size, mut backing) = (self.options.initial_size, self.store.backing.lock());
        if let Some(chunks) = backing.chunks().filter(|_| size > 0) {
            self.device.retry_with_idle_memory(std::ptr::null(), size, || {
                (chunks.supply.require_free(size, 0), Helpers::All)
            })?;
        }
        if self.lends {
            while self.with_parking(&mut **backing, |parking| parking.park_some(size, 0))? > 0 {}
            return Ok(());
        }
        let spare =
            backing.chunks().map_or(0, |chunks| chunks.spare_part_of(size, self.options.first_chunks));
        if size > 0 {
            drop(self.grow(&mut **backing, size - spare, 0)?);
        }
        let Some(chunks) = backing.chunks() else { return Ok(()) };
        let held = chunks.hold_spare(spare).map(|()| self.store.start_upkeep(chunks));
        self.store.account_for(&**backing, &[]).update(&self.budget);
        held
    }

    /// Changes the size that the pool may grow to, unless it holds more already. Its chunks keep their size.
    pub fn set_maximum(&self, maximum: u64) {
        let maximum = maximum.min(LARGEST_POOL) / self.options.unit * self.options.unit;
        self.with_backing(|backing| {
            let mut depot = self.store.depot.lock();
            let most_held = if self.remaps { maximum.next_multiple_of(self.chunk) } else { maximum };
            if !depot.is_closed() && backing.held() <= most_held && depot.taken_bytes() <= maximum {
                backing.set_maximum(maximum);
                depot.settle(backing.layout(), &[]);
                depot.update(&self.budget);
            }
        });
    }

    /// Adds at least `least` bytes, and returns with the depot locked so that the caller gets first pick.
    /// The upstream is called without that lock, since it may run callbacks that free into this pool.
    pub(super) fn grow(
        &self,
        backing: &mut dyn Backing,
        least: u64,
        preferred: u64,
    ) -> Result<BriefGuard<'_, Depot>> {
        let (before, started) = (backing.held(), Instant::now());
        let hoped_for =
            (preferred > least).then(|| without_idle_memory(preferred, || backing.grow(preferred)));
        let grown = match hoped_for {
            None | Some(Err(Error::OutOfMemory(_))) => backing.grow(least),
            Some(outcome) => outcome,
        };
        if backing.held() > before {
            log::info!("a pool grew by {} to {}", Bytes(backing.held() - before), Bytes(backing.held()));
            self.start_decay(backing.held());
        }
        let mut depot = self.store.account_for(backing, grown.as_ref().ok().copied().as_slice());
        grown?;
        depot.count(|counters| {
            counters.growths += u64::from(backing.held() > before);
            counters.growth_time += started.elapsed();
        });
        for lanes in self.lanes.iter() {
            lanes.lock().iter_mut().for_each(|lane| lane.set_seams(&depot.layout().seams));
        }
        depot.update(&self.budget);
        Ok(depot)
    }

    /// Waits for the work that may use free memory, then gives back what it can above `keep` bytes.
    pub(super) fn shrink(&self, backing: &mut dyn Backing, keep: u64) -> Result<u64> {
        let mut depot = self.store.depot.lock();
        let before = self.mapped_bytes(&depot);
        if depot.is_closed() || before <= keep {
            drop(depot);
            // An earlier trim may have failed part of the way.
            return backing.release_detached().map(|()| 0);
        }
        self.drain(&mut depot, Stream::UNKNOWN);
        let detached = backing.unused(depot.space(), keep);
        depot.claim(&detached, &[], 0);
        drop(depot);

        let waited = self.store.wait_for_all_work();
        let given_back = waited.is_ok().then(|| {
            backing.note_all_work_done();
            backing.detach(&detached, keep);
            self.release_to_device(backing)
        });
        let depot = self.store.account_for(backing, if waited.is_ok() { &[] } else { &detached });
        depot.update(&self.budget);
        let released = before - self.mapped_bytes(&depot);
        drop(depot);
        given_back.unwrap_or(waited)?;
        log::info!("a pool gave back {}", Bytes(released));
        Ok(released)
    }

    /// Comes before the depot hears of it, so that another pool's request finds either a surplus or this release.
    pub(super) fn release_to_device(&self, backing: &mut dyn Backing) -> Result<()> {
        let released = backing.release_detached();
        self.device.note_release();
        released
    }

    /// Returns a closed pool's memory once its last block has come back.
    pub(super) fn release_if_unused(&self) -> Result<()> {
        match self.store.is_unused() {
            true => self.with_backing(|backing| self.store.release(backing)).unwrap_or(Ok(())),
            false => Ok(()),
        }
    }
}
