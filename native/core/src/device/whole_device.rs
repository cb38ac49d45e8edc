//! Waiting for all of a device's work, which breaks any graph capture. What needs that waits for the captures to end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Device;
use crate::backend::MemoryKind;
use crate::error::unless_exiting;
use crate::{Error, Result, background, client_call};

/// The longest that a call waits for what may in turn be waiting for its caller.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(10);
pub(crate) const POLL_INTERVAL: Duration = Duration::from_micros(200);
/// Captures come in rows, and the next one may not be known from its start. Postponed work waits for a pause this long.
const PAUSE: Duration = Duration::from_millis(50);

type Job = Box<dyn FnMut() -> Result<()> + Send>;

/// One thread waits to run these, if there are any.
#[derive(Default)]
pub(super) struct Postponed(Mutex<Vec<Job>>);

impl Device {
    /// Makes a call that waits for the whole device, or marks its work. It fails instead if that may break a capture.
    pub(crate) fn unless_capturing<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let _none_announced = self.captures.none_announced.read();
        if background::is_current() || self.is_capture_under_way()? {
            Err(Error::capturing())
        } else {
            call()
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        self.unless_capturing(|| self.backend.synchronize_device())
    }

    /// Waits for other threads' captures to end. No lock may be held, since those threads allocate.
    pub(crate) fn await_captures(&self) -> Result<()> {
        let started = Instant::now();
        while self.is_capture_under_way()? {
            if self.is_capturing_here()? || started.elapsed() > LONGEST_WAIT {
                return Err(Error::capturing());
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// Runs a job that gives something back. If a capture is in its way, another thread repeats it afterwards.
    pub fn now_or_after_captures(
        self: &Arc<Self>,
        mut job: impl FnMut() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        match job() {
            Err(error) if error.is_capturing() => self.postpone(Box::new(job)),
            outcome => outcome,
        }
    }

    /// A backend waits for the whole device before it unmaps host memory. Calls `then` once that has been tried.
    pub(crate) fn free_host_memory(
        self: &Arc<Self>,
        kind: MemoryKind,
        address: u64,
        size: u64,
        then: impl Fn() + Send + 'static,
    ) -> Result<()> {
        let device = self.clone();
        self.now_or_after_captures(move || {
            let free = || device.backend.free(kind, address, size);
            let freed = match device.unless_capturing(|| Ok(free())) {
                Ok(freed) => freed,
                Err(error) if error.is_capturing() => return Err(error),
                Err(unanswered) => free().and(Err(unanswered)),
            };
            then();
            freed
        })
    }

    pub(crate) fn postpone(self: &Arc<Self>, job: Job) -> Result<()> {
        let (mut postponed, device) = (self.postponed.0.lock(), self.clone());
        if postponed.is_empty() {
            (std::thread::Builder::new().name("rmm-rs captures".into()))
                .spawn(move || client_call::run(|| device.run_postponed()))
                .map_err(|error| Error::io("cannot start a thread to wait for a graph capture", error))?;
        }
        postponed.push(job);
        Ok(())
    }

    fn run_postponed(self: &Arc<Self>) {
        let (started, mut last_capture) = (Instant::now(), Instant::now());
        while last_capture.elapsed() < if started.elapsed() < LONGEST_WAIT { PAUSE } else { POLL_INTERVAL } {
            std::thread::sleep(POLL_INTERVAL);
            if self.is_capture_under_way().unwrap_or(false) {
                last_capture = Instant::now();
            }
        }
        let jobs = std::mem::take(&mut *self.postponed.0.lock());
        for mut job in jobs {
            let outcome =
                job().or_else(|error| if error.is_capturing() { self.postpone(job) } else { Err(error) });
            if let Err(error) = unless_exiting(outcome) {
                log::warn!("could not give memory back after a graph capture: {error}");
            }
        }
    }
}
