//! The interface of every allocator. A *resource* supplies memory; an *adaptor* wraps another resource.

use std::any::Any;
use std::sync::Arc;

use crate::backend::MemoryKind;
use crate::snapshot::Snapshot;
use crate::{Device, Result, Stream};

pub type Resource = Arc<dyn MemoryResource>;

pub trait MemoryResource: Any + Send + Sync {
    /// Returns a block that work queued on `stream` from now on may use. Size 0 gives address 0.
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64>;

    /// Takes back a block, with the size it was allocated with. Work already queued on `stream` may
    /// still use it. The block is no longer the caller's even if this fails.
    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()>;

    fn device(&self) -> &Arc<Device> {
        self.upstream().expect("the last layer has its own device").device()
    }

    /// The next layer down the chain.
    fn upstream(&self) -> Option<&Resource> {
        None
    }

    /// Whether each block of this layer is the upstream's very same block.
    fn is_adaptor(&self) -> bool {
        false
    }

    /// Whether a new block may still be in use by earlier work on its stream.
    fn is_stream_ordered(&self) -> bool {
        self.upstream().is_some_and(|upstream| upstream.is_stream_ordered())
    }

    /// Gives this layer's unused memory to the one below until `keep` bytes are held, and returns how much went.
    /// `None` from a layer that keeps no unused memory.
    fn trim(&self, _keep: u64) -> Result<Option<u64>> {
        Ok(None)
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
