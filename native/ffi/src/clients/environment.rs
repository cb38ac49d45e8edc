//! The settings of a process without a JVM.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rmm_core::backend::MemoryKind;
use rmm_core::{Error, Result};

use super::standalone::{Mode, Options};
use super::streams;
use crate::runtime::{self, BackendChoice, Runtime, Settings};

const MOST_HOST_DEVICES: u32 = 64;

static FORKED: AtomicBool = AtomicBool::new(false);

/// The driver does not survive a fork, and the host backend's memory is still the parent's.
pub fn require_no_fork() -> Result<()> {
    match FORKED.load(Relaxed) {
        true => {
            Err(Error::Closed("this process was forked after the pool was started; spawn it instead".into()))
        }
        false => Ok(()),
    }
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
    use BackendChoice::{Auto, Cuda, Host};
    let backend =
        read("RMM_RS_BACKEND", |text| choose(text, &[("cuda", Cuda), ("host", Host), ("auto", Auto)]))?;
    let host_devices = read("RMM_RS_HOST_DEVICES", |text| {
        let count = text.parse().ok().filter(|count| (1..=MOST_HOST_DEVICES).contains(count));
        count.ok_or_else(|| invalid(format!("it must be a number from 1 to {MOST_HOST_DEVICES}")))
    })?;
    streams::set_per_thread_default(read("RMM_RS_PER_THREAD_DEFAULT_STREAM", flag)?.unwrap_or(false));
    let runtime = runtime::start(&Settings {
        backend: backend.unwrap_or(Cuda),
        host_capacity: read("RMM_RS_HOST_CAPACITY", parse_size)?.unwrap_or(16 << 30),
        host_devices: host_devices.unwrap_or(1),
        host_hint: "To run without one, choose the host backend with RMM_RS_BACKEND=host",
    })?;
    // SAFETY: the handler only stores to an atomic, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
    if std::fs::read("/proc/self/maps")
        .is_ok_and(|maps| String::from_utf8_lossy(&maps).contains("/libjvm.so"))
    {
        log::warn!(
            "this process is a JVM, but this copy of the library makes a pool of its own; to share Rmm's, \
             call RmmNative.load() before loading the library that uses it"
        );
    }
    Ok(runtime)
}

/// A pool that nobody has sized starts empty, since the card may be shared.
pub fn options() -> Result<Options> {
    use MemoryKind::{Device, Managed};
    let modes = [
        ("pool", Mode::Pool(Device)),
        ("managed_pool", Mode::Pool(Managed)),
        ("async", Mode::Async),
        ("direct", Mode::Direct(Device)),
        ("managed", Mode::Direct(Managed)),
    ];
    Ok(Options {
        mode: read("RMM_RS_MODE", |text| choose(text, &modes))?.unwrap_or(Mode::Pool(Device)),
        initial_size: read("RMM_RS_INITIAL_POOL_SIZE", parse_size)?.or(Some(0)),
        maximum_size: read("RMM_RS_MAXIMUM_POOL_SIZE", parse_size)?,
        log_file: std::env::var_os("RMM_LOG_FILE").filter(|path| !path.is_empty()).map(Into::into),
    })
}

pub fn remap() -> Result<bool> {
    Ok(read("RMM_RS_POOL_REMAP", flag)?.unwrap_or(true))
}

/// An empty variable counts as unset.
fn read<T>(name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
    let text = std::env::var_os(name).unwrap_or_default();
    let text = text.to_string_lossy();
    let parsed = (!text.trim().is_empty()).then(|| parse(text.trim())).transpose();
    parsed.map_err(|error| invalid(format!("{name} is '{text}': {error}")))
}

fn flag(text: &str) -> Result<bool> {
    choose(text, &[("true", true), ("false", false), ("1", true), ("0", false)])
}

fn choose<T: Copy>(text: &str, options: &[(&str, T)]) -> Result<T> {
    let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = options.iter().map(|&(name, _)| name).collect();
        invalid(format!("it must be one of: {}", names.join(", ")))
    })
}

/// The grammar of Java's `RmmByteSize`.
pub fn parse_size(text: &str) -> Result<u64> {
    let upper = text.trim().to_ascii_uppercase();
    let (number, unit) =
        upper.split_at(upper.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(upper.len()));
    let bytes = || {
        let unit = unit.trim_start();
        let scale: u128 = match unit.split_at_checked(unit.len().min(1))? {
            ("" | "B", "") if !number.contains('.') => 1,
            ("", _) => return None,
            (prefix, "B") => 1000u128.pow("KMGTPE".find(prefix)? as u32 + 1),
            (prefix, "" | "I" | "IB") => 1024u128.pow("KMGTPE".find(prefix)? as u32 + 1),
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
        let part =
            fraction.parse::<u128>().ok()?.checked_mul(scale)? / 10u128.checked_pow(fraction.len() as u32)?;
        i64::try_from(whole.parse::<u128>().ok()?.checked_mul(scale)?.checked_add(part)?).ok()
    };
    bytes().map(|bytes| bytes as u64).ok_or_else(|| {
        invalid(format!(
            "'{text}' is not a size under 8EiB; write bytes, as in 1048576, or a number and one of KiB, MiB, \
             GiB, TiB, KB, MB, GB, TB, as in 1.5GiB"
        ))
    })
}

fn invalid(message: String) -> Error {
    Error::InvalidArgument(message)
}
