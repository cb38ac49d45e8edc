//! Allocation for native libraries, which unlike Java buffers remember nothing about their blocks.

use std::sync::Arc;

use parking_lot::RwLock;
use rmm_core::{Error, MemoryResource, Result, Stream};

use super::blocks::{self, Block};
use super::boundary::{after_the_block_is_gone, is_bad_argument};
use super::streams::{self, ANY_STREAM};
use super::{environment, standalone};
use crate::process::leases::{self, Lease};
use crate::process::{installed, other_contexts, runtime};

/// Takes the size and the number of retries so far, and says whether to try again.
pub type FailureCallback = Arc<dyn Fn(u64, u32) -> bool + Send + Sync>;

static ON_FAILURE: RwLock<Option<FailureCallback>> = RwLock::new(None);

pub fn set_failure_callback(callback: Option<FailureCallback>) {
    *ON_FAILURE.write() = callback;
}

/// Without a choice, switches the thread to the device that Java has adopted, as Java's own calls do.
pub fn choose_device(choice: Option<u32>) -> Result<u32> {
    let runtime = environment::started_runtime()?;
    if choice.is_none() && runtime.adopted().is_some() {
        runtime::current_device()?;
    }
    let ordinal = choice.map_or_else(|| runtime.current_ordinal(), Ok)?;
    runtime.device(ordinal.into()).map(|_| ordinal)
}

/// Without a device, the calling thread's.
pub fn allocate(device: Option<u32>, size: u64, handle: u64) -> Result<u64> {
    let ordinal = choose_device(device)?;
    if size == 0 {
        return Ok(0);
    }
    let mut retries = 0;
    loop {
        let lease = leases::recent(ordinal).map_or_else(|| new_lease(ordinal), Ok)?;
        let chain = &lease.chain;
        match allocate_from(&**chain, size, handle, |address, idle| {
            installed::free(chain, address, size, idle)
        }) {
            Ok((address, stream)) => {
                blocks::insert(address, Block { size, stream: Some(stream), lease });
                return Ok(address);
            }
            // A chain that was replaced and closed under this call is no reason to fail it.
            Err(Error::Closed(_)) if installed::get(ordinal).is_some_and(|now| !Arc::ptr_eq(&now, chain)) => {
            }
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

#[cold]
fn new_lease(ordinal: u32) -> Result<Arc<Lease>> {
    loop {
        let installed = installed::read();
        match installed.chains.get(&ordinal) {
            _ if installed.shutting_down.is_some() => {
                return Err(Error::Closed("RMM is being shut down".into()));
            }
            Some(chain) => return Ok(leases::grant(ordinal, chain.clone())),
            None if installed.by_java => {
                return Ok(leases::grant(ordinal, runtime::get()?.plain_memory(ordinal)?));
            }
            None => drop(installed),
        }
        standalone::build_if_missing(ordinal)?;
    }
}

/// Also returns the stream that a free by pointer alone is ordered on. `undo` frees a block that cannot be handed out.
#[inline]
pub fn allocate_from(
    chain: &(impl MemoryResource + ?Sized),
    size: u64,
    handle: u64,
    undo: impl FnOnce(u64, Stream) -> Result<()>,
) -> Result<(u64, Stream)> {
    let device = chain.device();
    if handle != ANY_STREAM {
        let stream = streams::identify(device, handle)?.ok_or_else(|| {
            Error::Unsupported(format!(
                "stream {handle:#x} is capturing a graph, whose memory the pool could not keep reserved; \
                 allocate before the capture begins, and free after it ends"
            ))
        })?;
        let address = chain.allocate(size, stream)?;
        let address = if streams::is_default(handle) {
            other_contexts::hand_over(chain, address, stream, undo)?
        } else {
            address
        };
        return Ok((address, Stream::remembered(stream.id, handle)));
    }
    let idle = streams::idle_stream(device)?;
    let address = chain.allocate(size, idle)?;
    // This also makes known a context of the caller's own, which the free then waits for.
    match device.on(idle, |idle| device.backend().synchronize_stream(idle)) {
        Ok(()) => Ok((address, Stream::UNKNOWN)),
        Err(error) => undo(address, idle).and(Err(error)),
    }
}

/// Without a handle, on the stream of the allocation. An unknown address or stream changes nothing.
pub fn free(address: u64, handle: Option<u64>) -> Result<()> {
    if environment::require_no_fork().is_err() {
        // The block is the parent's, and a child that exits frees all it has inherited.
        return Ok(());
    }
    let Some(block) = blocks::remove(address) else { return Err(blocks::unknown(address)) };
    let same = block.stream.zip(handle).and_then(|(own, handle)| streams::same_foreign(own, handle));
    let (stream, identified) = match handle {
        None => (block.stream, Ok(())),
        Some(_) if same.is_some() => (same, Ok(())),
        Some(handle) => match streams::identify_for_free(block.lease.chain.device(), handle) {
            Ok(given) => (block.stream.map(|_| given), Ok(())),
            Err(error) if is_bad_argument(&error) => {
                blocks::insert(address, block);
                return Err(error);
            }
            Err(error) => (None, Err(error)),
        },
    };
    let freed = installed::free(&block.lease.chain, address, block.size, stream.unwrap_or(Stream::UNKNOWN));
    after_the_block_is_gone(freed.and(identified))
}

/// Orders a block's free after the work of all streams, unless `handle` is its own.
pub fn note_use(address: u64, handle: u64) -> Result<()> {
    blocks::edit(address, |block| block.stream = block.stream.filter(|own| own.handle == handle))
}
