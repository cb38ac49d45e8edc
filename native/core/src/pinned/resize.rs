//! Carrying plans out: for a request that waits, and for the keeper.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::demand::{self, Plan, Stock};
use super::{PinnedOptions, Shared};
use crate::error::unless_exiting;
use crate::placement::{ALIGNMENT, total_len};
use crate::{Error, Result, background};

const RETRY_INTERVAL: Duration = Duration::from_millis(1);
/// How long the keeper waits for old regions to be unpinned, which takes a moment without queued work.
const KEEPER_PATIENCE: Duration = Duration::from_millis(500);

impl Shared {
    /// Grows for a request, or else waits for the fenced blocks, if they can make room for it.
    pub(super) fn wait_for(&self, size: u64) -> Result<Option<u64>> {
        let (deadline, rounded) = (Instant::now() + self.options.patience, size.next_multiple_of(ALIGNMENT));
        loop {
            let resizing = self.resizing.lock();
            if let Some(address) = self.take(size)? {
                return Ok(Some(address));
            }
            let allowance = self.source.allowance(1);
            let growth =
                background::run_here(|| self.start(allowance, |stock| demand::plan_for(rounded, stock)));
            if growth > 0 && self.source.settle(allowance - growth, deadline) && self.grow(growth) {
                self.demand.lock().note_growth(self.held.load(Relaxed));
                continue;
            }
            drop(resizing);
            let fenced = self.fenced.bytes();
            let needed = self.live.now().saturating_sub(fenced) + size;
            if fenced == 0 || needed > self.held.load(Relaxed).max(allowance) || Instant::now() >= deadline {
                return self.take(size);
            }
            std::thread::sleep(RETRY_INTERVAL);
        }
    }

    pub(super) fn has_surplus(&self) -> bool {
        let has_grown = self.held.load(Relaxed) > self.options.initial_size;
        has_grown && !self.is_closed.load(SeqCst) || !self.fenced.is_empty()
    }

    pub(super) fn tend(&self, now: Instant) {
        let _resizing = self.resizing.lock();
        self.collect(usize::MAX);
        // Half of the headroom, since other processes may be growing too.
        let (allowance, peak) = (self.source.allowance(2), self.live.take_peak());
        if allowance == 0 {
            self.demand.lock().pause(now);
        }
        let growth = self.start(allowance, |stock| self.demand.lock().plan(now, peak, stock));
        let has_settled = || self.source.settle(self.held.load(Relaxed), Instant::now() + KEEPER_PATIENCE);
        if growth > 0 && has_settled() && !self.grow(growth) {
            self.demand.lock().pause(now);
        }
        let held = self.held.load(Relaxed);
        self.lends.store(held <= allowance && self.demand.lock().needs_most_of(held), Relaxed);
    }

    /// Makes a plan and gives up its regions, which another thread unpins. Returns the growth that is still to do.
    fn start(&self, allowance: u64, plan: impl FnOnce(Stock) -> Plan) -> u64 {
        let mut growth = 0;
        let released = self.pool.release_idle_regions(|idle| {
            let PinnedOptions { initial_size, shortest_region, .. } = self.options;
            let (held, live) = (self.held.load(Relaxed), self.live.now());
            let Plan { release, grow } =
                plan(Stock { held, live, idle, allowance, initial_size, shortest_region });
            self.held.fetch_sub(total_len(release.iter().copied()), Relaxed);
            growth = grow;
            release
        });
        self.report(released);
        growth
    }

    fn grow(&self, size: u64) -> bool {
        let grown = self.pool.add_region(size).map(|()| self.held.fetch_add(size, Relaxed));
        let has_grown = grown.is_ok();
        self.report(grown.map(drop));
        has_grown
    }

    /// Requests fall back whatever the cause, so it is said once.
    pub(super) fn report(&self, outcome: Result<()>) {
        match unless_exiting(outcome) {
            Ok(()) | Err(Error::Closed(_)) => {}
            Err(error) if self.has_warned.swap(true, Relaxed) => log::debug!("a pinned pool failed: {error}"),
            Err(error) => log::warn!(
                "a pinned pool could not change its size, so some buffers may be pageable: {error}"
            ),
        }
    }
}
