//! The pools of a device that may hold idle memory, and the one thread that has them give it back.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Device;
use crate::{Result, background};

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

impl Device {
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
        let (mut outcome, mut is_device_full) = attempt();
        if !outcome.as_ref().is_err_and(|error| error.is_out_of_memory()) {
            return outcome;
        }
        let members = self.holders.state.lock().members.clone();
        for holder in members.iter().rev().filter_map(|member| member.holder.upgrade()) {
            let could_help =
                !std::ptr::addr_eq(&*holder, refuser) && (is_device_full || holder.draws_on(refuser));
            if could_help && holder.give_up(size) {
                (outcome, is_device_full) = attempt();
                if !outcome.as_ref().is_err_and(|error| error.is_out_of_memory()) {
                    break;
                }
            }
        }
        outcome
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
