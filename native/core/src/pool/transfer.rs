//! Movement between lanes and the depot.

use super::Pool;
use super::band::{Piece, Request};
use super::depot::Depot;
use super::free_space::Fit;
use super::lane::Lane;
use super::pending::{self, Batch};
use super::reclaim::Grant;
use crate::placement::Effort;
use crate::{Result, Stream};

/// One visit to the depot fetches memory for up to this many requests like the one that missed.
const BLOCKS_PER_REFILL: u64 = 8;

impl Pool {
    /// Serves a request from memory that its stream can use as it is, or that an old driver cannot fence.
    pub(super) fn refill(&self, request: Request) -> Result<Option<Grant>> {
        let mut depot = self.store.depot.lock();
        depot.require_open()?;
        self.note_visit(&mut depot);
        let Some(best) = depot.best_fit(request, Effort::Quick) else { return Ok(None) };
        if depot.pending.is_clear(best.usable, request.stream.id) {
            return Ok(Some(self.deliver(&mut depot, best, request)));
        }
        let batches = depot.pending.all();
        drop(depot);
        pending::poll(&batches, &self.device, request.stream)?;
        depot = self.lock_depot()?;
        if let Some(fit) = depot.clear_fit(request, Effort::Quick) {
            return Ok(Some(self.deliver(&mut depot, fit, request)));
        }
        let in_the_way = depot.pending.touching(&[best.usable]);
        drop(depot);
        // Such batches never pass by themselves, so the pool would otherwise grow to its maximum around them.
        if !in_the_way.iter().any(|batch| batch.needs_device_wait(&self.device, request.stream)) {
            return Ok(None);
        }
        let depot = self.lock_depot()?;
        let best = depot.best_fit(request, Effort::Quick);
        best.map(|fit| self.take_behind_wait(depot, fit, request)).transpose()
    }

    /// Answers a request from a fit that its stream may use. If its lane keeps such blocks, that gets some more.
    pub(super) fn deliver(&self, depot: &mut Depot, fit: Fit, request: Request) -> Grant {
        depot.counters.refills += 1;
        let allowed = self.budget.largest_refill().min(depot.space.allowance(request.band, request.size));
        let wanted = allowed.min(BLOCKS_PER_REFILL * request.size);
        if !self.budget.covers(request.size) || wanted < 2 * request.size {
            return Grant::ready(depot.take(fit, request, 0).start);
        }
        self.with_lane(depot, request.stream, |lane, depot| {
            let first = depot.take(fit, request, wanted);
            let address = lane.put_and_take(first, request);
            // The tightest fits are short, so it may take several.
            let mut room = wanted - first.len();
            while room >= request.size
                && let Some(fit) = depot.best_fit(request, Effort::Quick)
                && fit.member.band == request.band
                && depot.pending.is_clear(fit.usable, request.stream.id)
            {
                let extent = depot.take(fit, request, room);
                room -= extent.len();
                lane.put(Piece { extent, band: request.band });
            }
            Grant::ready(address)
        })
    }

    /// Finishes a free that does not simply stay in its lane.
    #[cold]
    pub(super) fn free_to_depot(&self, block: Piece, stream: Stream) -> Result<()> {
        let passes_lane = !self.budget.covers(block.extent.len()) || stream.id == Stream::UNKNOWN.id;
        // The block is nobody else's yet, so an idle stream's needs no entry among the pending.
        let own =
            (passes_lane && self.options.stream_ordered).then(|| Batch::new(stream, vec![block.extent]));
        let fenced = own.as_ref().map_or(Ok(true), |batch| batch.poll(&self.device, stream));

        let mut depot = self.store.depot.lock();
        if depot.closed {
            depot.space.add(block);
            drop(depot);
            return self.release_if_unused();
        }
        let mut surplus = Vec::new();
        if passes_lane {
            depot.space.add(block);
            own.filter(|batch| !batch.has_passed()).into_iter().for_each(|batch| depot.pending.push(batch));
        } else {
            surplus = self.with_lane(&mut depot, stream, |lane, _| {
                lane.put(block);
                let budget = self.budget.bytes();
                if lane.bytes() > budget { lane.shed(budget / 2) } else { Vec::new() }
            });
        }
        let batch = depot.deposit(stream, &surplus);
        self.note_visit(&mut depot);
        let backlog = if depot.pending.is_long() { depot.pending.all() } else { Vec::new() };
        drop(depot);
        fenced?;
        batch.map_or(Ok(true), |batch| batch.poll(&self.device, stream))?;
        pending::poll(&backlog, &self.device, stream)
    }

    /// Empties every lane into the depot.
    pub(super) fn drain(&self, depot: &mut Depot, caller: Stream) {
        let mut groups = [caller, Stream::ANY_OWN, Stream::UNKNOWN].map(|stream| (stream, Vec::new()));
        // All are locked at once, or memory could dodge the drain by being freed and taken in turn.
        let mut threads: Vec<_> = self.lanes.iter().map(|lanes| lanes.lock()).collect();
        for lane in threads.iter_mut().flat_map(|lanes| lanes.iter_mut()).filter(|lane| lane.bytes() > 0) {
            let is_foreign = lane.stream.widened() == Stream::UNKNOWN;
            let group = if lane.stream.id == caller.id { 0 } else { 1 + usize::from(is_foreign) };
            groups[group].1.append(&mut lane.shed(0));
        }
        drop(threads);
        groups.iter().for_each(|(stream, pieces)| drop(depot.deposit(*stream, pieces)));
        depot.counters.drains += u64::from(groups.iter().any(|(_, pieces)| !pieces.is_empty()));
    }

    /// Keeps the lanes and their budget in step with the pool.
    fn note_visit(&self, depot: &mut Depot) {
        depot.pending.forget_passed();
        depot.demand.note_visit(&self.budget);
        if depot.sweeps.tick() {
            self.retire_lanes(depot, |lane| !std::mem::take(&mut lane.used));
        }
        self.update_budget(depot);
    }

    pub(super) fn retire_lanes(&self, depot: &mut Depot, mut unwanted: impl FnMut(&mut Lane) -> bool) {
        for lanes in self.lanes.iter() {
            let retired = lanes.lock().retire(&mut unwanted);
            for mut lane in retired {
                depot.deposit(lane.stream, &lane.shed(0));
                depot.sweeps.note_retired(lane.stream.id);
                depot.lane_count -= 1;
            }
        }
    }

    fn with_lane<T>(
        &self,
        depot: &mut Depot,
        stream: Stream,
        action: impl FnOnce(&mut Lane, &mut Depot) -> T,
    ) -> T {
        let mut lanes = self.lanes.mine().lock();
        if lanes.find(stream.id).is_none() {
            lanes.open(stream, &depot.seams);
            depot.sweeps.note_opened(stream.id);
            depot.lane_count += 1;
        }
        action(lanes.find(stream.id).expect("the lane was just opened"), depot)
    }

    pub(super) fn update_budget(&self, depot: &Depot) {
        // A pool grows only when it is nearly full, so without this a growing one would always have tiny lanes.
        let next_growth = self.options.maximum_size.saturating_sub(depot.held).min(depot.held / 4);
        let room = depot.available() + depot.spare + next_growth;
        self.budget.update(room, depot.lane_count, &depot.demand);
    }
}
