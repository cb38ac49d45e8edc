//! What the pool does when neither the lane nor the depot has a clear fit: grow, wait, drain, remap, or give up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Pool;
use super::backing::Backing;
use super::band::{Band, Request};
use super::chunks::Chunks;
use super::depot::Depot;
use super::free_space::Fit;
use super::pending::{self, Batch};
use super::remap::Reach;
use crate::placement::Effort;
use crate::sync::BriefGuard;
use crate::{Error, Result, Stream};

/// An idle device passes a new fence well within this, and the cheapest remap takes about as long.
const GRACE: Duration = Duration::from_micros(100);
/// How long a request waits for the backing before it looks at the depot again. The wait doubles each time.
const FIRST_WAIT: Duration = Duration::from_micros(25);
const LONGEST_WAIT: Duration = Duration::from_millis(1);

/// A block that has been taken for a request.
pub(super) struct Grant {
    pub address: u64,
    /// Its earlier users that an old driver cannot fence. The request waits for them once it holds no lock.
    pub unfenced: Vec<Arc<Batch>>,
}

impl Grant {
    pub fn ready(address: u64) -> Self {
        Self { address, unfenced: Vec::new() }
    }
}

/// How a search of the pool's present memory ended.
pub(super) enum Search<'a> {
    Served(Grant),
    /// After a final search, the depot shows all free memory: it has been locked since the lanes were drained.
    Missed(BriefGuard<'a, Depot>),
}

impl Pool {
    #[cold]
    pub(super) fn allocate_from_depot(&self, asked: u64, request: Request) -> Result<u64> {
        // A stream's first allocation comes here, so this keeps out those that our fences would not cover.
        self.device.admit(request.stream)?;
        let outcome = self.find_memory(asked, request).and_then(|grant| self.await_unfenced(grant, request));
        if outcome.is_err() {
            // The pool may have been closed while this call had some of its memory, or inside the upstream's callback.
            self.release_if_unused()?;
        }
        outcome
    }

    /// The block is kept meanwhile. Otherwise it could be used and freed anew during every wait.
    fn await_unfenced(&self, Grant { address, mut unfenced }: Grant, request: Request) -> Result<u64> {
        if !unfenced.is_empty() {
            unfenced.append(&mut self.store.depot.lock().pending.all());
            pending::wait_for_device(&unfenced, &self.device).inspect_err(|_| {
                self.store.depot.lock().deposit(Stream::UNKNOWN, &[request.block_at(address)]);
            })?;
        }
        Ok(address)
    }

    /// Another thread may hold the backing for milliseconds, so this keeps looking for memory that is freed meanwhile.
    fn find_memory(&self, asked: u64, request: Request) -> Result<Grant> {
        let mut wait = Duration::ZERO;
        loop {
            if let Some(grant) = self.refill(request)? {
                return Ok(grant);
            }
            let depot = self.lock_depot()?;
            // Counting the lanes' bytes interrupts every thread, so it is left for when they could matter.
            if request.size > self.options.maximum_size - (depot.held - depot.free_bytes()) {
                let live = self.live_bytes(&depot);
                if request.size > self.options.maximum_size - live {
                    return Err(self.out_of_memory(depot, asked, live, None));
                }
            }
            let may_grow = depot.may_grow();
            drop(depot);
            if self.holds_backing() {
                return self.serve_as_it_is(request, |depot| {
                    let live = self.live_bytes(&depot);
                    self.out_of_memory(depot, asked, live, Some("it is already growing"))
                });
            }
            if let Some(outcome) =
                self.try_with_backing(wait, |backing| self.reclaim(backing, asked, request))
            {
                return outcome;
            }
            if !may_grow {
                let mut depot = match self.search(None, false, request)? {
                    Search::Served(grant) => return Ok(grant),
                    Search::Missed(depot) => depot,
                };
                if self.is_beyond_remapping(&mut depot, request) {
                    let live = depot.held - depot.free_bytes();
                    return Err(self.out_of_memory(depot, asked, live, None));
                }
            }
            wait = (2 * wait).clamp(FIRST_WAIT, LONGEST_WAIT);
        }
    }

    /// Whether the depot alone shows that the backing would not help, so that a refusal need not queue behind the upkeep.
    fn is_beyond_remapping(&self, depot: &mut Depot, request: Request) -> bool {
        let misses = |depot: &Depot| {
            depot.best_fit(request, Effort::Thorough).is_none()
                && self.movable_chunks(depot, request, Reach::All).is_none()
        };
        if !self.remaps || depot.may_grow() || depot.moving > 0 || !misses(depot) {
            return false;
        }
        self.drain(depot, request.stream);
        misses(depot)
    }

