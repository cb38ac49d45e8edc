//! The settings of a process without a JVM.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rmm_core::{Error, Result};

use crate::runtime::{self, Runtime, Settings};
use crate::settings::{Setting, parse_boolean};

static FORKED: AtomicBool = AtomicBool::new(false);

/// The driver does not survive a fork, and the host backend's memory is still the parent's.
pub fn require_no_fork() -> Result<()> {
    let why = "this process was forked after the pool was started; spawn it instead";
    if FORKED.load(Relaxed) { Err(Error::Closed(why.into())) } else { Ok(()) }
}

extern "C" fn note_fork() {
    FORKED.store(true, Relaxed);
}

/// Starts a backend, unless Java or an earlier call has.
pub fn started_runtime() -> Result<&'static Runtime> {
    require_no_fork()?;
    runtime::get().or_else(|_| start())
}

#[cold]
fn start() -> Result<&'static Runtime> {
    let runtime = runtime::start(&Settings {
        backend: variable("RMM_RS_BACKEND"),
        host_capacity: variable("RMM_RS_HOST_CAPACITY"),
        host_devices: variable("RMM_RS_HOST_DEVICES"),
        per_thread_default_stream: variable("RMM_RS_PER_THREAD_DEFAULT_STREAM").parse(parse_boolean)?
            == Some(true),
    })?;
    // SAFETY: the handler only stores to an atomic, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
    Ok(runtime)
}

pub fn warn_if_in_a_jvm() {
    if std::fs::read("/proc/self/maps")
        .is_ok_and(|maps| String::from_utf8_lossy(&maps).contains("/libjvm.so"))
    {
        log::warn!(
            "this process is a JVM, but this copy of the library makes a pool of its own; to share Rmm's, \
             call RmmNative.load() before loading the library that uses it"
        );
    }
}

pub fn variable(name: &str) -> Setting {
    Setting { name: name.into(), text: std::env::var_os(name).unwrap_or_default().to_string_lossy().into() }
}
