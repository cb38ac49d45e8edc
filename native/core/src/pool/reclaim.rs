//! What the pool does when a request's lane has no fit. The steps are numbered as in `docs/architecture.md`.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use super::Pool;
use super::backing::Backing;
use super::band::Request;
use super::chunks::Chunks;
use super::depot::Depot;
use super::outcome::{End, Grant, Shortage, Step};
use super::pending::{self, Reach};
use crate::device::Helpers;
use crate::hooks::News;
use crate::placement::Effort;
use crate::sync::BriefGuard;
use crate::{Error, Result, Stream};

/// An idle device passes a new fence well within this, and the cheapest remap takes about as long.
const GRACE: Duration = Duration::from_micros(100);
/// How long a request waits for the backing before it looks at the depot again. The wait doubles each time.
const FIRST_WAIT: Duration = Duration::from_micros(25);
const LONGEST_WAIT: Duration = Duration::from_millis(1);

/// What speaks against taking pending memory.
struct Outlook {
    /// The pool had better remap than wait for a stream that may stall.
    is_roomy: bool,
    /// Some of it cannot be fenced until a graph capture has ended.
    is_held_up: bool,
}

impl Pool {
    #[cold]
    pub(super) fn allocate_from_depot(&self, size: u64, stream: Stream) -> Result<u64> {
        let mut held_up_since = None;
        self.device.retry_with_idle_memory(std::ptr::from_ref(self).cast(), size, || {
            let mut helpers = Helpers::Nobody;
            let outcome = self.allocate_alone(size, stream, &mut helpers, &mut held_up_since);
            (outcome, if self.options.is_overflow { Helpers::Nobody } else { helpers })
        })
    }

    fn allocate_alone(
        &self,
        size: u64,
        stream: Stream,
        helpers: &mut Helpers,
        held_up_since: &mut Option<Instant>,
    ) -> Result<u64> {
        // A stream's first allocation comes here, so this keeps out those that our fences would not cover.
        let mut request = self.request(size, self.device.on(stream, |_| Ok(stream))?);
        let mut is_new = true;
        let outcome = loop {
            let mut depot = self.store.depot.lock();
            if std::mem::take(&mut is_new) {
                request = depot.classify(request);
            }
            let Err(end) = self.take_clear_hole_in(depot, request).and_then(|()| self.reclaim(request)); // 1
            let outcome = match end {
                End::Served(grant) => self.hand_out(grant, request),
                End::Short(shortage) => {
                    *helpers = match shortage.cause {
                        _ if size > shortage.depot.maximum() => Helpers::Nobody,
                        // An upstream that refuses a region has asked the other pools itself.
                        Some(_) if self.remaps => Helpers::All,
                        _ => Helpers::Above,
                    };
                    Err(self.refuse(size, shortage))
                }
                End::Behind(batches) => match self.wait_for_addresses(&batches, request) {
                    Ok(()) => {
                        request.has_waited = true;
                        continue;
                    }
                    Err(error) => Err(error),
                },
                End::Failed(error) => {
                    // A mapping takes a little of the device's memory, and growth needs no fence.
                    let lacks_device_memory = error.is_out_of_memory()
                        || error.is_capturing() && size <= self.store.depot.lock().headroom();
                    *helpers =
                        if self.remaps && lacks_device_memory { Helpers::All } else { Helpers::Nobody };
                    Err(error)
                }
            };
            if !outcome.as_ref().is_err_and(Error::is_capturing) {
                break outcome;
            }
            if let Err(error) =
                self.wait_for_capture(request, *held_up_since.get_or_insert_with(Instant::now))
            {
                break Err(error);
            }
        };
        if outcome.is_err() {
            // The pool may have been closed while this call had some of its memory, or inside the upstream's callback.
            self.release_if_unused()?;
        }
        outcome
    }

