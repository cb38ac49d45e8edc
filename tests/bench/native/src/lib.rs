//! The pool without Java or a tracker, for the C++ harness that also measures the peers.
//! A failure other than running out of memory aborts the benchmark.

use std::ffi::c_void;
use std::sync::{Arc, LazyLock};

use rmm_core::backend::{MemoryKind, Platform};
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::resources::{BinningResource, DirectResource, FixedSizeResource};
use rmm_core::stream::StreamId;
use rmm_core::{Device, Error, MemoryResource, Stream};
use rmm_cuda::CudaPlatform;
use rmm_host::HostPlatform;

type Resource = Box<dyn MemoryResource>;

static DEVICE: LazyLock<Arc<Device>> = LazyLock::new(|| {
    let backend = match std::env::var("BACKEND").as_deref() {
        Ok("host") => HostPlatform::new(1, 80 << 30).open(0),
        _ => CudaPlatform::load().and_then(|platform| platform.open(0)),
    };
    Device::new(backend.expect("no device"))
});

/// 1 is the legacy stream and 2 the thread's own; anything else came from [`bench_stream_create`].
#[inline]
fn decode(stream: u64) -> Stream {
    if stream == 2 { Stream::per_thread() } else { Stream::remembered(StreamId(stream), 0) }
}

#[unsafe(no_mangle)]
pub extern "C" fn bench_pool_create(size: u64, pinned: bool) -> Box<Resource> {
    let kind = if pinned { MemoryKind::Pinned { threads: 16 } } else { MemoryKind::Device };
    let options = PoolOptions { stream_ordered: !pinned, ..PoolOptions::new(size, size) };
    Box::new(Box::new(
        Pool::new(Arc::new(DirectResource::new(DEVICE.clone(), kind)), options).expect("no pool"),
    ))
}

/// Returns how often the pool remapped.
#[unsafe(no_mangle)]
pub extern "C" fn bench_pool_destroy(pool: Box<Resource>) -> u64 {
    pool.snapshot().map_or(0, |snapshot| snapshot.counters.remaps)
}

#[unsafe(no_mangle)]
pub extern "C" fn bench_stream_create() -> u64 {
    DEVICE.create_stream(true).expect("no stream").id.0
}

#[unsafe(no_mangle)]
pub extern "C" fn bench_allocate(pool: &Resource, size: u64, stream: u64) -> u64 {
    match pool.allocate(size, decode(stream)) {
        Err(Error::OutOfMemory(_)) => 0,
        outcome => outcome.expect("allocating failed"),
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn bench_free(pool: &Resource, address: u64, size: u64, stream: u64) {
    pool.deallocate(address, size, decode(stream)).expect("freeing failed");
}

#[unsafe(no_mangle)]
pub extern "system" fn Java_rmmrs_bench_Natives_echo(
    _env: *mut c_void,
    _class: *mut c_void,
    value: i64,
) -> i64 {
    value
}

/// The bytes that the whole process has from `malloc`.
#[unsafe(no_mangle)]
pub extern "system" fn Java_rmmrs_bench_Natives_mallocBytes(_env: *mut c_void, _class: *mut c_void) -> i64 {
    // SAFETY: takes no argument.
    let heap = unsafe { libc::mallinfo2() };
    (heap.uordblks + heap.hblkhd) as i64
}

/// Blocks of 4 MiB, or bins from 256 bytes to 4 MiB, over plain device memory.
#[unsafe(no_mangle)]
pub extern "C" fn bench_sized_create(binning: bool) -> Box<Resource> {
    let upstream = Arc::new(DirectResource::new(DEVICE.clone(), MemoryKind::Device));
    if !binning {
        return Box::new(Box::new(FixedSizeResource::new(upstream, 4 << 20, 128, 128).expect("no blocks")));
    }
    let bins = BinningResource::new(upstream);
    (8..=22).for_each(|exponent| bins.add_bin(1 << exponent, None).expect("no bin"));
    Box::new(Box::new(bins))
}
