//! The functions of PyTorch's pluggable allocator, in its signatures.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};

use rmm_runtime::clients::allocation;
use rmm_runtime::clients::streams::LEGACY_STREAM;

use super::api::*;
use super::boundary::{RMM_RS_OK, RMM_RS_OUT_OF_MEMORY, Status, guard};
use super::throw;

/// For PyTorch only: on failure this throws c10::OutOfMemoryError or std::runtime_error, since PyTorch would use a null
/// pointer. Size 0 gets a block too, since PyTorch tells blocks apart by their addresses.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn rmm_rs_torch_allocate(size: usize, device: i32, stream: *mut c_void) -> *mut c_void {
    let mut pointer = std::ptr::null_mut();
    let status = rmm_rs_allocate(device, size.max(1), explicit(stream) as *mut c_void, Some(&mut pointer));
    if status != RMM_RS_OK {
        // Libraries that shrink a batch until it fits look for these words.
        let message = keep_message(if status == RMM_RS_OUT_OF_MEMORY { "CUDA out of memory. " } else { "" });
        // SAFETY: the message is a C string. This frame has nothing to drop, and its ABI lets the exception pass.
        unsafe {
            if status == RMM_RS_OUT_OF_MEMORY {
                throw::torch_out_of_memory(message);
            }
            throw::runtime_error(message);
        }
        warn_on_failure(status);
    }
    pointer
}

/// For PyTorch only.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_torch_free(pointer: *mut c_void, _size: usize, _device: i32, _stream: *mut c_void) {
    if !pointer.is_null() {
        warn_on_failure(rmm_rs_free(pointer));
    }
}

/// For PyTorch only: orders the block's free after the work of every stream of its device, and of the other
/// devices in use if the stream may be one of theirs.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_torch_record_stream(pointer: *mut c_void, stream: *mut c_void) {
    // PyTorch also passes memory that it has merely wrapped, and whose owner orders the free.
    let _not_ours = guard(|| allocation::note_use(pointer as u64, explicit(stream)));
}

/// For PyTorch only: trims the current device's pool.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_torch_empty_cache() {
    if rmm_rs_is_initialized() != 0 {
        warn_on_failure(rmm_rs_trim(RMM_RS_CURRENT_DEVICE, 0, None));
    }
}

/// PyTorch's default stream is the legacy one, whatever ours is.
fn explicit(stream: *mut c_void) -> u64 {
    if stream.is_null() { LEGACY_STREAM } else { stream as u64 }
}

fn last_error() -> String {
    // SAFETY: the text is a C string that lasts until this thread's next failure.
    unsafe { CStr::from_ptr(rmm_rs_last_error()) }.to_string_lossy().into_owned()
}

/// The text lasts until this thread's next call.
fn keep_message(prefix: &str) -> *const c_char {
    thread_local!(static MESSAGE: RefCell<CString> = RefCell::default());
    let message = CString::new(format!("{prefix}rmm-rs: {}", last_error())).unwrap_or_default();
    let pointer = message.as_ptr();
    MESSAGE.try_with(|kept| kept.replace(message)).map_or_else(|_| rmm_rs_last_error(), |_| pointer)
}

fn warn_on_failure(status: Status) {
    if status != RMM_RS_OK {
        log::warn!("a call from PyTorch failed: {}", last_error());
    }
}
