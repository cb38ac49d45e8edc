//! Giving up free memory beyond the initial size, as far as no queued work may use it.

use std::time::Duration;

use super::Pool;
use super::backing::Backing;
use super::depot::Depot;
use super::parking::Parking;
use crate::placement::{Extent, coalesce, total_len};
use crate::snapshot::LARGEST_POOL;
use crate::{Result, Stream};

/// Whoever has the backing for longer than this may be waiting for the caller.
const BACKING_WAIT: Duration = Duration::from_secs(1);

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

    /// Releases those of the units that are still free, clear and `wanted`, and returns their size. It waits for nothing.
    pub(super) fn release_clear(
        &self,
        backing: &mut dyn Backing,
        units: &[Extent],
        wanted: impl Fn(&Depot, Extent) -> bool,
    ) -> Result<u64> {
        let mut units: Vec<Extent> = units.iter().copied().filter(|&unit| backing.may_detach(unit)).collect();
        let Ok(mut depot) = self.lock_depot() else { return Ok(0) };
        units.retain(|&unit| wanted(&depot, unit));
        let units = depot.claim_clear(units, backing.held().saturating_sub(self.floor()));
        if units.is_empty() {
            return Ok(0);
        }
        drop(depot);
        let units = if self.remaps { coalesce(units, &[]) } else { units };
        backing.detach(&units, u64::MAX);
        // They count as held until the device has them, so that another pool's request knows to wait.
        let released = backing.release_detached();
        self.device.note_release();
        self.store.account_for(backing, &[]).update(&self.budget);
        released.map(|()| total_len(units))
    }

    /// For a request elsewhere on the device that lacks `needed` bytes. Returns whether any memory went.
    pub(super) fn give_up_surplus(&self, needed: u64) -> bool {
        if !self.has_surplus() || self.holds_backing() {
            return false;
        }
        let released = self
            .try_with_backing(BACKING_WAIT, |backing| self.release_for(backing, needed.min(LARGEST_POOL)));
        let _ = self.release_if_unused();
        matches!(released, Some(Ok(1..)))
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
        let unparked =
            self.with_parking(backing, |parking| parking.unpark_to(parking.bytes().saturating_sub(needed)))?;
        if unparked > 0 {
            return Ok(unparked);
        }
        let mut depot = self.lock_depot()?;
        self.drain(&mut depot, Stream::UNKNOWN);
        let (runs, batches) = (backing.unused(depot.space(), self.floor()), depot.pending().all());
        drop(depot);
        if runs.is_empty() {
            return Ok(0);
        }
        self.poll(&batches, Stream::UNKNOWN)?;
        let most = if self.remaps { needed.div_ceil(self.chunk) as usize } else { usize::MAX };
        let mut released = 0;
        for units in self.units_of(runs).chunks(most.max(1)) {
            released += self.release_clear(backing, units, |_, _| true)?;
            if released >= needed {
                break;
            }
        }
        match released {
            0 => self.shrink(backing, self.floor()),
            _ => Ok(released),
        }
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
