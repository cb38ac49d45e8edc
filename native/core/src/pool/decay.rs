//! Giving memory back once it has been idle for a while.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Pool;
use super::backing::Backing;
use super::depot::Depot;
use super::idle::Look;
use super::parking::Parking;
use super::pending::Batch;
use crate::backend::MemoryKind;
use crate::device::{Holder, Later};
use crate::error::{Bytes, unless_exiting};
use crate::placement::{Extent, coalesce, total_len};
use crate::{Resource, Result, Stream, background, chain};

const LOOKS_PER_DELAY: u32 = 8;
const SHORTEST_PERIOD: Duration = Duration::from_millis(10);
const LONGEST_PERIOD: Duration = Duration::from_secs(10);
/// So many units go at a time, after which a request may have the backing.
const UNITS_AT_ONCE: usize = 32;
/// Fewer idle chunks than this are not worth a fence over the whole device.
const CHUNKS_WORTH_A_WIDE_FENCE: u64 = 8;
/// A pool that lends its memory leaves a steady job this fraction of it.
const WORKING_SET_SHARE: u64 = 4;
/// A lane with this fraction of the pool is emptied even while it is in use.
const HOARD_SHARE: u64 = 8;

impl Pool {
    /// Adaptors and callbacks run the user's code, which may be waiting for the backing that the keeper would hold.
    fn decays(&self) -> bool {
        let is_plain = |layer: &Resource| match layer.upstream() {
            Some(_) => !layer.is_adaptor(),
            None => matches!(layer.direct_kind(), Some(MemoryKind::Device | MemoryKind::Managed)),
        };
        self.options.decay < Duration::MAX
            && (self.options.is_overflow || chain::layers(&self.upstream).all(is_plain))
    }

    /// The driver can take parked memory at any time, so a pool that lends is always watched.
    fn needs_watching(&self, held: u64) -> bool {
        self.lends || held > self.floor()
    }

    /// Comes after a growth, with the backing locked.
    pub(super) fn start_decay(&self, held: u64) {
        if self.options.upkeep_thread
            && self.needs_watching(held)
            && !self.is_watched.load(Relaxed)
            && self.decays()
        {
            self.is_watched.store(true, Relaxed);
            if !self.device.call_keeper() {
                self.is_watched.store(false, Relaxed);
            }
        }
    }

    /// Looks at the free memory, and gives back what is due. The device's keeper thread calls it, or a test.
    pub fn decay(&self, now: Instant) -> Result<()> {
        let mut idleness = self.idleness.lock();
        let Some(look) = self.with_backing_fairly(|backing| self.look(backing, now))? else {
            idleness.forget_units();
            return Ok(());
        };
        let overdrawn = look.units.iter().copied().take(self.overdrawn_chunks()).collect();
        let working_set = if self.lends { self.options.initial_size / WORKING_SET_SHARE } else { 0 };
        let due = idleness.due(look, self.options.decay, working_set);
        let due = if due.is_empty() { overdrawn } else { due };
        self.poll_users_of(&due)?;
        let mut released = 0;
        let outcome = due.chunks(UNITS_AT_ONCE).try_for_each(|units| {
            let is_unused = |depot: &Depot, unit| !depot.was_used(unit);
            self.with_backing_fairly(|backing| self.release_surplus(backing, units, is_unused))
                .map(|bytes| released += bytes)
        });
        if released > 0 {
            idleness.note_release(now);
            log::debug!("a pool gave back {} of idle memory", Bytes(released));
        }
        while self.lends && released > 0 {
            let parked = self.with_backing_fairly(|backing| {
                let held = backing.held();
                self.with_parking(backing, |parking| parking.park_some(released, held))
            })?;
            released = if parked == 0 { 0 } else { released.saturating_sub(parked) };
        }
        outcome.and(self.release_if_unused())
    }

