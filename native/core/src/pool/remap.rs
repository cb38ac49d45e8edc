//! Serving a request by moving free chunks to where they are contiguous. The chunks are claimed under the depot's lock
//! and moved outside it.

use std::iter::successors;
use std::time::Instant;

use super::Pool;
use super::backing::Backing;
use super::band::{BANDS, Band, Piece, Request};
use super::chunks::Chunks;
use super::depot::Depot;
use super::outcome::{End, Grant, Step};
use super::pending::{self, Reach};
use crate::Stream;
use crate::error::Bytes;
use crate::hooks::Remap;
use crate::placement::planner::{Plan, plan};
use crate::placement::{Effort, Extent, ExtentSet, total_len};
use crate::sync::BriefGuard;

/// How many of the longest holes a plan tries to extend.
const SEEDS: usize = 16;

impl Pool {
    /// A miss returns the lock without having released it.
    pub(super) fn remap<'a>(
        &'a self,
        chunks: &mut Chunks,
        mut depot: BriefGuard<'a, Depot>,
        request: Request,
        reach: Reach,
    ) -> Step<'a, BriefGuard<'a, Depot>> {
        let started = Instant::now();
        let Some((plan, holes)) = self.plan(chunks.gaps(), &depot, request, reach) else {
            return Ok(depot);
        };
        if chunks.has_too_many_stale() && !request.has_waited {
            let users = depot.pending().touching(&plan.sources);
            if users.iter().any(|batch| !batch.has_passed()) {
                return Err(End::Behind(users));
            }
        }
        // The window's free parts, which with the targets make it up.
        let mut claimed = plan.targets.iter().fold(vec![plan.window], |parts, &target| {
            parts.into_iter().flat_map(|part| part.without(target)).collect()
        });
        claimed.extend(&plan.sources);
        claimed.sort_unstable();
        depot.claim(&claimed, &holes, request.size);
        let batches = depot.pending().touching(&claimed);
        drop(depot);

        // The upkeep thread records no fence over the whole device, so these get theirs now.
        let moved = batches
            .iter()
            .filter(|batch| !batch.has_passed())
            .try_for_each(|batch| batch.fence(&self.device, request.stream).map(drop))
            .and_then(|()| pending::wait_for(&batches, &self.device, request.stream))
            .and_then(|waits| chunks.move_chunks(&plan, batches).map(|()| waits));

        let mut depot = self.store.depot.lock();
        depot.settle(chunks.layout(), if moved.is_ok() { &[] } else { &claimed });
        let waits = moved?;
        // Whatever used these chunks at their old addresses is now ahead on the request's stream, if it could be
        // fenced.
        let last_user = if waits.unfenced.is_empty() { request.stream } else { Stream::UNKNOWN };
        let leftovers = plan.targets.iter().flat_map(|target| target.without(plan.window));
        let leftovers: Vec<Piece> = leftovers.map(|extent| Piece { extent, band: Band::LARGE }).collect();
        depot.note_handed_out(plan.window);
        depot.note_use(request.band, request.size);
        depot.note_use(Band::LARGE, total_len(leftovers.iter().map(|piece| piece.extent)));
        let batch = depot.deposit(last_user, &leftovers);
        let (bytes, time) = (total_len(plan.sources), started.elapsed());
        depot.proportion.note_remap(bytes);
        depot.count(|counters| {
            counters.cross_stream_waits += u64::from(waits.any);
            counters.remaps += 1;
            counters.remapped_bytes += bytes;
            counters.remap_time += time;
        });
        drop(depot);
        log::debug!("moved {} for a request of {}", Bytes(bytes), Bytes(request.size));
        // Whoever needs the batch next tries again, and reports the failure.
        let _ = batch.map(|batch| batch.poll(&self.device, request.stream));
        self.store.start_upkeep(chunks);
        let remap = Some(Remap { requested: request.size, bytes, time });
        Err(End::Served(Grant { address: plan.window.start, unfenced: waits.unfenced, remap }))
    }

    /// Shows the planner only what can matter, so that the lock is held briefly however many holes there are.
    /// Also returns those holes, in the order of their addresses.
    fn plan(
        &self,
        gaps: &ExtentSet,
        depot: &Depot,
        request: Request,
        reach: Reach,
    ) -> Option<(Plan, Vec<Extent>)> {
        let (set, chunk, size) = (&depot.space().set, self.chunk, request.size);
        let (mut holes, movable) = self.movable_chunks(depot, request, reach)?;
        // The longest holes need the fewest chunks added. Failing those, the window lies in a gap.
        let seeds: Vec<Extent> = set.longest_first(Band::LARGE.index()).take(SEEDS).collect();
        let mut near: Vec<Extent> = match size <= movable {
            true => seeds.iter().flat_map(|&seed| gaps_in_reach(seed, size, set, gaps)).collect(),
            false => gaps.iter().collect(),
        };
        near.extend(gaps.find(0, size.next_multiple_of(chunk), Effort::Thorough));
        holes.extend(
            near.iter().flat_map(|gap| [set.ending_at(gap.start), set.starting_at(gap.end)]).flatten(),
        );
        for list in [&mut holes, &mut near] {
            list.sort_unstable();
            list.dedup();
        }
        let free: Vec<Extent> = holes
            .iter()
            .flat_map(|&hole| depot.pending().parts_within(reach, hole, request.stream.id))
            .collect();
        plan(&free, &near, chunk, size).map(|plan| (plan, holes))
    }

    /// The shortest holes that have the whole chunks for a remap, and the bytes of those. `None` if there are too few.
    pub(super) fn movable_chunks(
        &self,
        depot: &Depot,
        request: Request,
        reach: Reach,
    ) -> Option<(Vec<Extent>, u64)> {
        // A window's two ends may lie in chunks that are partly free.
        let ends = 2 * self.chunk;
        let (mut holes, mut movable) = (Vec::new(), 0);
        for hole in depot.space().set.iter_from(self.chunk) {
            let parts = depot.pending().parts_within(reach, hole, request.stream.id);
            let whole = total_len(parts.filter_map(|part| part.whole_chunks(self.chunk)));
            holes.extend((whole > 0).then_some(hole));
            movable += whole;
            if movable >= request.size + ends {
                break;
            }
        }
        (request.size <= depot.available() && request.size < movable + ends).then_some((holes, movable))
    }
}

/// The gaps that a window of `size` bytes over `seed` could cover without meeting a live block.
fn gaps_in_reach(seed: Extent, size: u64, holes: &ExtentSet<BANDS>, gaps: &ExtentSet) -> Vec<Extent> {
    let above =
        successors(gaps.starting_at(seed.end), |gap| gaps.starting_at(holes.starting_at(gap.end)?.end));
    let below =
        successors(gaps.ending_at(seed.start), |gap| gaps.ending_at(holes.ending_at(gap.start)?.start));
    let above = above.take_while(|gap| gap.start - seed.start < size);
    above.chain(below.take_while(|gap| seed.end - gap.end < size)).collect()
}
