//! Allocation for native libraries, which unlike Java buffers remember nothing about their blocks.

mod blocks;
pub mod chains;
mod environment;
pub mod standalone;
mod streams;

use std::sync::Arc;

use parking_lot::RwLock;
use rmm_core::adaptors::EventAdaptor;
use rmm_core::error::unless_exiting;
use rmm_core::{Error, Fault, Result, Stream};

use self::blocks::Block;
pub use self::blocks::outstanding;
use self::chains::Chain;
pub use self::environment::parse_size;
pub use self::streams::{ANY_STREAM, LEGACY_STREAM, set_per_thread_default};

/// Takes the size and the number of retries so far, and says whether to try again.
pub type FailureCallback = Arc<dyn Fn(u64, u32) -> bool + Send + Sync>;

static ON_FAILURE: RwLock<Option<FailureCallback>> = RwLock::new(None);

pub fn set_failure_callback(callback: Option<FailureCallback>) {
    *ON_FAILURE.write() = callback;
}

/// Without a device, the calling thread's.
pub fn allocate(device: Option<u32>, size: u64, handle: u64) -> Result<u64> {
    let ordinal = chains::choose_device(device)?;
    if size == 0 {
        return Ok(0);
    }
    let mut retries = 0;
    loop {
        let (chain, claim) = chains::claim(ordinal)?;
        match allocate_from(&chain, size, handle) {
            Ok((address, stream)) => {
                blocks::insert(address, Block { size, stream, used_elsewhere: false, chain, _claim: claim });
                return Ok(address);
            }
            // A resource that was replaced and closed under this call is no reason to fail it.
            Err(Error::Closed(_)) if !chains::is_current(&chain) => {}
            Err(error) if error.is_out_of_memory() => {
                let callback = ON_FAILURE.read().clone();
                if !callback.is_some_and(|callback| callback(size, retries)) {
                    return Err(error);
                }
                retries = retries.saturating_add(1);
            }
            Err(error) => return Err(error),
        }
    }
}

/// Also returns the stream that a free by pointer alone is ordered on.
fn allocate_from(chain: &Chain, size: u64, handle: u64) -> Result<(u64, Stream)> {
    let device = chain.entry.device();
    if handle != ANY_STREAM {
        let stream = streams::identify(device, handle)?.ok_or_else(|| {
            Error::Unsupported(format!(
                "stream {handle:#x} is capturing a graph, whose memory the pool could not keep reserved; \
                 allocate before the capture begins, and free after it ends"
            ))
        })?;
        return Ok((chain.entry.allocate(size, stream)?, Stream::remembered(stream.id, handle)));
    }
    let idle = streams::idle_stream(chain.ordinal, device)?;
    let address = chain.entry.allocate(size, idle)?;
    match device.on(idle, |idle| device.backend().synchronize_stream(idle)) {
        Ok(()) => Ok((address, Stream::UNKNOWN)),
        Err(error) => chain.entry.deallocate(address, size, idle).and(Err(error)),
    }
}

/// Without a handle, on the stream of the allocation. An unknown address or stream changes nothing.
pub fn free(address: u64, handle: Option<u64>) -> Result<()> {
    if environment::require_no_fork().is_err() {
        // The block is the parent's, and a child that exits frees all it has inherited.
        return Ok(());
    }
    let given = handle.map(|handle| identify_for_free(address, handle)).transpose();
    if given.as_ref().is_err_and(is_bad_argument) {
        return given.map(drop);
    }
    let block = blocks::remove(address)?;
    let stream = match given {
        Ok(given) if !block.used_elsewhere => given.unwrap_or(block.stream),
        _ => Stream::UNKNOWN,
    };
    unless_exiting(give_back(&block.chain, address, block.size, stream).and(given.map(drop))).map_err(
        |error| {
            // These would tell the caller that nothing has changed.
            if is_bad_argument(&error) {
                Error::device(Fault::InvalidValue, error.to_string())
            } else {
                error
            }
        },
    )
}

pub fn is_bad_argument(error: &Error) -> bool {
    matches!(
        error,
        Error::InvalidArgument(_) | Error::Device { fault: Fault::InvalidDevice | Fault::InvalidHandle, .. }
    )
}

fn identify_for_free(address: u64, handle: u64) -> Result<Stream> {
    if handle == ANY_STREAM {
        return Ok(Stream::UNKNOWN);
    }
    let device = blocks::with(address, |block| block.chain.entry.device().clone())?;
    Ok(streams::identify(&device, handle)?.unwrap_or(Stream::UNKNOWN))
}

/// Handlers come and go while blocks are live, and a free is reported to the one that watches its tracker by then.
fn give_back(source: &Arc<Chain>, address: u64, size: u64, stream: Stream) -> Result<()> {
    let successor = chains::installed(source.ordinal)
        .filter(|current| !Arc::ptr_eq(current, source) && Arc::ptr_eq(&current.tracker, &source.tracker));
    let watcher = successor.as_ref().map(|current| &*current.entry as &dyn std::any::Any);
    match watcher.and_then(|entry| entry.downcast_ref::<EventAdaptor>()) {
        Some(handler) => handler.deallocate_to(&*source.without_handlers, address, size, stream),
        None => source.entry.deallocate(address, size, stream),
    }
}

/// Orders a block's free after the work of all streams, unless `handle` is its own.
pub fn note_use(address: u64, handle: u64) -> Result<()> {
    blocks::with(address, |block| block.used_elsewhere |= block.stream.handle != handle)
}
