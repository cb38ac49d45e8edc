//! From the stream handles of C to identities.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, RwLock};
use rmm_core::backend::StreamHandle;
use rmm_core::stream::Vouching;
use rmm_core::{Device, Result, Stream};

use crate::runtime::{PER_THREAD_DEFAULT_STREAM, ordinal_of};

/// Not a stream: the block may be used on all of them.
pub(super) const ANY_STREAM: u64 = u64::MAX;
pub const LEGACY_STREAM: u64 = 1;
const PER_THREAD_STREAM: u64 = 2;

/// `None` for a stream that is capturing a graph, which neither identifying nor fencing may touch.
pub fn identify(device: &Device, handle: u64) -> Result<Option<Stream>> {
    let backend = device.backend();
    match resolve_default(handle) {
        LEGACY_STREAM => Ok(Some(Stream::remembered(Stream::LEGACY.id, handle))),
        PER_THREAD_STREAM => {
            Ok((!backend.is_capturing(StreamHandle::PerThread)?).then(|| Stream::per_thread(handle)))
        }
        _ => {
            check_once(device, handle)?;
            let capturing = backend.is_capturing(StreamHandle::Explicit(handle))?;
            (!capturing).then(|| device.identify_foreign(handle)).transpose()
        }
    }
}

/// The thread's own stream, if the handle names that. The driver is asked whether it is capturing only when the stream
/// has to be touched, since for this handle it answers under a lock that all threads share.
#[inline]
pub fn per_thread_unchecked(handle: u64) -> Option<Stream> {
    (resolve_default(handle) == PER_THREAD_STREAM && !rmm_cuda::has_met_other_context())
        .then(|| Stream::per_thread(handle).vouched(Vouching::Alive))
}

#[inline]
fn resolve_default(handle: u64) -> u64 {
    match handle {
        0 if PER_THREAD_DEFAULT_STREAM.load(Relaxed) => PER_THREAD_STREAM,
        0 => LEGACY_STREAM,
        _ => handle,
    }
}

/// A block that is freed on any stream, or on a capturing one, waits for the work of all.
#[inline]
pub fn identify_for_free(device: &Device, handle: u64) -> Result<Stream> {
    match handle {
        ANY_STREAM => Ok(Stream::UNKNOWN),
        _ => Ok(identify(device, handle)?.unwrap_or(Stream::UNKNOWN)),
    }
}

/// The stream of a block that is freed with the handle that it was allocated with, if that is a foreign one. The driver
/// is asked what the handle names only if the free has to touch the stream. Should it be another stream by then, the
/// block waits for the work of all.
#[inline]
pub fn same_foreign(allocated_on: Stream, handle: u64) -> Option<Stream> {
    (handle == allocated_on.handle() && handle > PER_THREAD_STREAM)
        .then_some(allocated_on.vouched(Vouching::Alive))
}

/// The check for a made-up handle takes system calls, so those that passed are remembered.
#[inline]
fn check_once(device: &Device, handle: u64) -> Result<()> {
    /// The driver reuses handles, so only a process with this many streams at once starts over.
    const MOST_REMEMBERED: usize = 1 << 16;
    static PASSED: RwLock<BTreeSet<u64>> = RwLock::new(BTreeSet::new());
    // Saves most calls the shared lock.
    thread_local!(static RECENT: [Cell<u64>; 8] = const { [const { Cell::new(0) }; 8] });

    if RECENT.with(|recent| recent.iter().any(|known| known.get() == handle)) {
        return Ok(());
    }
    if !PASSED.read().contains(&handle) {
        device.backend().check_foreign_stream(handle)?;
        let mut passed = PASSED.write();
        if passed.len() >= MOST_REMEMBERED {
            passed.clear();
        }
        passed.insert(handle);
    }
    RECENT.with(|recent| recent.iter().fold(handle, |newer, known| known.replace(newer)));
    Ok(())
}

/// A stream with no work of its own. Once it has caught up, a block allocated on it is free of all earlier work.
pub fn idle_stream(device: &Arc<Device>) -> Result<Stream> {
    static STREAMS: Mutex<BTreeMap<u32, Stream>> = Mutex::new(BTreeMap::new());
    let (ordinal, mut streams) = (ordinal_of(device), STREAMS.lock());
    let stream = streams.get(&ordinal).copied().map_or_else(|| device.create_stream(true), Ok)?;
    streams.insert(ordinal, stream);
    Ok(stream)
}
