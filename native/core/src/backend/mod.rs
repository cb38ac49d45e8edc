//! What a GPU vendor, or a stand-in for one, has to provide.
//!
//! Addresses and handles are plain integers. A backend may trust the handles it is given, because
//! [`crate::Device`] passes only live ones. Every call works from any thread.

mod handles;
mod optional;

use std::sync::Arc;

pub use self::handles::{ChunkHandle, EventHandle, PoolHandle, StreamHandle};
pub use self::optional::{Location, OptionalFeatures, PinOptions, PointerInfo, PointerKind};
use crate::{Error, Result};

/// The devices of one vendor, and each thread's choice among them.
pub trait Platform: Send + Sync {
    fn name(&self) -> &'static str;
    fn device_count(&self) -> Result<u32>;
    /// Unlike opening a device, this takes none of its memory, and works while another process has it to itself.
    fn properties(&self, ordinal: u32) -> Result<Properties>;
    fn open(&self, ordinal: u32) -> Result<Arc<dyn Backend>>;
    /// Whether any library of this process has opened the device.
    fn is_in_use(&self, _ordinal: u32) -> Result<bool> {
        Ok(false)
    }
    /// The device that the calling thread is bound to, or 0.
    fn current_device(&self) -> Result<u32>;
    /// What the calling thread is bound to, whoever bound it.
    fn thread_binding(&self) -> Result<u64>;
    /// Takes what [`Self::thread_binding`] returned on this thread.
    fn restore_thread_binding(&self, binding: u64) -> Result<()>;
    fn driver_version(&self) -> Result<u32>;
}

/// One device.
pub trait Backend: Memory + Streams + Capturing + OptionalFeatures + Send + Sync {
    /// Makes this the calling thread's device.
    fn bind_thread(&self) -> Result<()>;
    /// The same, unless the thread is in a context of its own making.
    fn bind_thread_unless_taken(&self) -> Result<()> {
        self.bind_thread()
    }
    fn set_profiling(&self, enabled: bool) -> Result<()>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Properties {
    pub uuid: [u8; 16],
    pub capability: (u32, u32),
    pub sharing: Sharing,
}

/// Who may use a device at the same time.
#[derive(Clone, Copy, Debug, Default)]
pub enum Sharing {
    #[default]
    Anyone,
    OneThread,
    Nobody,
    OneProcess,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Device,
    /// Migrates between host and device on demand.
    Managed,
    /// Ordinary host memory, on a device that can use it.
    System,
    /// Page-locked host memory, which up to `threads` threads prepare.
    Pinned {
        threads: u32,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct MemoryInfo {
    pub free: u64,
    pub total: u64,
}

/// How other processes can be given a driver pool's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolExport {
    Never,
    Fabric,
    FileDescriptor,
}

pub trait Memory {
    fn memory_info(&self) -> Result<MemoryInfo>;
    /// Whether more than the free memory can be had, as where the host's page cache counts as used.
    fn understates_free_memory(&self) -> bool {
        false
    }
    /// Returns `size > 0` bytes, 256-byte aligned and usable on any stream.
    fn allocate(&self, kind: MemoryKind, size: u64) -> Result<u64>;
    /// Work that is already queued may still use the block.
    fn free(&self, kind: MemoryKind, address: u64, size: u64) -> Result<()>;

    /// Creates one of the driver's own stream-ordered pools.
    fn create_pool(&self, release_threshold: u64, export: PoolExport) -> Result<PoolHandle>;
    /// The pool has no live block, and the device has been synchronized since the last was freed.
    fn destroy_pool(&self, pool: PoolHandle) -> Result<()>;
    fn pool_allocate(&self, pool: PoolHandle, size: u64, stream: StreamHandle) -> Result<u64>;
    fn pool_free(&self, address: u64, stream: StreamHandle) -> Result<()>;
    /// The bytes that the pool holds, live or not.
    fn pool_size(&self, pool: PoolHandle) -> Result<u64>;
    /// Releases unused memory down to `keep` bytes and returns how much went.
    fn trim_pool(&self, pool: PoolHandle, keep: u64) -> Result<u64>;

