//! Contexts. Each has streams and events of its own, and all share the device's memory.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use rmm_core::backend::{Backend, Platform};

use crate::codes::{INVALID_CONTEXT, INVALID_HANDLE, Outcome, require};
use crate::control::CONTROL;
use crate::device::{check_ordinal, check_peer, platform};

/// A handle is one more than its index. Handles are opaque to callers, so any value but null will do.
const PRIMARY: usize = 1;

static CONTEXTS: RwLock<Vec<Arc<dyn Backend>>> = RwLock::new(Vec::new());
static SECOND_PRIMARY: OnceLock<usize> = OnceLock::new();
static RESETS: AtomicU64 = AtomicU64::new(0);

thread_local!(static CURRENT: Cell<usize> = const { Cell::new(0) });

pub fn current() -> usize {
    CURRENT.get()
}

pub fn current_device() -> i32 {
    (SECOND_PRIMARY.get() == Some(&current())).into()
}

pub fn set_current(context: usize) -> Outcome {
    require(context <= CONTEXTS.read().len(), INVALID_CONTEXT).map(|()| CURRENT.set(context))
}

/// The calling thread's context, or without one the primary.
pub fn host() -> Arc<dyn Backend> {
    CONTEXTS.read()[current().max(PRIMARY) - 1].clone()
}

pub fn has_primary(ordinal: i32) -> bool {
    if ordinal == 0 { !CONTEXTS.read().is_empty() } else { SECOND_PRIMARY.get().is_some() }
}

pub fn retain_primary(ordinal: i32) -> Outcome<usize> {
    check_ordinal(ordinal)?;
    check_peer(ordinal)?;
    let mut contexts = CONTEXTS.write();
    if contexts.is_empty() {
        contexts.push(platform().open(0)?);
        CONTROL.note_context();
    }
    if ordinal == 1 && SECOND_PRIMARY.get().is_none() {
        contexts.push(platform().open(0)?);
    }
    Ok(if ordinal == 0 { PRIMARY } else { *SECOND_PRIMARY.get_or_init(|| contexts.len()) })
}

/// Makes a context, and makes it current.
pub fn create(ordinal: i32) -> Outcome<usize> {
    retain_primary(ordinal)?;
    let mut contexts = CONTEXTS.write();
    contexts.push(platform().open(0)?);
    CURRENT.set(contexts.len());
    Ok(contexts.len())
}

/// The handle stays, but the id changes, and the streams and events are gone.
pub fn reset_primary() -> Outcome {
    CONTEXTS.write()[PRIMARY - 1] = platform().open(0)?;
    RESETS.fetch_add(1, SeqCst);
    Ok(())
}

pub fn id(context: usize) -> u64 {
    context as u64 + if context == PRIMARY { RESETS.load(SeqCst) << 32 } else { 0 }
}

/// The context and the id of a stream, whichever context is current.
pub fn find_stream(handle: u64) -> Outcome<(usize, u64)> {
    let contexts = CONTEXTS.read();
    let mut found = contexts.iter().zip(PRIMARY..);
    found.find_map(|(host, context)| Some((context, host.stream_serial(handle).ok()?))).ok_or(INVALID_HANDLE)
}
