//! The pools of a device that may hold idle memory, and the one thread that has them give it back.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Device;
use crate::sync::with_local;
use crate::{Result, background};

const MOST_RETRIES: u32 = 16;
const LEAST_ASKED: u64 = 2 << 20;

pub(crate) trait Holder: Send + Sync {
    /// How often it wants to be tended. `None` while it has nothing to give back.
    fn period(&self) -> Option<Duration>;
    fn tend(&self);
    /// Whether its memory comes through the resource at this address.
    fn draws_on(&self, resource: *const ()) -> bool;
    /// Gives back about `needed` bytes of idle memory now, and returns how much went.
    fn give_up(&self, needed: u64) -> Result<u64, Later>;
}

/// When a holder could give something, if not now.
pub(crate) enum Later {
    AfterCaptures,
    /// The request is part of another pool's growth, which must not wait for long.
    AfterGrowth,
}

/// Whose idle memory could serve a request that was refused.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Helpers {
    Nobody,
    /// The pools above the resource that refused.
    Above,
    /// All other pools, since the device itself is full.
    All,
}

#[derive(Default)]
pub(super) struct Holders {
    state: Mutex<State>,
    call: Condvar,
    /// How often any has given memory back.
    releases: AtomicU64,
}

#[derive(Default)]
struct State {
    /// The oldest first, so a pool comes after those below it.
    members: Vec<Member>,
    has_keeper: bool,
    is_called: bool,
}

#[derive(Clone)]
struct Member {
    holder: Weak<dyn Holder>,
    tended: Arc<Mutex<Instant>>,
}

thread_local! {
    static OPTIONAL_SIZE: Cell<u64> = const { Cell::new(0) };
    /// The helpers and the refuser of the latest request that was told [`Later::AfterGrowth`].
    static DEFERRED: Cell<Option<(Helpers, *const ())>> = const { Cell::new(None) };
}

/// For a request that its caller can do without, which should cost no other pool its memory. It is known by its size,
/// since a callback may make requests of its own meanwhile.
pub(crate) fn without_idle_memory<T>(size: u64, request: impl FnOnce() -> T) -> T {
    with_local(&OPTIONAL_SIZE, size, request)
}

/// Has the holders give up `wanted` bytes in all. The error is that of the last one that could not.
fn ask(holders: &[Arc<dyn Holder>], mut wanted: u64) -> Result<(), Later> {
    let mut outcome = Ok(());
    for holder in holders {
        let is_above = |below: &Arc<dyn Holder>| holder.draws_on(Arc::as_ptr(below).cast());
        match holder.give_up(wanted) {
            // What goes to a pool below counts when that one passes it on.
            Ok(bytes) if bytes == 0 || holders.iter().any(is_above) => {}
            Ok(bytes) if bytes >= wanted => break,
            Ok(bytes) => wanted -= bytes,
            Err(later) => outcome = Err(later),
        }
    }
    outcome
}

impl Device {
    pub(crate) fn note_release(&self) {
        self.holders.releases.fetch_add(1, SeqCst);
    }

    pub(crate) fn add_holder(&self, holder: Weak<dyn Holder>) {
        let members = &mut self.holders.state.lock().members;
        if members.len() == members.capacity() {
            members.retain(|member| member.holder.strong_count() > 0);
        }
        members.push(Member { holder, tended: Arc::new(Instant::now().into()) });
    }

    /// Repeats a request for `size` bytes that `refuser` has no memory for, for as long as pools give up some.
    pub(crate) fn retry_with_idle_memory<T>(
        &self,
        refuser: *const (),
        size: u64,
        mut attempt: impl FnMut() -> (Result<T>, Helpers),
    ) -> Result<T> {
        for doublings in 0..MOST_RETRIES {
            let releases = self.holders.releases.load(SeqCst);
            DEFERRED.set(None);
            let (outcome, helpers) = attempt();
            if !outcome.as_ref().is_err_and(|error| error.is_out_of_memory()) || OPTIONAL_SIZE.get() == size {
                return outcome;
            }
            // Those that this pool's growth could not wait for include its own helpers.
            let (helpers, refuser) =
                DEFERRED.take().filter(|_| helpers == Helpers::Above).unwrap_or((helpers, refuser));
            let holders = self.holders_among(helpers, refuser, size);
            // It asks for more each time, since the request may also lack its rounding or its headroom.
            match ask(&holders, size.max(LEAST_ASKED).saturating_mul(1 << doublings)) {
                _ if !holders.is_empty() && self.holders.releases.load(SeqCst) != releases => {}
                Err(Later::AfterCaptures) if self.await_captures().is_ok() => {}
                Err(Later::AfterGrowth) => {
                    DEFERRED.set(Some((helpers, refuser)));
                    return outcome;
                }
                _ => return outcome,
            }
        }
        attempt().0
    }

    /// Those above others come first.
    #[cold]
    fn holders_among(&self, helpers: Helpers, refuser: *const (), size: u64) -> Vec<Arc<dyn Holder>> {
        let members = self.holders.state.lock().members.clone();
        let could_help = |holder: &Arc<dyn Holder>| match helpers {
            Helpers::Nobody => false,
            Helpers::Above => holder.draws_on(refuser),
            Helpers::All => !std::ptr::addr_eq(&**holder, refuser),
        };
        let holders: Vec<_> =
            members.iter().rev().filter_map(|member| member.holder.upgrade()).filter(could_help).collect();
        // The driver is asked last, since most programs have no second pool.
        let is_hopeless = helpers == Helpers::All
            && !holders.is_empty()
            && !self.backend.memory_info().is_ok_and(|memory| size <= memory.total);
        if is_hopeless { Vec::new() } else { holders }
    }

    /// Says that a pool has something to give back. Returns false if no thread could be started.
    pub(crate) fn call_keeper(self: &Arc<Self>) -> bool {
        let (mut state, device) = (self.holders.state.lock(), self.clone());
        state.has_keeper =
            state.has_keeper || background::spawn("rmm-rs decay", move || device.keep()).is_ok();
        state.is_called = true;
        self.holders.call.notify_one();
        state.has_keeper
    }

    fn keep(&self) {
        let mut state = self.holders.state.lock();
        loop {
            state.is_called = false;
            let members = state.members.clone();
            drop(state);
            let pause = members.iter().rev().filter_map(Member::tend_if_due).min();
            state = self.holders.state.lock();
            match pause {
                _ if state.is_called => {}
                Some(pause) => _ = self.holders.call.wait_for(&mut state, pause),
                None => break,
            }
        }
        state.has_keeper = false;
    }
}

impl Member {
    /// Returns how soon it is due again.
    fn tend_if_due(&self) -> Option<Duration> {
        let (holder, mut tended) = (self.holder.upgrade()?, self.tended.lock());
        let period = holder.period()?;
        // A little early, so that one round serves many pools.
        if tended.elapsed() >= period * 3 / 4 {
            *tended = Instant::now();
            holder.tend();
        }
        Some(period.saturating_sub(tended.elapsed()))
    }
}
