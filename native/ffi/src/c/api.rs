//! The C API. `include/rmm_rs.h` is generated from the files of this folder, comments included.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use rmm_core::adaptors::TrackingAdaptor;
use rmm_core::backend::MemoryKind;
use rmm_core::{Error, Result, chain};

use super::allocation::{self, FailureCallback};
use super::boundary::{self, Status, guard, required};
use super::standalone::{self, Mode, Options};
use crate::process::settings::parse_size;
use crate::process::{installed, runtime};

/// One allocation of the driver for each block.
pub const RMM_RS_MODE_DIRECT: u32 = 0;
pub const RMM_RS_MODE_POOL: u32 = 1;
pub const RMM_RS_MODE_MANAGED: u32 = 2;
pub const RMM_RS_MODE_MANAGED_POOL: u32 = 3;
/// The driver's own pool, under a limit of the maximum size.
pub const RMM_RS_MODE_ASYNC: u32 = 8;

/// The bytes in live blocks and Java buffers, as they were asked for.
pub const RMM_RS_ALLOCATED_BYTES: u32 = 0;
pub const RMM_RS_PEAK_BYTES: u32 = 1;
/// This and the next four are 0 without a pool of rmm-rs.
pub const RMM_RS_POOL_MAXIMUM_BYTES: u32 = 2;
pub const RMM_RS_POOL_MAPPED_BYTES: u32 = 3;
pub const RMM_RS_POOL_FREE_BYTES: u32 = 4;
pub const RMM_RS_POOL_LARGEST_FREE_BYTES: u32 = 5;
/// The unit of remapping; 0 for a contiguous pool.
pub const RMM_RS_POOL_CHUNK_BYTES: u32 = 6;
pub const RMM_RS_DEVICE_FREE_BYTES: u32 = 7;
pub const RMM_RS_DEVICE_TOTAL_BYTES: u32 = 8;

/// The calling thread's device. If Java's Rmm has adopted one, the thread is switched to that.
pub const RMM_RS_CURRENT_DEVICE: i32 = -1;
/// As the initial size, half of the free memory. As the maximum, all of the device's, or no limit for a managed pool.
pub const RMM_RS_DEFAULT_SIZE: u64 = u64::MAX;

/// Returns nonzero to have the allocation tried again. It runs on the allocating thread with no lock held, so it
/// may allocate and free. It must not throw.
pub type OutOfMemoryCallback =
    Option<unsafe extern "C" fn(size: usize, retries: u32, context: *mut c_void) -> i32>;

/// Returns the library's version, such as "0.2.0".
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Describes the calling thread's last failure. The text is never null, and lasts until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_last_error() -> *const c_char {
    boundary::last_error()
}

/// Sets up a device's resource from the RMM_RS_* environment variables, as the first allocation otherwise does.
/// In a JVM, or a second time, this is RMM_RS_WRONG_STATE.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_initialize(device: i32) -> Status {
    guard(|| standalone::initialize(ordinal(device)?))
}

/// Replaces every resource, unless blocks are live or this is a JVM. The listed devices get theirs now, and others
/// at their first allocation. A log_file that is not null gets `.dev<N>` before its extension. After a failure, the
/// earlier settings still apply.
///
/// # Safety
/// devices points to device_count ordinals, and log_file is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rmm_rs_reinitialize(
    mode: u32,
    initial_pool_size: u64,
    maximum_pool_size: u64,
    devices: *const i32,
    device_count: usize,
    log_file: *const c_char,
) -> Status {
    guard(|| {
        let devices = if device_count == 0 { std::ptr::dangling() } else { devices };
        required((!devices.is_null()).then_some(()), "devices")?;
        // SAFETY: the caller vouches for both pointers, and an empty slice may dangle.
        let (devices, log_file) =
            unsafe { (std::slice::from_raw_parts(devices, device_count), text(log_file)) };
        let given = |size| (size != RMM_RS_DEFAULT_SIZE).then_some(size);
        let options = Options {
            mode: mode_of(mode)?,
            initial_size: given(initial_pool_size),
            maximum_size: given(maximum_pool_size),
            log_file: log_file.map(|path| OsStr::from_bytes(path.to_bytes()).into()),
        };
        let ordinals: Result<Vec<_>> = devices.iter().copied().map(ordinal).collect();
        standalone::reinitialize(options, &ordinals?)
    })
}

/// Returns nonzero if any device has a resource.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_is_initialized() -> i32 {
    (!installed::read().chains.is_empty()).into()
}

/// Releases every resource, unless blocks are live or this is a JVM. A process that is exiting need not.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_shutdown() -> Status {
    guard(standalone::shut_down)
}

/// Allocates a block, aligned to 256 bytes, that work queued on the stream from now on may use. The pointer is set
/// to null on failure, and for size 0, which must not be freed. A stream that is capturing a graph is
/// RMM_RS_UNSUPPORTED.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_allocate(
    device: i32,
    size: usize,
    stream: *mut c_void,
    pointer: Option<&mut *mut c_void>,
) -> Status {
    guard(|| {
        let pointer = required(pointer, "pointer")?;
        *pointer = std::ptr::null_mut();
        *pointer = allocation::allocate(choice(device)?, size as u64, stream as u64)? as *mut c_void;
        Ok(())
    })
}

