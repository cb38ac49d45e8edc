//! What every client's allocations and frees pass on their way to a chain: the two cases in which work on a stream does
//! not simply run there.
//!
//! - The stream is capturing a graph.
//! - It is a default stream, and the thread is in a context of its own making, where that is another stream. No event
//!   of ours can be recorded there, so the thread waits for the work on both sides.

use rmm_core::error::unless_exiting;
use rmm_core::graphs::Graphs;
use rmm_core::overflow::OverflowAdaptor;
use rmm_core::{Error, Resource, Result, Stream, chain, hooks};

pub static GRAPHS: Graphs = Graphs::new();

#[inline(always)]
pub fn allocate(chain: &Resource, size: u64, stream: Stream) -> Result<u64> {
    let device = chain.device();
    let address = GRAPHS.allocate(device, chain, size, stream)?;
    match device.meet_other_context(stream) {
        Ok(()) => Ok(address),
        Err(error) => free(chain, address, size, stream).and(Err(error)),
    }
}

/// For a client whose handlers have all given up on `refusal`: repeats the request, if the chain can overflow.
#[cold]
pub fn last_resort<T>(top: &Resource, refusal: Error, request: impl FnOnce() -> Result<T>) -> Result<T> {
    match refusal.is_out_of_memory() && chain::find::<OverflowAdaptor>(top).is_some() {
        true => hooks::as_last_resort(request),
        false => Err(refusal),
    }
}

/// The block is gone even if this fails.
#[inline(always)]
pub fn free(chain: &Resource, address: u64, size: u64, stream: Stream) -> Result<()> {
    let device = chain.device();
    unless_exiting(match device.meet_other_context(stream) {
        Ok(()) => GRAPHS.free(device, chain, address, size, stream),
        Err(error) => GRAPHS.free(device, chain, address, size, stream).and(Err(error)),
    })
}
