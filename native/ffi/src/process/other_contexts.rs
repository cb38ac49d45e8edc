//! A default stream is another stream in each context, and no event of ours can be recorded in one that a client has
//! made. So a thread that is in such a context waits for the work on both sides.

use rmm_core::{MemoryResource, Result, Stream};
pub use rmm_cuda::has_met_other_context as are_known;

/// Lets the calling thread's context use a new block. `undo` frees one that cannot be handed out.
#[inline]
pub fn hand_over(
    source: &(impl MemoryResource + ?Sized),
    address: u64,
    stream: Stream,
    undo: impl FnOnce(u64, Stream) -> Result<()>,
) -> Result<u64> {
    match source.device().meet_other_context(stream) {
        Ok(()) => Ok(address),
        Err(error) => undo(address, stream).and(Err(error)),
    }
}

/// Comes before a free, which must go ahead even if this fails.
#[inline]
pub fn take_back(source: &(impl MemoryResource + ?Sized), stream: Stream) -> Result<()> {
    if are_known() { source.device().meet_other_context(stream) } else { Ok(()) }
}
