//! Growing for a request that has no clear fit, and only as far as its job needs.

use super::Pool;
use super::backing::Backing;
use super::band::{Band, Request};
use super::depot::Depot;
use super::outcome::{End, Step};
use super::pending::Reach;
use crate::placement::{Effort, total_len};
use crate::sync::BriefGuard;
use crate::{Error, background};

/// Lanes with less than this fraction of the pool are not worth emptying.
const LANES_SHARE: u64 = 64;
/// A request for this fraction of a pool of regions takes the place of the idle ones, which are too short for it.
const LARGE_SHARE: u64 = 8;

/// A growth that the upstream turned down, with its reason.
pub(super) type Denial = (u64, String);

impl Pool {
    /// Makes no stream wait for another. A pool that is out of proportion first uses the clear memory that it has.
    pub(super) fn grow_in_proportion(
        &self,
        backing: &mut dyn Backing,
        request: Request,
    ) -> Step<'_, Option<Denial>> {
        if backing.headroom() == 0 {
            return Ok(None);
        }
        // The thread that had the backing before this one may have grown the pool already.
        self.take_clear_hole(request)?;
        if !self.remaps {
            let batches = self.lock_depot()?.pending().all();
            background::run_here(|| self.poll(&batches, request.stream))?;
        }
        let mut depot = self.lock_depot()?;
        let in_lanes = self.bytes_in_lanes();
        let live = depot.taken_bytes() - in_lanes;
        let allowed = depot.proportion.allowance(live + request.size).max(self.options.initial_size);
        let mapped = depot.layout().held - depot.layout().spare;
        let room = allowed.saturating_sub(mapped);
        if request.size > room && self.remaps {
            match self.reuse_and_grow(backing, depot, request, in_lanes) {
                // Mapping takes a little of the device's memory, and the later steps may need none.
                Err(End::Failed(error)) if error.is_out_of_memory() => return Ok(None),
                Ok(None) => {}
                outcome => return outcome,
            }
        } else if request.size > room && request.size >= mapped / LARGE_SHARE {
            // A driver waits for the device when it takes a region back, which a quiet pool can afford.
            let is_quiet = depot.pending().all().is_empty();
            let idle = if is_quiet { backing.unused(depot.space(), 0) } else { Vec::new() };
            drop(depot);
            self.release_clear(backing, &idle, |_, _| true)?;
        } else {
            drop(depot);
        }
        let step = backing.growth_step(&self.options, request.size, room);
        backing
            .growth_for(request.size)
            .map_or(Ok(None), |least| self.grow_for(request, backing, least, step))
    }

    /// Moves clear chunks, and adds as many as those lack. It may miss if other threads take some meanwhile.
    fn reuse_and_grow<'a>(
        &'a self,
        backing: &mut dyn Backing,
        mut depot: BriefGuard<'a, Depot>,
        request: Request,
        in_lanes: u64,
    ) -> Step<'a, Option<Denial>> {
        if in_lanes >= (depot.layout().held / LANES_SHARE).max(self.chunk) {
            // Lanes that are in the way of small blocks are short of room, and otherwise they keep too much.
            match request.band == Band::LARGE {
                true => depot.note_harm(&self.budget),
                false => depot.proportion.note_drain(in_lanes),
            }
            self.drain(&mut depot, request.stream);
        }
        let batches = depot.pending().all();
        drop(depot);
        self.poll(&batches, request.stream)?;
        let lacking = self.reuse_clear_chunks(backing, request)?;
        if lacking > backing.headroom().next_multiple_of(self.chunk) {
            return Ok(None);
        }
        let denial = self.grow_for(request, backing, lacking, 0)?;
        self.reuse_clear_chunks(backing, request).map(|_| denial)
    }

    /// Returns the bytes that it lacks to do so.
    fn reuse_clear_chunks(&self, backing: &mut dyn Backing, request: Request) -> Step<'_, u64> {
        let chunks = backing.chunks().expect("the pool remaps");
        chunks.prepare_remap(request.size)?;
        let mut depot = self.lock_depot()?;
        self.take_clear_fit(&mut depot, request, Effort::Thorough)?;
        let depot = self.remap(chunks, depot, request, Reach::Clear)?;
        Ok(request
            .size
            .next_multiple_of(self.chunk)
            .saturating_sub(self.clear_chunks(&depot, request))
            .max(1))
    }

    fn clear_chunks(&self, depot: &Depot, request: Request) -> u64 {
        let runs = depot.space().whole_chunks();
        let parts = runs.flat_map(|run| depot.pending().parts_within(Reach::Clear, run, request.stream.id));
        total_len(parts.filter_map(|part| part.whole_chunks(self.chunk)))
    }

    pub(super) fn grow_for(
        &self,
        request: Request,
        backing: &mut dyn Backing,
        least: u64,
        preferred: u64,
    ) -> Step<'_, Option<Denial>> {
        let mut depot = match self.grow(backing, least, preferred) {
            Err(Error::OutOfMemory(cause)) => return Ok(Some((least, cause))),
            grown => grown?,
        };
        depot.require_open()?;
        self.take_clear_fit(&mut depot, request, Effort::Thorough).map(|()| None)
    }
}