    fn look(&self, backing: &mut dyn Backing, now: Instant) -> Result<Option<Look>> {
        backing.release_detached()?;
        self.with_parking(backing, Parking::refresh)?;
        let mut depot = self.store.depot.lock();
        if depot.is_closed() || !self.needs_watching(backing.held()) {
            self.is_watched.store(false, Relaxed);
            depot.forget_use();
            return Ok(None);
        }
        self.empty_lanes(&mut depot, backing);
        depot.update(&self.budget);
        let (runs, used, growths) =
            (backing.unused(depot.space(), 0), depot.take_used(), depot.counters().growths);
        let backlog = if depot.pending().is_long() { depot.pending().all() } else { Vec::new() };
        drop(depot);
        self.poll(&backlog, Stream::UNKNOWN)?;
        Ok(Some(Look { now, units: self.units_of(runs), used, growths }))
    }

    /// Each lane's stream can take its memory back without a wait. Any other stream would have to fence the whole
    /// device for that of a per-thread or foreign one, so those lanes are emptied only when much is at stake.
    fn empty_lanes(&self, depot: &mut Depot, backing: &dyn Backing) {
        let held = backing.held();
        let stuck =
            (held - total_len(backing.unused(depot.space(), 0))).saturating_sub(self.live_bytes(depot));
        let is_worthwhile = self.is_worth_a_wide_fence(stuck);
        for lanes in self.lanes.iter() {
            for lane in lanes.lock().iter_mut() {
                let is_idle = !lane.was_used_since_last_look();
                if lane.bytes() > 0
                    && (lane.stream.is_shared()
                        || is_idle && is_worthwhile
                        || lane.bytes() > held / HOARD_SHARE)
                {
                    let unfenced = depot.take_over(lane);
                    depot.note_freed(lane.stream, unfenced);
                }
            }
        }
    }

    /// Such a fence would break a graph capture that is not known yet.
    fn is_worth_a_wide_fence(&self, bytes: u64) -> bool {
        bytes > CHUNKS_WORTH_A_WIDE_FENCE * self.chunk
            && !self.device.has_seen_a_capture()
            && !self.device.backend().blocks_to_record_device()
    }

    /// What is held beyond the maximum goes as soon as it can, in use or not.
    fn overdrawn_chunks(&self) -> usize {
        let depot = self.store.depot.lock();
        (depot.layout().held.saturating_sub(depot.maximum()) / self.chunk) as usize
    }

    /// Only its own thread can fence a per-thread or foreign stream alone.
    fn poll_users_of(&self, units: &[Extent]) -> Result<()> {
        let (runs, mut users) = (coalesce(units.to_vec(), &[]), self.store.depot.lock().pending().all());
        users.retain(|batch| batch.touches(&runs));
        let poll = |users: &[Arc<Batch>]| {
            users.iter().try_for_each(|batch| batch.poll(&self.device, Stream::UNKNOWN).map(drop))
        };
        background::run_here(|| poll(&users))?;
        users.retain(|batch| !batch.has_passed() && !batch.is_fenced());
        let blocked = units.iter().copied().filter(|&unit| users.iter().any(|batch| batch.touches(&[unit])));
        match self.is_worth_a_wide_fence(total_len(blocked)) {
            true => background::allowing_device_fences(|| poll(&users)),
            false => Ok(()),
        }
    }
}

impl Holder for Pool {
    fn period(&self) -> Option<Duration> {
        self.is_watched
            .load(Relaxed)
            .then(|| (self.options.decay / LOOKS_PER_DELAY).clamp(SHORTEST_PERIOD, LONGEST_PERIOD))
    }

    fn tend(&self) {
        if let Err(error) = unless_exiting(self.decay(Instant::now())) {
            log::warn!("a pool could not give idle memory back, and will try again: {error}");
        }
    }

    fn draws_on(&self, resource: *const ()) -> bool {
        chain::layers(&self.upstream).any(|layer| std::ptr::addr_eq(&**layer, resource))
    }

    fn give_up(&self, needed: u64) -> Result<u64, Later> {
        if self.options.is_overflow { Ok(0) } else { self.give_up_surplus(needed) }
    }
}
