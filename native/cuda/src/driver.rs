//! The driver's entry points, and its result codes as errors.
//!
//! cudarc supplies the types only. Its own wrappers panic on a missing symbol and return a closed enum,
//! for which a newer driver's code is undefined behaviour. These return plain `u32`.

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::mem::ManuallyDrop;

use cudarc::driver::sys::{
    CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUgraph, CUmem_advise,
    CUmem_range_attribute, CUmemAccessDesc, CUmemAllocationGranularity_flags, CUmemAllocationHandleType,
    CUmemAllocationProp, CUmemGenericAllocationHandle, CUmemPool_attribute, CUmemPoolProps, CUmemoryPool,
    CUpointer_attribute, CUstream, CUuserObject, CUuuid,
};
use libloading::Library;
use rmm_core::{Error, Fault, Result};

pub const INVALID_VALUE: u32 = 1;
const OUT_OF_MEMORY: u32 = 2;
const DEINITIALIZED: u32 = 4;
pub const INVALID_CONTEXT: u32 = 201;
pub const NOT_READY: u32 = 600;
pub const CONTEXT_IS_DESTROYED: u32 = 709;
pub const CAPTURE_UNSUPPORTED: u32 = 900;
pub const CAPTURE_IMPLICIT: u32 = 906;
pub const UNKNOWN: u32 = 999;
/// After one of these, the device is known to be unusable.
const STICKY: [u32; 15] = [214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911];

macro_rules! entry_points {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        /// An entry point is `None` where the driver is too old to have it.
        #[allow(non_snake_case)]
        pub struct Driver {
            describe: Option<unsafe extern "C" fn(u32, *mut *const c_char) -> u32>,
            $(pub $name: Option<unsafe extern "C" fn($($type),*) -> u32>,)*
        }

        #[allow(non_snake_case)]
        impl Driver {
            fn resolve(library: &Library) -> Self {
                // SAFETY: each signature is the one that cuda.h declares for the symbol, and the
                // library is never unloaded.
                unsafe {
                    Self {
                        describe: library.get("cuGetErrorName").ok().map(|symbol| *symbol),
                        $($name: library.get(stringify!($name)).ok().map(|symbol| *symbol),)*
                    }
                }
            }

            $(
                /// # Safety
                /// The arguments must be valid as cuda.h describes them.
                #[inline]
                pub unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                    let Some(entry) = self.$name else { return Err(missing(stringify!($name))) };
                    // SAFETY: passed on to the caller.
                    match unsafe { entry($($argument),*) } {
                        0 => Ok(()),
                        code => Err(self.failure(stringify!($name), code)),
                    }
                }
            )*
        }
    };
}

entry_points! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice);
    cuDeviceCanAccessPeer(can: *mut c_int, device: CUdevice, peer: CUdevice);
    cuDeviceGetUuid(uuid: *mut CUuuid, device: CUdevice);
    cuDeviceGetUuid_v2(uuid: *mut CUuuid, device: CUdevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    cuDevicePrimaryCtxGetState(device: CUdevice, flags: *mut c_uint, is_active: *mut c_int);
    cuCtxGetId(context: CUcontext, id: *mut u64);
    cuCtxGetCurrent(context: *mut CUcontext);
    cuCtxSetCurrent(context: CUcontext);
    cuCtxGetDevice(device: *mut CUdevice);
    cuCtxSynchronize();
    cuCtxRecordEvent(context: CUcontext, event: CUevent);
    cuProfilerStart();
    cuProfilerStop();

    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut CUdeviceptr, size: usize);
    cuMemAllocManaged(address: *mut CUdeviceptr, size: usize, flags: c_uint);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemHostAlloc(address: *mut *mut c_void, size: usize, flags: c_uint);
    cuMemFreeHost(address: *mut c_void);
    cuMemHostRegister_v2(address: *mut c_void, size: usize, flags: c_uint);
    cuMemHostUnregister(address: *mut c_void);

    cuPointerGetAttributes(count: c_uint, attributes: *const CUpointer_attribute, places: *mut *mut c_void, address: CUdeviceptr);
    cuMemRangeGetAttribute(place: *mut c_void, size: usize, attribute: CUmem_range_attribute, address: CUdeviceptr, len: usize);
    cuMemPrefetchAsync(address: CUdeviceptr, size: usize, to: CUdevice, stream: CUstream);
    cuMemAdvise(address: CUdeviceptr, size: usize, advice: CUmem_advise, place: CUdevice);

    cuMemPoolExportToShareableHandle(descriptor: *mut c_int, pool: CUmemoryPool, kind: CUmemAllocationHandleType, flags: u64);
    cuMemPoolExportPointer(data: *mut [u8; 64], address: CUdeviceptr);
    cuMemPoolCreate(pool: *mut CUmemoryPool, properties: *const CUmemPoolProps);
    cuMemPoolDestroy(pool: CUmemoryPool);
    cuMemPoolSetAttribute(pool: CUmemoryPool, attribute: CUmemPool_attribute, value: *mut c_void);
    cuMemPoolGetAttribute(pool: CUmemoryPool, attribute: CUmemPool_attribute, value: *mut c_void);
    cuMemPoolSetAccess(pool: CUmemoryPool, access: *const CUmemAccessDesc, count: usize);
    cuMemPoolTrimTo(pool: CUmemoryPool, keep: usize);
    cuMemAllocFromPoolAsync(address: *mut CUdeviceptr, size: usize, pool: CUmemoryPool, stream: CUstream);
    cuMemFreeAsync(address: CUdeviceptr, stream: CUstream);

    cuMemGetAllocationGranularity(size: *mut usize, properties: *const CUmemAllocationProp, which: CUmemAllocationGranularity_flags);
    cuMemAddressReserve(address: *mut CUdeviceptr, size: usize, alignment: usize, hint: CUdeviceptr, flags: u64);
    cuMemAddressFree(address: CUdeviceptr, size: usize);
    cuMemCreate(chunk: *mut CUmemGenericAllocationHandle, size: usize, properties: *const CUmemAllocationProp, flags: u64);
    cuMemRelease(chunk: CUmemGenericAllocationHandle);
    cuMemMap(address: CUdeviceptr, size: usize, offset: usize, chunk: CUmemGenericAllocationHandle, flags: u64);
    cuMemSetAccess(address: CUdeviceptr, size: usize, access: *const CUmemAccessDesc, count: usize);
    cuMemUnmap(address: CUdeviceptr, size: usize);

    cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamGetId(stream: CUstream, id: *mut u64);
    cuStreamGetCtx(stream: CUstream, context: *mut CUcontext);
    cuStreamGetGreenCtx(stream: CUstream, context: *mut *mut c_void);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
    cuStreamWaitValue32_v2(stream: CUstream, address: CUdeviceptr, value: u32, flags: c_uint);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventDestroy_v2(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventElapsedTime(millis: *mut f32, start: CUevent, end: CUevent);
    cuEventQuery(event: CUevent);
    cuEventSynchronize(event: CUevent);
    cuMemcpyAsync(target: CUdeviceptr, source: CUdeviceptr, size: usize, stream: CUstream);
    cuMemsetD8Async(target: CUdeviceptr, value: u8, size: usize, stream: CUstream);

    cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);
    cuStreamIsCapturing(stream: CUstream, status: *mut c_uint);
    cuStreamGetCaptureInfo_v2(stream: CUstream, status: *mut c_uint, id: *mut u64, graph: *mut CUgraph, nodes: *mut c_void, count: *mut usize);
    cuUserObjectCreate(object: *mut CUuserObject, data: *mut c_void, destroy: unsafe extern "C" fn(*mut c_void), references: c_uint, flags: c_uint);
    cuUserObjectRelease(object: CUuserObject, references: c_uint);
    cuGraphRetainUserObject(graph: CUgraph, object: CUuserObject, references: c_uint, flags: c_uint);
}

