//! The thread that grows and shrinks a pinned pool. It exists only while the pool has something to give back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Shared;
use crate::background;

const PERIOD: Duration = Duration::from_secs(1);
/// A stage's tasks start together. Their requests are gathered for this long, so that one region serves them all.
const GATHERING: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Keeper {
    is_running: Mutex<bool>,
    is_called: AtomicBool,
    call: Condvar,
}

impl Shared {
    /// Asks for a plan soon. Without a thread the pool stays as it is, and the next call tries again.
    pub(super) fn call_keeper(self: &Arc<Self>) {
        let keeper = &self.keeper;
        if !self.options.keeper_thread || keeper.is_called.load(SeqCst) || keeper.is_called.swap(true, SeqCst)
        {
            return;
        }
        let (mut is_running, shared) = (keeper.is_running.lock(), self.clone());
        *is_running = *is_running || background::spawn("rmm-rs pinned", move || shared.keep()).is_ok();
        keeper.is_called.store(*is_running, SeqCst);
        keeper.call.notify_one();
    }

    fn keep(&self) {
        let keeper = &self.keeper;
        loop {
            let mut is_running = keeper.is_running.lock();
            if !keeper.is_called.load(SeqCst) {
                if !self.has_surplus() {
                    *is_running = false;
                    return;
                }
                keeper.call.wait_for(&mut is_running, PERIOD);
            }
            drop(is_running);
            if keeper.is_called.load(SeqCst) {
                std::thread::sleep(GATHERING);
                keeper.is_called.store(false, SeqCst);
            }
            self.tend(Instant::now());
        }
    }
}
