//! The C API of pinned host memory.

use std::ffi::c_void;

use rmm_runtime::clients::{allocation, streams};
use rmm_runtime::{environment, pinned_pools};

use super::boundary::{Status, guard, required};

/// Allocates page-locked host memory, aligned to 256 bytes, which the host and every device may use at once. It comes
/// from the pinned pool that Java has chosen, else from a default pool of up to 64 MiB, else from the driver.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_pinned_allocate(size: usize, pointer: Option<&mut *mut c_void>) -> Status {
    guard(|| {
        let pointer = required(pointer, "pointer")?;
        *pointer = std::ptr::null_mut();
        environment::require_no_fork()?;
        let device = || allocation::chosen_device().cloned();
        *pointer = pinned_pools::allocate_with_fallback(size as u64, &device)? as *mut c_void;
        Ok(())
    })
}

/// Frees such a block, with the size that it was allocated with. It is reused once the work that is already queued on
/// the stream has finished. After RMM_RS_INVALID_ARGUMENT nothing has changed.
#[unsafe(no_mangle)]
pub extern "C" fn rmm_rs_pinned_free(pointer: *mut c_void, size: usize, stream: *mut c_void) -> Status {
    guard(|| match environment::require_no_fork() {
        Ok(()) => pinned_pools::free(
            None,
            pointer as u64,
            size as u64,
            Some(&|device| streams::identify_for_host(device, stream as u64)),
        ),
        // In a forked child the block is the parent's.
        Err(_) => Ok(()),
    })
}
