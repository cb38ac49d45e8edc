//! The pools of a device that may hold idle memory, and the one thread that has them give it back.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Device;
use crate::{Result, background};

const MOST_RETRIES: u32 = 16;
const LEAST_ASKED: u64 = 2 << 20;

pub(crate) trait Holder: Send + Sync {
    /// How often it wants to be tended. `None` while it has nothing to give back.
    fn period(&self) -> Option<Duration>;
    fn tend(&self);
    /// Whether its memory comes through the resource at this address.
    fn draws_on(&self, resource: *const ()) -> bool;
    /// Gives back about `needed` bytes of idle memory now, and returns whether any went.
    fn give_up(&self, needed: u64) -> bool;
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

thread_local!(static IS_OPTIONAL: Cell<bool> = const { Cell::new(false) });

/// For a request that its caller can do without, which should cost no other pool its memory.
pub(crate) fn without_idle_memory<T>(request: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_OPTIONAL.set(self.0);
        }
    }

    let _restore = Restore(IS_OPTIONAL.replace(true));
    request()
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

    /// Repeats a request for `size` bytes that found no memory, for as long as pools can give up idle memory that would
    /// help. Those are the pools above `refuser`, or all others if the device itself is full.
    pub(crate) fn retry_with_idle_memory<T>(
        &self,
        refuser: *const (),
        size: u64,
        mut attempt: impl FnMut() -> (Result<T>, bool),
    ) -> Result<T> {
        // It asks for more each time, since the request may also lack its rounding or its headroom.
        for doublings in 0..MOST_RETRIES {
            let releases = self.holders.releases.load(SeqCst);
            let (outcome, is_device_full) = attempt();
            let is_short =
                outcome.as_ref().is_err_and(|error| error.is_out_of_memory()) && !IS_OPTIONAL.get();
            if !is_short
                || !self.find_idle_memory(
                    refuser,
                    size.max(LEAST_ASKED).saturating_mul(1 << doublings),
                    is_device_full,
                ) && self.holders.releases.load(SeqCst) == releases
            {
                return outcome;
            }
        }
        attempt().0
    }

    /// Has every pool that could help give up some, and returns whether any did.
    #[cold]
    fn find_idle_memory(&self, refuser: *const (), size: u64, is_device_full: bool) -> bool {
        let members = self.holders.state.lock().members.clone();
        let holders = members.iter().rev().filter_map(|member| member.holder.upgrade());
        let could_help = |holder: &Arc<dyn Holder>| {
            !std::ptr::addr_eq(&**holder, refuser) && (is_device_full || holder.draws_on(refuser))
        };
        holders.filter(could_help).filter(|holder| holder.give_up(size)).count() > 0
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