impl Driver {
    pub fn load(name: &OsStr) -> Result<Self> {
        // SAFETY: loading runs the driver's initializers, which have no preconditions.
        let library = unsafe { Library::new(name) }.map_err(|error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Error::device(Fault::NoDriver, format!("NVIDIA's driver could not be loaded: {cause}"))
        })?;
        Ok(Self::resolve(&ManuallyDrop::new(library)))
    }

    pub fn device_count(&self) -> Result<u32> {
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { self.cuDeviceGetCount(&mut count) }.map(|()| count as u32)
    }

    pub fn device(&self, ordinal: u32) -> Result<CUdevice> {
        let mut device = 0;
        // SAFETY: the pointer is to a local.
        unsafe { self.cuDeviceGet(&mut device, ordinal as c_int) }.map(|()| device)
    }

    pub fn attribute(&self, attribute: CUdevice_attribute, device: CUdevice) -> Result<c_int> {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        unsafe { self.cuDeviceGetAttribute(&mut value, attribute, device) }.map(|()| value)
    }

    #[cold]
    fn failure(&self, call: &str, code: u32) -> Error {
        // Polling asks this often, so the name is not looked up.
        if code == NOT_READY {
            return Error::device(Fault::Code(code), "the work has not finished");
        }
        let message = format!("{call} failed with {} ({code})", self.name_of(code));
        match code {
            OUT_OF_MEMORY => Error::OutOfMemory(message),
            DEINITIALIZED => Error::device(Fault::Exiting, message),
            _ if STICKY.contains(&code) => Error::device(Fault::Fatal(code), message),
            _ if call != "cuInit" && self.persists(code) => {
                Error::device(Fault::Fatal(code), format!("{message}, and so does every later call"))
            }
            _ => Error::device(Fault::Code(code), message),
        }
    }

    /// No list of the errors that spoil a context stays complete, so a harmless call is tried after any other.
    fn persists(&self, code: u32) -> bool {
        // A thread without a usable context always gets the first two. The others are about a graph capture.
        if matches!(code, INVALID_CONTEXT | CONTEXT_IS_DESTROYED | 900..=908) {
            return false;
        }
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        self.cuMemGetInfo_v2.is_some_and(|ask| unsafe { ask(&mut free, &mut total) } == code)
    }

    fn name_of(&self, code: u32) -> String {
        let mut name = std::ptr::null();
        // SAFETY: the pointer is to a local, which the driver sets to a static C string or to null.
        unsafe {
            match self.describe.map(|describe| describe(code, &mut name)) {
                Some(0) if !name.is_null() => CStr::from_ptr(name).to_string_lossy().into_owned(),
                _ => "an unknown error".into(),
            }
        }
    }
}

#[cold]
fn missing(call: &str) -> Error {
    Error::Unsupported(format!("the installed NVIDIA driver is too old: it has no {call}"))
}