    fn reclaim(&self, backing: &mut Backing, asked: u64, request: Request) -> Result<Grant> {
        // Growing comes first because, unlike the steps after it, it ties no stream to another.
        let mut growth = backing.growth_for(request.size);
        // The last growth that the upstream turned down, with its reason.
        let mut refusal: Option<(u64, String)> = None;
        loop {
            if let Some(least) = growth {
                match self.serve_or_grow(backing, least, request) {
                    Ok(None) => {}
                    Ok(Some(grant)) => return Ok(grant),
                    Err(Error::OutOfMemory(cause)) => refusal = Some((least, cause)),
                    Err(error) => return Err(error),
                }
            }
            let depot = match self.search(backing.chunks(), true, request) {
                Ok(Search::Served(grant)) => return Ok(grant),
                Ok(Search::Missed(depot)) => depot,
                // Mapping takes a little of the device's memory, which a wait does not.
                Err(error) if error.is_out_of_memory() => return self.serve_as_it_is(request, |_| error),
                Err(error) => return Err(error),
            };
            let live = depot.held - depot.free_bytes();
            let (least, exchange) = backing.last_growth_for(&depot.space, request.size);
            let was_refused = refusal.as_ref().is_some_and(|&(refused, _)| least >= refused);
            if request.size > self.options.maximum_size - live || !exchange && (least == 0 || was_refused) {
                return Err(self.out_of_memory(
                    depot,
                    asked,
                    live,
                    refusal.as_ref().map(|(_, cause)| &**cause),
                ));
            }
            drop(depot);
            growth = match exchange {
                true => self.shrink(backing, 0).map(|_| backing.growth_for(request.size))?,
                false => Some(least),
            };
        }
    }

    /// The thread that had the backing before this one may have grown the pool already.
    fn serve_or_grow(&self, backing: &mut Backing, least: u64, request: Request) -> Result<Option<Grant>> {
        if let Some(grant) = self.refill(request)? {
            return Ok(Some(grant));
        }
        let mut depot = self.grow(backing, least, backing.growth_step(&self.options, request.size))?;
        depot.require_open()?;
        Ok(depot.clear_fit(request, Effort::Thorough).map(|fit| self.deliver(&mut depot, fit, request)))
    }

    /// The last resort of a thread that holds the backing but cannot use it.
    fn serve_as_it_is(
        &self,
        request: Request,
        refusal: impl FnOnce(BriefGuard<'_, Depot>) -> Error,
    ) -> Result<Grant> {
        match self.search(None, true, request)? {
            Search::Served(grant) => Ok(grant),
            Search::Missed(depot) => Err(refusal(depot)),
        }
    }

    /// Finds a fit in the memory that the pool has, cheapest way first. It remaps only if it is given the chunks. Unless
    /// it `is_final`, which takes the backing's lock, it may miss memory that would do.
    fn search(
        &self,
        mut chunks: Option<&mut Chunks>,
        is_final: bool,
        request: Request,
    ) -> Result<Search<'_>> {
        chunks.as_mut().map_or(Ok(()), |chunks| chunks.prepare_remap(request.size))?;
        let (started, mut polled) = (Instant::now(), false);
        let (mut depot, fit, is_roomy) = loop {
            let mut depot = self.lock_depot()?;
            if depot.best_fit(request, Effort::Thorough).is_none() {
                let are_to_blame = self.bytes_in_lanes() >= request.size / 2;
                if are_to_blame || is_final {
                    self.drain(&mut depot, request.stream);
                }
                if are_to_blame {
                    depot.demand.note_harm(&self.budget);
                }
            }
            if let Some(fit) = depot.clear_fit(request, Effort::Thorough) {
                return Ok(Search::Served(self.deliver(&mut depot, fit, request)));
            }
            let (fit, is_roomy) = (depot.best_fit(request, Effort::Thorough), self.is_roomy(&depot, request));
            let is_patient = fit.is_some() && is_roomy && started.elapsed() < GRACE && !cfg!(loom);
            let batches = depot.pending.all();
            if batches.is_empty() || polled && !is_patient {
                break (depot, fit, is_roomy);
            }
            drop(depot);
            pending::poll(&batches, &self.device, request.stream)?;
            polled = true;
        };
        // With plenty of clear memory, a remap is better than a wait that may last any time.
        if is_roomy && (chunks.is_some() || !is_final) {
            let Some(chunks) = &mut chunks else { return Ok(Search::Missed(depot)) };
            depot = match self.remap(chunks, depot, request, Reach::Clear)? {
                Search::Missed(depot) => depot,
                served => return Ok(served),
            };
        }
        match (fit, chunks) {
            (Some(fit), _) => self.take_behind_wait(depot, fit, request).map(Search::Served),
            (None, Some(chunks)) => self.remap(chunks, depot, request, Reach::All),
            (None, None) => Ok(Search::Missed(depot)),
        }
    }

    /// Whether the pool remaps, and a quarter of it is free for this stream to use without waiting.
    fn is_roomy(&self, depot: &Depot, request: Request) -> bool {
        let (quarter, mut clear) = (depot.held / 4, 0);
        let holes = Band::all().flat_map(|band| {
            depot.space.set.longest_first(band.index()).take_while(|hole| hole.len() >= self.chunk)
        });
        self.remaps
            && depot.available() >= quarter
            && holes.flat_map(|hole| depot.pending.clear_parts(hole, request.stream.id)).any(|part| {
                clear += part.len();
                clear >= quarter
            })
    }

    /// Takes a fit that other streams may still be using, and orders the request's stream behind them.
    pub(super) fn take_behind_wait(
        &self,
        mut depot: BriefGuard<'_, Depot>,
        fit: Fit,
        request: Request,
    ) -> Result<Grant> {
        let extent = depot.take(fit, request, 0);
        let batches = depot.pending.touching(&[extent]);
        depot.counters.cross_stream_waits += 1;
        drop(depot);
        let waits = pending::wait_for(&batches, &self.device, request.stream)
            .inspect_err(|_| self.store.depot.lock().space.add(request.block_at(extent.start)))?;
        Ok(Grant { address: extent.start, unfenced: waits.unfenced })
    }
}
