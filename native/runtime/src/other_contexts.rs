//! A default stream is another stream in each context, and no event of ours can be recorded in one that a client has
//! made. So a thread that is in such a context waits for the work on both sides.

use rmm_core::error::unless_exiting;
use rmm_core::{Resource, Result, Stream};
use rmm_cuda::has_met_other_context;

/// It does not look for another context unless one is known, which the allocation itself may be the first to notice.
#[inline(always)]
pub fn allocate(chain: &Resource, size: u64, stream: Stream) -> Result<u64> {
    let address = chain.allocate(size, stream)?;
    if has_met_other_context() { hand_over(chain, address, size, stream) } else { Ok(address) }
}

/// Lets the calling thread's context use a new block, or else frees that.
#[inline]
pub fn hand_over(chain: &Resource, address: u64, size: u64, stream: Stream) -> Result<u64> {
    match chain.device().meet_other_context(stream) {
        Ok(()) => Ok(address),
        Err(error) => free(chain, address, size, stream).and(Err(error)),
    }
}

/// The block is gone even if this fails.
#[inline(always)]
pub fn free(chain: &Resource, address: u64, size: u64, stream: Stream) -> Result<()> {
    if !has_met_other_context() {
        return unless_exiting(chain.deallocate(address, size, stream));
    }
    let met = chain.device().meet_other_context(stream);
    unless_exiting(chain.deallocate(address, size, stream).and(met))
}