/// Frees a block that work already queued on the stream may still use. A stream other than the allocation's must be
/// ordered after that one, even if the block was never used. After RMM_RS_INVALID_ARGUMENT, as for a null, unknown or
/// freed pointer, nothing has changed. After any other failure the block is gone.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_free_on_stream(pointer: *mut c_void, stream: *mut c_void) -> Status {
    guard(|| allocation::free(pointer as u64, Some(stream as u64)))
}

/// The same on the stream that the block was allocated on, which may have been destroyed since.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_free(pointer: *mut c_void) -> Status {
    guard(|| allocation::free(pointer as u64, None))
}

/// Reads one of the RMM_RS_*_BYTES counters. Those of a resource are 0 while the device has none.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_read_counter(device: i32, counter: u32, value: Option<&mut u64>) -> Status {
    guard(|| {
        let (value, ordinal) = (required(value, "value")?, ordinal(device)?);
        let chain = installed::get(ordinal);
        let tracker = chain.as_ref().and_then(chain::find);
        let pool = || chain.as_ref().and_then(|chain| chain.snapshot()).unwrap_or_default();
        let memory = || runtime::get()?.device(ordinal.into())?.backend().memory_info();
        *value = match counter {
            RMM_RS_ALLOCATED_BYTES => tracker.map_or(0, TrackingAdaptor::total),
            RMM_RS_PEAK_BYTES => tracker.map_or(0, TrackingAdaptor::peak),
            RMM_RS_POOL_MAXIMUM_BYTES => pool().maximum_bytes,
            RMM_RS_POOL_MAPPED_BYTES => pool().mapped_bytes,
            RMM_RS_POOL_FREE_BYTES => pool().free_bytes,
            RMM_RS_POOL_LARGEST_FREE_BYTES => pool().largest_free_block,
            RMM_RS_POOL_CHUNK_BYTES => pool().chunk_bytes,
            RMM_RS_DEVICE_FREE_BYTES => memory()?.free,
            RMM_RS_DEVICE_TOTAL_BYTES => memory()?.total,
            _ => return Err(Error::InvalidArgument(format!("there is no counter {counter}"))),
        };
        Ok(())
    })
}

/// Waits for the device, and gives unused memory back to the driver until the pool holds bytes_to_keep.
/// released may be null.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_trim(device: i32, bytes_to_keep: u64, released: Option<&mut u64>) -> Status {
    guard(|| {
        let bytes =
            installed::get(ordinal(device)?).map_or(Ok(0), |chain| chain::trim(&chain, bytes_to_keep))?;
        *released.unwrap_or(&mut 0) = bytes;
        Ok(())
    })
}

/// Sets the callback, or with null none, for when rmm_rs_allocate finds no memory and Java's handler, if there is
/// one, has given up.
///
/// # Safety
/// The callback and its context must work on any thread, also in calls that are under way when it is replaced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rmm_rs_set_out_of_memory_callback(
    callback: OutOfMemoryCallback,
    context: *mut c_void,
) {
    let context = context as usize;
    allocation::set_failure_callback(callback.map(|callback| -> FailureCallback {
        // SAFETY: the caller vouches for the callback and its context.
        Arc::new(
            move |size, retries| unsafe { callback(size as usize, retries, context as *mut c_void) } != 0,
        )
    }));
}

/// Reads a size such as "4096" or "1.5GiB".
///
/// # Safety
/// size is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rmm_rs_parse_size(size: *const c_char, bytes: Option<&mut u64>) -> Status {
    guard(|| {
        // SAFETY: the caller vouches for the string.
        let size = required(unsafe { text(size) }, "size")?;
        *required(bytes, "bytes")? = parse_size(&size.to_string_lossy())?;
        Ok(())
    })
}

/// # Safety
/// `pointer` must be null, or a C string that outlives the result.
unsafe fn text<'call>(pointer: *const c_char) -> Option<&'call CStr> {
    // SAFETY: passed on to the caller.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

fn choice(device: i32) -> Result<Option<u32>> {
    let chosen = (device != RMM_RS_CURRENT_DEVICE).then(|| u32::try_from(device)).transpose();
    chosen.map_err(|_| Error::InvalidArgument(format!("there is no device {device}")))
}

pub(super) fn ordinal(device: i32) -> Result<u32> {
    allocation::choose_device(choice(device)?)
}

fn mode_of(mode: u32) -> Result<Mode> {
    match mode {
        RMM_RS_MODE_DIRECT => Ok(Mode::Direct(MemoryKind::Device)),
        RMM_RS_MODE_POOL => Ok(Mode::Pool(MemoryKind::Device)),
        RMM_RS_MODE_MANAGED => Ok(Mode::Direct(MemoryKind::Managed)),
        RMM_RS_MODE_MANAGED_POOL => Ok(Mode::Pool(MemoryKind::Managed)),
        RMM_RS_MODE_ASYNC => Ok(Mode::Async),
        _ => Err(Error::InvalidArgument(format!("{mode} is none of the RMM_RS_MODE_* values"))),
    }
}
