//! Giving idle memory back: after a delay, or at once to a request elsewhere on the device that would fail.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Pool;
use super::backing::Backing;
use super::idle::Look;
use super::pending::Batch;
use crate::backend::MemoryKind;
use crate::device::Holder;
use crate::error::{Bytes, unless_exiting};
use crate::placement::{Extent, coalesce, total_len};
use crate::snapshot::LARGEST_POOL;
use crate::{Result, Stream, background, chain};

const LOOKS_PER_DELAY: u32 = 8;
const SHORTEST_PERIOD: Duration = Duration::from_millis(10);
const LONGEST_PERIOD: Duration = Duration::from_secs(10);
/// So many units go at a time, after which a request may have the backing.
const UNITS_AT_ONCE: usize = 32;
/// Fewer idle chunks than this are not worth a fence over the whole device.
const CHUNKS_WORTH_A_WIDE_FENCE: u64 = 8;
/// A pool that lends its memory leaves a steady job this fraction of it.
const WORKING_SET_SHARE: u64 = 4;
/// Whoever has the backing for longer than this may be waiting for the caller.
const BACKING_WAIT: Duration = Duration::from_millis(100);

impl Pool {
    /// The bytes that stay however idle they are.
    fn floor(&self) -> u64 {
        match self.remaps {
            _ if self.lends => 0,
            true => self.options.initial_size.next_multiple_of(self.chunk),
            false => self.options.initial_size,
        }
    }

    /// A callback at the bottom of the chain may not expect a thread of ours.
    fn decays(&self) -> bool {
        let memory = chain::layers(&self.upstream).last().and_then(|bottom| bottom.direct_kind());
        self.options.decay < Duration::MAX && matches!(memory, Some(MemoryKind::Device | MemoryKind::Managed))
    }

    /// Comes after a growth, with the backing locked.
    pub(super) fn start_decay(&self, held: u64) {
        if self.options.upkeep_thread
            && held > self.floor()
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
        for units in due.chunks(UNITS_AT_ONCE) {
            released += self.with_backing_fairly(|backing| self.release_unless_used(backing, units))?;
        }
        if released > 0 {
            idleness.note_release(now);
            log::debug!("a pool gave back {} of idle memory", Bytes(released));
            while self.lends && released > 0 {
                released = self.with_backing_fairly(|backing| self.park_some(backing, released))?;
            }
        }
        self.release_if_unused()
    }

    /// Empties the lanes, since they hide memory. Each one's stream can take its own back without a wait.
    fn look(&self, backing: &mut dyn Backing, now: Instant) -> Result<Option<Look>> {
        backing.release_detached()?;
        let mut depot = self.store.depot.lock();
        if depot.is_closed() || backing.held() <= self.floor() {
            self.is_watched.store(false, Relaxed);
            depot.forget_use();
            return Ok(None);
        }
        for lanes in self.lanes.iter() {
            for lane in lanes.lock().iter_mut().filter(|lane| lane.bytes() > 0) {
                let unfenced = depot.take_over(lane);
                depot.note_freed(lane.stream, unfenced);
            }
        }
        depot.update(&self.budget);
        let (runs, used, growths) =
            (backing.unused(depot.space(), 0), depot.take_used(), depot.counters().growths);
        let backlog = if depot.pending().is_long() { depot.pending().all() } else { Vec::new() };
        drop(depot);
        self.poll(&backlog, Stream::UNKNOWN)?;
        let split = |run: Extent| {
            let len = if self.remaps { self.chunk } else { run.len() };
            run.chunk_starts(len).map(move |start| Extent::at(start, len))
        };
        Ok(Some(Look { now, units: runs.into_iter().flat_map(split).collect(), used, growths }))
    }

    /// What is held beyond the maximum goes as soon as it can, in use or not.
    fn overdrawn_chunks(&self) -> usize {
        let depot = self.store.depot.lock();
        (depot.layout().held.saturating_sub(depot.maximum()) / self.chunk) as usize
    }

    /// Only its own thread can fence a per-thread or foreign stream alone. A fence over the device would break a graph
    /// capture that is not known yet, so it is left for much memory in a program that has never been seen to capture.
    fn poll_users_of(&self, units: &[Extent]) -> Result<()> {
        let units = coalesce(units.to_vec(), &[]);
        let mut users = self.store.depot.lock().pending().touching(&units);
        let poll = |users: &[Arc<Batch>]| {
            users.iter().try_for_each(|batch| batch.poll(&self.device, Stream::UNKNOWN).map(drop))
        };
        background::run_here(|| poll(&users))?;
        users.retain(|batch| !batch.has_passed() && !batch.is_fenced());
        let parts = users.iter().flat_map(|batch| units.iter().flat_map(|&unit| batch.overlaps(unit)));
        let at_stake = total_len(coalesce(parts.map(|part| part.touched_chunks(self.chunk)).collect(), &[]));
        let is_safe = !self.device.has_seen_a_capture() && !self.device.backend().blocks_to_record_device();
        match is_safe && at_stake > CHUNKS_WORTH_A_WIDE_FENCE * self.chunk {
            true => background::allowing_device_fences(|| poll(&users)),
            false => Ok(()),
        }
    }

    /// Waits for nothing: a unit stays if a request has had it since the look, or queued work may still use it.
    fn release_unless_used(&self, backing: &mut dyn Backing, units: &[Extent]) -> Result<u64> {
        let units = units.iter().copied().filter(|&unit| backing.may_detach(unit)).collect();
        let Ok(mut depot) = self.lock_depot() else { return Ok(0) };
        let units = depot.claim_idle(units, backing.held().saturating_sub(self.floor()));
        let units = if self.remaps { coalesce(units, &[]) } else { units };
        backing.detach(&units, u64::MAX);
        depot.settle(backing.layout(), &[]);
        depot.update(&self.budget);
        drop(depot);
        backing.release_detached().map(|()| total_len(units))
    }

    /// Returns how much of `bytes` is left to park.
    fn park_some(&self, backing: &mut dyn Backing, bytes: u64) -> Result<u64> {
        let is_open = !self.store.depot.lock().is_closed();
        let Some(chunks) = backing.chunks().filter(|_| is_open) else { return Ok(0) };
        let parked = chunks.park_some(bytes);
        drop(self.store.account_for(backing, &[]));
        parked.map(|parked| if parked == 0 { 0 } else { bytes.saturating_sub(parked) })
    }

    /// Whether a request could have some of its memory, which is a cheap question.
    fn has_surplus(&self) -> bool {
        let depot = self.store.depot.lock();
        let (held, parked) = (depot.layout().held, depot.layout().parked);
        !depot.is_closed() && (parked > 0 || held > self.floor() && held > self.live_bytes(&depot))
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

    fn give_up(&self, needed: u64) -> bool {
        if !self.has_surplus() || self.holds_backing() {
            return false;
        }
        let released = self.try_with_backing(BACKING_WAIT, |backing| -> Result<u64> {
            let unparked = self.unpark(backing, needed)?;
            let lacking = needed.min(LARGEST_POOL).saturating_sub(unparked).next_multiple_of(self.chunk);
            let keep = if self.remaps { backing.held().saturating_sub(lacking) } else { 0 };
            Ok(unparked + self.shrink(backing, keep.max(self.floor()))?)
        });
        let _ = self.release_if_unused();
        matches!(released, Some(Ok(1..)))
    }
}
