//! What all threads share: the free memory outside the lanes, and the pool's totals. Nothing here calls the driver.

use std::sync::Arc;

use super::band::{Piece, Request};
use super::budget::Demand;
use super::free_space::{Fit, FreeSpace};
use super::pending::{Batch, Pending};
use super::sweep::SweepClock;
use crate::placement::{Effort, Extent};
use crate::snapshot::Counters;
use crate::{Error, Result, Stream};

/// How many holes of each band a quick search looks at when the best one is still in use.
const CANDIDATES: usize = 16;

pub(super) struct Depot {
    pub space: FreeSpace,
    pub pending: Pending,
    /// False if freed memory needs no ordering.
    ordered: bool,
    maximum: u64,
    /// The bytes that the backing holds. Whole chunks and regions can add up to more than the maximum.
    pub held: u64,
    /// The part of `held` that has no addresses yet.
    pub spare: u64,
    /// Free bytes that a remap has taken along with its block.
    pub moving: u64,
    pub seams: Vec<u64>,
    pub lane_count: usize,
    pub demand: Demand,
    pub sweeps: SweepClock,
    pub closed: bool,
    pub counters: Counters,
}

impl Depot {
    pub fn new(space: FreeSpace, ordered: bool, maximum: u64) -> Self {
        Self {
            space,
            pending: Pending::default(),
            ordered,
            maximum,
            held: 0,
            spare: 0,
            moving: 0,
            seams: Vec::new(),
            lane_count: 0,
            demand: Demand::new(),
            sweeps: SweepClock::default(),
            closed: false,
            counters: Counters::default(),
        }
    }

    pub fn require_open(&self) -> Result<()> {
        if self.closed { Err(Error::Closed("the pool is closed".into())) } else { Ok(()) }
    }

    pub fn may_grow(&self) -> bool {
        self.spare > 0 || self.held < self.maximum
    }

    /// The bytes that are neither live nor in a lane.
    pub fn free_bytes(&self) -> u64 {
        self.space.set.bytes() + self.spare + self.moving
    }

    /// The bytes that may leave the free space. What is held beyond the maximum stays, and any bytes will do for that.
    pub fn available(&self) -> u64 {
        let allowed = self.maximum.saturating_sub(self.held - self.free_bytes() + self.moving);
        self.space.set.bytes().min(allowed)
    }

    /// Accepts pieces that were freed on `stream` before this call. The caller should poll the batch once it has unlocked.
    pub fn deposit(&mut self, stream: Stream, pieces: &[Piece]) -> Option<Arc<Batch>> {
        pieces.iter().for_each(|&piece| self.space.add(piece));
        (self.ordered && !self.closed && !pieces.is_empty()).then(|| {
            let batch = Batch::new(stream, pieces.iter().map(|piece| piece.extent).collect());
            self.pending.push(batch.clone());
            batch
        })
    }

    /// The best fit, whoever may still be using it.
    pub fn best_fit(&self, request: Request, effort: Effort) -> Option<Fit> {
        self.space.find(request, effort).filter(|_| request.size <= self.available())
    }

    /// A good fit that the request's stream may use without waiting.
    pub fn clear_fit(&self, request: Request, effort: Effort) -> Option<Fit> {
        let best = self.best_fit(request, effort)?;
        if self.pending.is_clear(best.usable, request.stream.id) {
            return Some(best);
        }
        let most = if effort == Effort::Quick { CANDIDATES } else { usize::MAX };
        self.space.candidates(request, most).find_map(|member| {
            let parts = self.pending.clear_parts(member.extent, request.stream.id);
            let usable = parts.filter(|part| part.len() >= request.size).min_by_key(|part| part.len())?;
            Some(Fit { member, usable })
        })
    }

    /// Takes at least the request, and up to `wanted` bytes.
    pub fn take(&mut self, fit: Fit, request: Request, wanted: u64) -> Extent {
        self.space.take(fit, request, wanted.min(self.available()))
    }
}
