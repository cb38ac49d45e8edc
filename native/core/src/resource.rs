//! The interface of every allocator. A *resource* supplies memory; an *adaptor* wraps another resource.

use std::any::Any;
use std::sync::Arc;

use crate::backend::MemoryKind;
use crate::pool::Snapshot;
use crate::{Device, Result, Stream};

/// Every address is a multiple of this, and pools consume memory in multiples of it.
pub const ALIGNMENT: u64 = 256;

pub trait MemoryResource: Any + Send + Sync {
    /// Returns a block that work queued on `stream` from now on may use. Size 0 gives address 0.
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64>;

    /// Takes back a block, with the size it was allocated with. Work already queued on `stream` may
    /// still use it. The block is no longer the caller's even if this fails.
    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()>;

    fn device(&self) -> &Arc<Device>;

    /// What an adaptor wraps. The methods below ask it, unless they are overridden.
    fn upstream(&self) -> Option<&dyn MemoryResource> {
        None
    }

    /// Whether a new block may still be in use by earlier work on its stream.
    fn is_stream_ordered(&self) -> bool {
        self.upstream().is_some_and(MemoryResource::is_stream_ordered)
    }

    /// Gives unused memory back until `keep` bytes are held, and returns how much went.
    fn trim(&self, keep: u64) -> Result<u64> {
        self.upstream().map_or(Ok(0), |upstream| upstream.trim(keep))
    }

    /// The state of the outermost pool, if there is one.
    fn snapshot(&self) -> Option<Snapshot> {
        self.upstream()?.snapshot()
    }

    /// The kind of memory, if each block is one allocation of the backend and nothing is kept about it.
    /// A pool may obtain such device memory as mapped chunks instead.
    fn direct_kind(&self) -> Option<MemoryKind> {
        None
    }

    /// Lets go of what this layer holds, as soon as its live blocks have come back. It may race with
    /// any other call, so that callers need no reference count. Upstream stays open.
    fn close(&self) -> Result<()> {
        Ok(())
    }
}

/// Whether a block of `maker` may be freed to `taker` without upsetting either.
pub fn can_free_memory_of(taker: &Arc<dyn MemoryResource>, maker: &Arc<dyn MemoryResource>) -> bool {
    let same_kind = taker.direct_kind().is_some() && taker.direct_kind() == maker.direct_kind();
    Arc::ptr_eq(taker, maker) || same_kind && Arc::ptr_eq(taker.device(), maker.device())
}