    /// `None` on a device that cannot map its memory at chosen addresses.
    fn virtual_memory(&self) -> Option<&dyn VirtualMemory>;
}

/// Physical chunks and the addresses they appear at. A chunk may be mapped at several addresses.
pub trait VirtualMemory {
    /// The smallest chunk, a power of two.
    fn granularity(&self) -> u64;
    fn reserve(&self, size: u64, alignment: u64) -> Result<u64>;
    fn unreserve(&self, address: u64, size: u64) -> Result<()>;
    fn create_chunk(&self, size: u64) -> Result<ChunkHandle>;
    fn destroy_chunk(&self, chunk: ChunkHandle) -> Result<()>;
    fn map(&self, address: u64, size: u64, chunk: ChunkHandle) -> Result<()>;
    /// Opens a run of freshly mapped chunks for reading and writing, to this device and its peers.
    fn enable(&self, address: u64, size: u64) -> Result<()>;
    /// Makes plainer chunks from now on, if that may avoid this failure to enable some. Returns whether it may.
    fn fall_back_after(&self, _failure: &Error) -> bool {
        false
    }
    /// Unmaps a run of whole chunks. It does not wait: no queued work may still use these addresses.
    fn unmap(&self, address: u64, size: u64) -> Result<()>;
}

pub trait Streams {
    fn create_stream(&self, non_blocking: bool) -> Result<u64>;
    /// Queued work still runs, and the handle may be given out again at once.
    fn destroy_stream(&self, handle: u64) -> Result<()>;
    /// Rejects a made-up handle, as far as that can be told without using it. May be slow.
    fn check_foreign_stream(&self, handle: u64) -> Result<()> {
        self.stream_serial(handle).map(drop)
    }
    /// A number that, unlike its handle, no other stream of this process ever has. It refuses a stream on which this
    /// device's events cannot be recorded. The stream must not be capturing a graph.
    fn stream_serial(&self, handle: u64) -> Result<u64>;
    fn synchronize_stream(&self, stream: StreamHandle) -> Result<()>;
    fn synchronize_device(&self) -> Result<()>;

    fn create_event(&self, options: EventOptions) -> Result<EventHandle>;
    fn destroy_event(&self, event: EventHandle) -> Result<()>;
    fn record(&self, event: EventHandle, stream: StreamHandle) -> Result<()>;
    /// Captures the queued work of every stream, those of exited threads and destroyed ones included.
    fn record_device(&self, event: EventHandle) -> Result<()>;
    /// Whether [`Self::record_device`] works by waiting for the device. An event on the legacy stream must then cover
    /// every thread's default stream.
    fn blocks_to_record_device(&self) -> bool {
        false
    }
    /// The event may be another device's.
    fn wait(&self, stream: StreamHandle, event: EventHandle) -> Result<()>;
    fn is_complete(&self, event: EventHandle) -> Result<bool>;
    fn synchronize_event(&self, event: EventHandle) -> Result<()>;

    /// Pageable host memory is done with when this returns; any other kind when the stream gets there.
    fn copy(&self, target: u64, source: u64, size: u64, stream: StreamHandle) -> Result<()>;
    fn fill(&self, target: u64, value: u8, size: u64, stream: StreamHandle) -> Result<()>;
    /// Holds a stream until the 32-bit word at a pinned address is 1.
    fn wait_for_flag(&self, flag: u64, stream: StreamHandle) -> Result<()>;
}

/// A stream that is *capturing* records its work into a graph, which can be run any number of times later. A stream
/// that waits for an event of a capturing one joins that capture until it ends. Waiting for the whole device breaks
/// every capture, whereas the calls on other streams and on memory break none. A backend may have no graphs.
pub trait Capturing {
    /// True until the capture is ended, even if it is broken. The legacy stream counts as capturing while any stream
    /// that it is ordered against is, and then must not be used.
    fn is_capturing(&self, _stream: StreamHandle) -> Result<bool> {
        Ok(false)
    }

    /// A number that no other capture of this process has. `None` unless the stream is in an unbroken capture. It
    /// refuses the streams that [`Streams::stream_serial`] does.
    fn capture_id(&self, _stream: StreamHandle) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Calls `then` once the graph that the stream is capturing has finished and can never run again. That call may
    /// come on any thread, and must neither block nor use the backend. After a failure it may come at once, or never.
    fn when_graph_is_gone(&self, _stream: StreamHandle, _then: Box<dyn FnOnce() + Send>) -> Result<()> {
        Err(Error::Unsupported("this backend has no graphs".into()))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct EventOptions {
    pub timing: bool,
    pub blocking_sync: bool,
}