    /// Another thread may hold the backing for milliseconds, so this keeps looking for memory that is freed meanwhile.
    fn reclaim(&self, request: Request) -> Step<'_, Infallible> {
        let mut wait = Duration::ZERO;
        loop {
            let may_grow = self.require_room(request)?; // 2
            if self.holds_backing() {
                return Err(End::short(
                    self.search(None, true, request)?,
                    Some("it is already growing".into()),
                ));
            }
            self.try_with_backing(wait, |backing| self.grow_or_search(backing, request)).transpose()?;
            if !may_grow && !self.lends {
                self.require_movable_chunks(self.search(None, false, request)?, request)?;
            }
            wait = (2 * wait).clamp(FIRST_WAIT, LONGEST_WAIT);
            self.take_clear_hole(request)?;
        }
    }

    /// The steps of a thread that holds the backing. They repeat while giving back or adding memory could still help.
    fn grow_or_search(&self, backing: &mut dyn Backing, request: Request) -> Step<'_, Infallible> {
        let mut denied = self.grow_in_proportion(backing, request)?; // 3
        loop {
            let depot = match self.search(backing.chunks(), true, request) {
                // Mapping takes a little of the device's memory, which a wait does not.
                Err(End::Failed(error)) if error.is_out_of_memory() => {
                    return self.search(None, true, request).and(Err(error.into()));
                }
                searched => searched?,
            };
            let (least, exchange) = backing.last_growth_for(depot.space(), request.size);
            let was_denied = denied.as_ref().is_some_and(|&(size, _)| least >= size);
            if request.size > depot.maximum() - depot.taken_bytes() || !exchange && (least == 0 || was_denied)
            {
                return Err(End::short(depot, denied.map(|(_, cause)| cause)));
            }
            drop(depot);
            let growth = match exchange {
                true => self.shrink(backing, 0).map(|_| backing.growth_for(request.size))?,
                false => Some(least),
            };
            if let Some(least) = growth {
                let step = backing.growth_step(&self.options, request.size, 0);
                denied = self.grow_for(request, backing, least, step)?.or(denied);
            }
        }
    }

    /// The steps within the memory that the pool has. It remaps only if it is given the chunks. Unless it `is_final`,
    /// which takes the backing's lock, it may miss memory that would do.
    fn search(
        &self,
        mut chunks: Option<&mut Chunks>,
        is_final: bool,
        request: Request,
    ) -> Step<'_, BriefGuard<'_, Depot>> {
        chunks.as_mut().map_or(Ok(()), |chunks| chunks.prepare_remap(request.size))?;
        let (mut depot, Outlook { is_roomy, is_held_up }) = self.drain_and_poll(is_final, request)?; // 4
        match &mut chunks {
            Some(chunks) if is_roomy => depot = self.remap(chunks, depot, request, Reach::Clear)?, // 5
            None if is_roomy && !is_final => return Ok(depot),
            _ => {}
        }
        let reach = if is_held_up { Reach::Fenced } else { Reach::All };
        depot = self.take_pending_hole(depot, request, reach, Effort::Thorough)?; // 6
        if let Some(chunks) = &mut chunks {
            depot = self.remap(chunks, depot, request, reach)?; // 7
        }
        let can_remap = || chunks.is_some() && self.movable_chunks(&depot, request, Reach::All).is_some();
        match is_held_up && is_final && (depot.best_fit(request, Effort::Thorough).is_some() || can_remap()) {
            true => Err(Error::capturing().into()),
            false => Ok(depot),
        }
    }

    /// Returns whether the pool may grow.
    fn require_room(&self, request: Request) -> Step<'_, bool> {
        let depot = self.lock_depot()?;
        // Counting the lanes' bytes interrupts every thread, so it is left for when they could matter.
        if request.size > depot.maximum() - depot.taken_bytes() {
            let live = self.live_bytes(&depot);
            if request.size > depot.maximum() - live {
                return Err(End::Short(Shortage { depot, live, cause: None }));
            }
        }
        Ok(depot.may_grow())
    }

    fn drain_and_poll(&self, is_final: bool, request: Request) -> Step<'_, (BriefGuard<'_, Depot>, Outlook)> {
        let (started, mut polled, mut is_held_up) = (Instant::now(), false, false);
        loop {
            let mut depot = self.lock_depot()?;
            if depot.best_fit(request, Effort::Thorough).is_none() {
                let are_to_blame = self.bytes_in_lanes() >= request.size / 2;
                if are_to_blame || is_final {
                    self.drain(&mut depot, request.stream);
                }
                if are_to_blame {
                    depot.note_harm(&self.budget);
                }
            }
            self.take_clear_fit(&mut depot, request, Effort::Thorough)?;
            let has_fit = depot.best_fit(request, Effort::Thorough).is_some();
            let is_roomy = self.remaps && depot.is_a_quarter_clear(request, self.chunk);
            let is_patient = has_fit && is_roomy && started.elapsed() < GRACE && !cfg!(loom);
            let batches = depot.pending().all();
            if batches.is_empty() || polled && !is_patient {
                return Ok((depot, Outlook { is_roomy, is_held_up }));
            }
            drop(depot);
            self.poll(&batches, request.stream)?;
            (polled, is_held_up) = (true, pending::is_held_up(&batches, &self.device)?);
        }
    }

    /// Where the depot alone shows that the backing would not help, a refusal need not queue behind the upkeep.
    fn require_movable_chunks<'a>(&self, mut depot: BriefGuard<'a, Depot>, request: Request) -> Step<'a> {
        let misses = |depot: &Depot| {
            depot.best_fit(request, Effort::Thorough).is_none()
                && self.movable_chunks(depot, request, Reach::All).is_none()
        };
        if !self.remaps || depot.may_grow() || depot.is_moving() || !misses(&depot) {
            return Ok(());
        }
        self.drain(&mut depot, request.stream);
        if misses(&depot) { Err(End::short(depot, None)) } else { Ok(()) }
    }

    /// The block is kept during a wait for the device. Otherwise it could be used and freed anew during every wait.
    fn hand_out(&self, Grant { address, mut unfenced, remap }: Grant, request: Request) -> Result<u64> {
        if !unfenced.is_empty() {
            unfenced.append(&mut self.store.depot.lock().pending().all());
            pending::wait_for_device(&unfenced, &self.device).inspect_err(|_| {
                self.store.depot.lock().deposit(Stream::UNKNOWN, &[request.block_at(address)]);
            })?;
        }
        if let Some(remap) = remap {
            let slots = self.observers.lock().clone();
            for observers in slots.iter().filter_map(|slot| slot.upgrade()) {
                // The block is whole, and is worth more than the news.
                let _ = observers.tell(News::Remapped(remap));
            }
        }
        Ok(address)
    }
}
