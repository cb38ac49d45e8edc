//! Giving up free memory beyond the initial size, as far as no queued work may use it.

use std::time::Duration;

use super::Pool;
use super::backing::Backing;
use super::depot::Depot;
use super::parking::Parking;
use super::pending;
use super::resize::holds_any_backing;
use crate::device::{Later, without_idle_memory};
use crate::placement::{Extent, coalesce, total_len};
use crate::snapshot::LARGEST_POOL;
use crate::{Error, Result, Stream, chain};

/// Whoever has the backing for longer than this may be waiting for the caller, above all if that holds one too.
const BACKING_WAIT: Duration = Duration::from_secs(1);
const BACKING_WAIT_OF_A_HOLDER: Duration = Duration::from_millis(10);

impl Pool {
    /// The bytes that stay however idle they are.
    pub(super) fn floor(&self) -> u64 {
        match self.remaps {
            _ if self.lends => 0,
            true => self.options.initial_size.next_multiple_of(self.chunk),
            false => self.options.initial_size,
        }
    }

    /// The *units* that could go, which are single chunks or whole regions.
    pub(super) fn units_of(&self, runs: Vec<Extent>) -> Vec<Extent> {
        let split = |run: Extent| {
            let len = if self.remaps { self.chunk } else { run.len() };
            run.chunk_starts(len).map(move |start| Extent::at(start, len))
        };
        runs.into_iter().flat_map(split).collect()
    }

    /// Releases those of the units that are still free, clear and `wanted`, and returns their size. It waits for no
    /// fence, though the driver may wait when it takes a region back.
    pub(super) fn release_clear(
        &self,
        backing: &mut dyn Backing,
        units: &[Extent],
        wanted: impl Fn(&Depot, Extent) -> bool,
    ) -> Result<u64> {
        if units.is_empty() || self.release_would_break_a_capture()? {
            return Ok(0);
        }
        let mut units: Vec<Extent> = units.iter().copied().filter(|&unit| backing.may_detach(unit)).collect();
        let Ok(mut depot) = self.lock_depot() else { return Ok(0) };
        units.retain(|&unit| wanted(&depot, unit));
        let most = if self.remaps { backing.held().saturating_sub(self.floor()) } else { u64::MAX };
        let units = depot.claim_clear(units, most);
        if units.is_empty() {
            return Ok(0);
        }
        drop(depot);
        let units = if self.remaps { coalesce(units, &[]) } else { units };
        backing.detach(&units, u64::MAX);
        let released = self.release_to_device(backing);
        self.store.account_for(backing, &[]).update(&self.budget);
        released.map(|()| total_len(units))
    }

    /// The same, but it keeps the initial size. A region goes whole, so a shorter one replaces its part of that.
    pub(super) fn release_surplus(
        &self,
        backing: &mut dyn Backing,
        units: &[Extent],
        wanted: impl Fn(&Depot, Extent) -> bool,
    ) -> Result<u64> {
        let floor = self.floor().min(backing.held());
        let released = self.release_clear(backing, units, wanted)?;
        let lacking = floor.saturating_sub(backing.held());
        match (lacking > 0).then(|| without_idle_memory(lacking, || self.grow(backing, lacking, 0))) {
            None | Some(Err(Error::OutOfMemory(_))) => Ok(released),
            Some(grown) => grown.map(|_| released - lacking),
        }
    }

    /// The driver waits for the device when it takes a region back. A pool below needs only this thread's stream.
    fn release_would_break_a_capture(&self) -> Result<bool> {
        let pool_below = || chain::path_of_a_block(&self.upstream).find_map(chain::downcast::<Self>);
        match self.remaps {
            true => Ok(false),
            false if pool_below().is_some() => self.device.is_capturing(Stream::per_thread(0)),
            false => self.device.is_capture_under_way(),
        }
    }

    /// For a request elsewhere on the device that lacks `needed` bytes. Returns how much went.
    pub(super) fn give_up_surplus(&self, needed: u64) -> Result<u64, Later> {
        if !self.has_surplus() || self.holds_backing() {
            return Ok(0);
        }
        let wait = if holds_any_backing() { BACKING_WAIT_OF_A_HOLDER } else { BACKING_WAIT };
        let released = self.try_with_backing(wait, |backing| {
            let released = self.release_for(backing, needed.min(LARGEST_POOL));
            // The upstream's callback may have closed the pool.
            self.store.release(backing).and(released)
        });
        match released {
            Some(Ok(bytes)) => Ok(bytes),
            Some(Err(error)) if !error.is_capturing() => Ok(0),
            _ if holds_any_backing() => Err(Later::AfterGrowth),
            Some(Err(_)) => Err(Later::AfterCaptures),
            None => Ok(0),
        }
    }

    /// A cheap question, since a job that spills is refused hundreds of times a second.
    fn has_surplus(&self) -> bool {
        let depot = self.store.depot.lock();
        let layout = depot.layout();
        let unit = if self.remaps {
            Some(self.chunk)
        } else {
            layout.ranges.iter().map(|region| region.len()).min()
        };
        let has_a_unit = |unit| layout.held > self.floor() && layout.held - self.live_bytes(&depot) >= unit;
        !depot.is_closed() && (layout.parked > 0 || unit.is_some_and(has_a_unit))
    }

    /// It waits for queued work only if nothing else can go.
    fn release_for(&self, backing: &mut dyn Backing, needed: u64) -> Result<u64> {
        let unparked = self.with_parking(backing, |parking| parking.unpark(needed))?;
        if unparked > 0 {
            self.device.note_release();
            return Ok(unparked);
        }
        let mut depot = self.lock_depot()?;
        self.drain(&mut depot, Stream::UNKNOWN);
        let (runs, batches) = (backing.unused(depot.space(), 0), depot.pending().all());
        drop(depot);
        let mut units = self.units_of(runs);
        units.retain(|&unit| self.remaps || backing.may_detach(unit));
        if units.is_empty() || backing.held() <= self.floor() {
            return Ok(0);
        }
        if self.release_would_break_a_capture()? {
            return Err(Error::capturing());
        }
        self.poll(&batches, Stream::UNKNOWN)?;
        if let released @ 1.. = self.release_some(backing, &units, needed)? {
            return Ok(released);
        }
        pending::wait_for_device(&batches, &self.device)?;
        backing.note_all_work_done();
        backing.release_detached()?;
        self.release_some(backing, &units, needed)
    }

    fn release_some(&self, backing: &mut dyn Backing, units: &[Extent], needed: u64) -> Result<u64> {
        let at_once = if self.remaps { needed.div_ceil(self.chunk).max(1) as usize } else { 1 };
        let mut released = 0;
        for units in units.chunks(at_once) {
            if released < needed {
                released += self.release_surplus(backing, units, |_, _| true)?;
            }
        }
        Ok(released)
    }

    /// Gives the default for a pool that does not lend, or is closed.
    pub(super) fn with_parking<T: Default>(
        &self,
        backing: &mut dyn Backing,
        action: impl FnOnce(&mut Parking) -> Result<T>,
    ) -> Result<T> {
        let parking = backing.chunks().and_then(|chunks| chunks.supply.parking.as_mut());
        let Some(parking) = parking.filter(|_| !self.store.depot.lock().is_closed()) else {
            return Ok(T::default());
        };
        let outcome = action(parking);
        drop(self.store.account_for(backing, &[]));
        outcome
    }
}
