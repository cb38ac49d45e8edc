//! The exported symbols. Pointers that cuda.h requires to be valid are references here.

use std::ffi::{CStr, c_char};

use cudarc::driver::sys::{
    CUDA_VERSION, CUdevice_attribute, CUmemAccessDesc, CUmemAllocationProp, CUmemPoolProps,
};
use rmm_core::backend::{EventHandle, EventOptions, MemoryKind, StreamHandle};

use crate::codes::{self, Code, INVALID_CONTEXT, INVALID_VALUE, NOT_READY, Outcome, require};
use crate::context::{self, host};
use crate::control::{CONTROL, Held};
use crate::device::{self, CAPACITY, Needs, check_ordinal};
use crate::graphs::{self, UserObject, break_unless_relaxed};
use crate::{memory, virtual_memory};

/// Each row is what the call needs, its signature, and its steps. A refused call takes none of them.
macro_rules! entry_points {
    ($($needs:ident $name:ident($($argument:tt: $type:ty),*) => $($step:expr),*;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> u32 {
            result_code(|| {
                CONTROL.admit(stringify!($name))?;
                Needs::$needs.check()?;
                $($step;)*
                Ok(())
            })
        }
    )*};
}

entry_points! {
    Nothing cuInit(_: u32) => device::init()?;
    Nothing cuDriverGetVersion(version: &mut u32) => *version = CUDA_VERSION;
    Init cuDeviceGetCount(count: &mut i32) => *count = device::count();
    Init cuDeviceGet(device: &mut i32, ordinal: i32) => check_ordinal(ordinal)?, *device = ordinal;
    Init cuDeviceGetAttribute(value: &mut i32, attribute: CUdevice_attribute, device: i32)
        => check_ordinal(device)?, *value = device::attribute(attribute, device);
    Init cuDeviceCanAccessPeer(can: &mut i32, device: i32, peer: i32)
        => check_ordinal(device)?, check_ordinal(peer)?, *can = (device != peer).into();
    Init cuDeviceGetUuid(uuid: &mut [u8; 16], device: i32) => *uuid = device::uuid(device, 1)?;
    Init cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: i32) => *uuid = device::uuid(device, 2)?;
    Init cuDeviceTotalMem_v2(bytes: &mut u64, device: i32) => check_ordinal(device)?, *bytes = CAPACITY;
    Init cuDevicePrimaryCtxRetain(made: &mut usize, device: i32) => *made = context::retain_primary(device)?;
    Init cuDevicePrimaryCtxRelease_v2(device: i32) => check_ordinal(device)?;
    Init cuDevicePrimaryCtxGetState(device: i32, _: usize, is_active: &mut i32)
        => *is_active = context::has_primary(device).into();
    Init cuDevicePrimaryCtxReset_v2(_: i32) => context::reset_primary()?;
    Init cuCtxCreate_v2(made: &mut usize, _: u32, device: i32) => *made = context::create(device)?;
    Init cuCtxDestroy_v2(_: usize) => context::set_current(0)?;
    Init cuCtxGetId(of: usize, id: &mut u64) => *id = context::id(of);
    Init cuCtxGetCurrent(current: &mut usize) => *current = context::current();
    Init cuCtxSetCurrent(current: usize) => context::set_current(current)?;
    Context cuCtxGetDevice(device: &mut i32) => *device = context::current_device();
    Context cuCtxSynchronize() => graphs::break_all()?, host().synchronize_device()?;
    Context cuCtxRecordEvent(of: usize, event: u64)
        => require(of == context::current(), INVALID_CONTEXT)?, graphs::break_all()?,
            host().record_device(EventHandle(event))?;
    Context cuProfilerStart() => host().set_profiling(true)?;
    Context cuProfilerStop() => host().set_profiling(false)?;

    Context cuMemGetInfo_v2(free: &mut u64, total: &mut u64)
        => *free = device::free_memory()?, *total = CAPACITY;
    Context cuMemAlloc_v2(address: &mut u64, size: u64)
        => break_unless_relaxed()?, *address = memory::allocate(MemoryKind::Device, size)?;
    Context cuMemAllocManaged(address: &mut u64, size: u64, _: u32)
        => *address = memory::allocate(MemoryKind::Managed, size)?;
    Context cuMemFree_v2(address: u64) => break_unless_relaxed()?, memory::free(address)?;
    Context cuMemHostAlloc(address: &mut u64, size: u64, _: u32)
        => *address = memory::allocate(MemoryKind::Pinned { threads: 1 }, size)?;
    Context cuMemFreeHost(address: u64) => memory::free(address)?;
    Context cuMemHostRegister_v2(address: u64, size: u64, _: u32) => memory::register(address, size)?;
    Context cuMemHostUnregister(address: u64) => memory::unregister(address)?;

    Context cuPointerGetAttributes(_: u32, _: usize, places: &mut [&mut u64; 6], address: u64)
        => memory::describe(address, places)?;
    Context cuMemRangeGetAttribute(place: &mut i32, _: u64, _: u32, address: u64, _: u64)
        => *place = memory::last_prefetch(address)?;
    Context cuMemPrefetchAsync(address: u64, size: u64, to: i32, on: u64)
        => memory::prefetch(address, size, to, stream(on))?;

    Context cuMemPoolCreate(pool: &mut u64, properties: &CUmemPoolProps)
        => *pool = memory::create_pool(properties)?;
    Context cuMemPoolDestroy(pool: u64) => memory::destroy_pool(pool)?;
    Context cuMemPoolSetAttribute(pool: u64, _: u32, _: usize) => memory::check_pool(pool)?;
    Context cuMemPoolGetAttribute(pool: u64, _: u32, bytes: &mut u64)
        => memory::check_pool(pool)?, *bytes = 0;
    Context cuMemPoolSetAccess(pool: u64, access: &CUmemAccessDesc, _: usize)
        => memory::check_pool(pool)?, device::check_peer(access.location.id)?;
    Context cuMemPoolTrimTo(pool: u64, _: u64) => memory::check_pool(pool)?;
    Context cuMemAllocFromPoolAsync(address: &mut u64, size: u64, pool: u64, on: u64)
        => memory::check_pool(pool)?, check_stream(on)?,
            *address = memory::allocate(MemoryKind::Device, size)?;
    Context cuMemFreeAsync(address: u64, on: u64)
        => check_stream(on)?, memory::free_without_waiting(address)?;

    Init cuMemGetAllocationGranularity(size: &mut u64, _: &CUmemAllocationProp, _: u32)
        => *size = virtual_memory::granularity()?;
    Context cuMemAddressReserve(address: &mut u64, size: u64, alignment: u64, _: u64, _: u64)
        => *address = virtual_memory::reserve(size, alignment)?;
    Context cuMemAddressFree(address: u64, size: u64) => virtual_memory::unreserve(address, size)?;
    Context cuMemCreate(chunk: &mut u64, size: u64, properties: &CUmemAllocationProp, _: u64)
        => *chunk = virtual_memory::create_chunk(size, properties)?;
    Context cuMemRelease(chunk: u64) => virtual_memory::destroy_chunk(chunk)?;
    Context cuMemMap(address: u64, size: u64, _: u64, chunk: u64, _: u64)
        => virtual_memory::map(address, size, chunk)?;
    Context cuMemSetAccess(address: u64, size: u64, access: &CUmemAccessDesc, _: usize)
        => device::check_peer(access.location.id)?, virtual_memory::enable(address, size, access.location.id)?;
    Context cuMemUnmap(address: u64, size: u64) => virtual_memory::unmap(address, size)?;

    Context cuStreamCreate(handle: &mut u64, flags: u32)
        => *handle = host().create_stream(flags != 0)?, Held::Streams.gain();
    Context cuStreamDestroy_v2(handle: u64) => host().destroy_stream(handle)?, Held::Streams.lose();
    Context cuStreamGetId(handle: u64, id: &mut u64)
        => graphs::break_on(stream(handle))?, *id = context::find_stream(handle)?.1;
    Init cuStreamGetCtx(handle: u64, of: &mut usize) => *of = context::find_stream(handle)?.0;
    Context cuStreamSynchronize(on: u64)
        => break_unless_relaxed()?, graphs::break_on(stream(on))?, host().synchronize_stream(stream(on))?;
    Context cuStreamWaitEvent(on: u64, event: u64, _: u32)
        => graphs::wait(event, stream(on), || Ok(host().wait(stream(on), EventHandle(event))?))?;
    Context cuStreamWaitValue32_v2(on: u64, flag: u64, value: u32, _: u32)
        => require(value == 1, INVALID_VALUE)?, host().wait_for_flag(flag, stream(on))?;
    Context cuEventCreate(event: &mut u64, flags: u32)
        => *event = host().create_event(EventOptions { timing: flags & 2 == 0, blocking_sync: false })?.0;
    Context cuEventElapsedTime(millis: &mut f32, start: u64, end: u64)
        => *millis = host().elapsed_millis(EventHandle(start), EventHandle(end))?;
    Context cuEventDestroy_v2(event: u64) => host().destroy_event(EventHandle(event))?;
    Context cuEventRecord(event: u64, on: u64)
        => graphs::record(event, stream(on), || Ok(host().record(EventHandle(event), stream(on))?))?;
    Context cuEventQuery(event: u64)
        => break_unless_relaxed()?, require(host().is_complete(EventHandle(event))?, NOT_READY)?;
    Context cuEventSynchronize(event: u64)
        => break_unless_relaxed()?, host().synchronize_event(EventHandle(event))?;
    Context cuMemcpyAsync(target: u64, source: u64, size: u64, on: u64)
        => virtual_memory::check_access(target)?, virtual_memory::check_access(source)?,
            graphs::run_or_capture(stream(on), move |on| Ok(host().copy(target, source, size, on)?))?;
    Context cuMemsetD8Async(target: u64, value: u8, size: u64, on: u64)
        => virtual_memory::check_access(target)?,
            graphs::run_or_capture(stream(on), move |on| memory::fill(target, value, size, on))?;

    Context cuStreamBeginCapture_v2(on: u64, _: u32) => check_stream(on)?, graphs::begin(stream(on));
    Context cuStreamEndCapture(on: u64, graph: &mut u64) => *graph = graphs::end(stream(on))?;
    Context cuStreamIsCapturing(on: u64, status: &mut u32)
        => check_stream(on)?, *status = graphs::state_of(stream(on))?.0;
    Context cuStreamGetCaptureInfo_v2(on: u64, status: &mut u32, id: &mut u64, graph: &mut u64, _: usize, _: usize)
        => check_stream(on)?, (*status, *graph) = graphs::state_of(stream(on))?, *id = *graph;
    Init cuUserObjectCreate(object: &mut u64, data: usize, destroy: extern "C" fn(usize), _: u32, _: u32)
        => *object = graphs::create_object(UserObject { data, destroy });
    Init cuUserObjectRelease(object: u64, _: u32) => drop(graphs::take_object(object)?);
    Init cuGraphRetainUserObject(graph: u64, object: u64, _: u32, _: u32)
        => graphs::retain(graph, graphs::take_object(object)?)?;
    Context cuGraphInstantiateWithFlags(executable: &mut u64, graph: u64, _: u64)
        => *executable = graphs::instantiate(graph)?;
    Context cuGraphLaunch(executable: u64, on: u64) => graphs::launch(executable, stream(on))?;
    Context cuGraphDestroy(graph: u64) => graphs::destroy(graph)?;
    Context cuGraphExecDestroy(executable: u64) => graphs::destroy(executable)?;
}

/// Outside the table because the driver's cannot fail.
#[unsafe(no_mangle)]
extern "C" fn cuThreadExchangeStreamCaptureMode(mode: &mut u32) -> u32 {
    *mode = graphs::MODE.replace(*mode);
    0
}

/// Outside the table because it is never refused: it is how a refusal gets its name.
#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: u32, name: &mut *const c_char) -> u32 {
    *name = codes::name_of(code).map_or(std::ptr::null(), CStr::as_ptr);
    if name.is_null() { INVALID_VALUE.0 } else { 0 }
}

fn result_code(call: impl FnOnce() -> Outcome) -> u32 {
    call().map_or_else(|Code(code)| code, |()| 0)
}

fn stream(handle: u64) -> StreamHandle {
    match handle {
        0 | 1 => StreamHandle::Legacy,
        2 => StreamHandle::PerThread,
        _ => StreamHandle::Explicit(handle),
    }
}

fn check_stream(handle: u64) -> Outcome {
    if let StreamHandle::Explicit(handle) = stream(handle) {
        context::find_stream(handle)?;
    }
    Ok(())
}
