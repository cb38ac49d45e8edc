//! Work that no caller has asked for. It cannot know what the program is doing at that moment, so it avoids fences over
//! the whole device, which would break a graph capture that has just begun.

use std::cell::Cell;

use crate::client_call;
use crate::sync::with_local;

thread_local!(static IS_RUNNING: Cell<bool> = const { Cell::new(false) });

pub(crate) fn spawn(name: &str, job: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(|| client_call::run(|| run_here(job))).map(drop)
}

pub(crate) fn run_here<T>(job: impl FnOnce() -> T) -> T {
    with_local(&IS_RUNNING, true, job)
}

/// For the part of a job that has made sure that such a fence is worth the risk.
pub(crate) fn allowing_device_fences<T>(job: impl FnOnce() -> T) -> T {
    with_local(&IS_RUNNING, false, job)
}

pub(crate) fn is_current() -> bool {
    IS_RUNNING.get()
}
