//! Host memory for the device: page-locked, or ordinary where the device can use that.
//!
//! The driver's own allocator clears small pages on one thread. Large blocks are therefore mapped with
//! huge pages, faulted in by several threads, and registered.

use std::collections::HashMap;
use std::ffi::c_void;
use std::fs::read_to_string;
use std::ptr::null_mut;
use std::sync::Once;

use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_PORTABLE, CU_MEMHOSTREGISTER_DEVICEMAP, CU_MEMHOSTREGISTER_PORTABLE,
};
use memmap2::{Advice, MmapMut};
use parking_lot::Mutex;
use rmm_core::backend::{OptionalFeatures, Streams};
use rmm_core::error::Bytes;
use rmm_core::{Error, Fault, Result, host_limits};

use crate::CudaDevice;
use crate::driver::INVALID_VALUE;

const SMALLEST_REGISTERED: u64 = 32 << 20;
const HUGE_PAGE: usize = 2 << 20;
const PIECES_BETWEEN_CHECKS: usize = 32;
const PAGE: usize = 4096;
/// Codes with which a system says that it cannot register memory at all.
const CANNOT_REGISTER: [u32; 3] = [INVALID_VALUE, 304, 801];

/// The mappings behind registered and system blocks, by block address.
pub type Registered = Mutex<HashMap<u64, MmapMut>>;

pub fn host_memory() -> u64 {
    // SAFETY: takes no pointer.
    let (pages, page_size) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    pages.max(0) as u64 * page_size.max(0) as u64
}

pub fn require_obtainable(size: u64) -> Result<()> {
    match host_limits::obtainable() {
        obtainable if size <= obtainable => Ok(()),
        obtainable => Err(Error::OutOfMemory(format!("the host has only {} to pin", Bytes(obtainable)))),
    }
}

fn map(size: usize) -> Result<MmapMut> {
    MmapMut::map_anon(size)
        .map_err(|error| Error::OutOfMemory(format!("host memory could not be mapped: {error}")))
}

/// Registering would do this too, but other threads' driver calls would wait for it. It gives up if the host runs short
/// meanwhile, as it may when several processes grow at once.
fn fault_in(memory: &mut [u8], threads: u32) -> Result<()> {
    let pieces = Mutex::new(memory.chunks_mut(HUGE_PAGE));
    let work = || {
        loop {
            let mut rest = pieces.lock();
            if rest.len() % PIECES_BETWEEN_CHECKS == PIECES_BETWEEN_CHECKS - 1 {
                // Under the lock, so that every other thread stops here too.
                require_obtainable((rest.len() * HUGE_PAGE) as u64)?;
            }
            let Some(piece) = rest.next() else { return Ok(()) };
            drop(rest);
            piece.iter_mut().step_by(PAGE).for_each(|byte| *byte = 0);
        }
    };
    let helpers = (threads as usize).min(pieces.lock().len()).saturating_sub(1);
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // A thread that cannot start leaves its share to the others.
            let _ = std::thread::Builder::new().name("rmm-pin".into()).spawn_scoped(scope, work);
        }
        work()
    })
}

fn warn_once_without_huge_pages() {
    static ASKED: Once = Once::new();
    ASKED.call_once(|| {
        let setting = read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
        // SAFETY: this request takes no pointer.
        let is_off_here = unsafe { libc::prctl(libc::PR_GET_THP_DISABLE, 0_usize, 0_usize, 0_usize, 0_usize) } == 1;
        if is_off_here || setting.map_or(true, |modes| modes.contains("[never]")) {
            log::warn!(
                "transparent huge pages are off, so pinning host memory takes several times as long. To speed it up, \
                 write 'madvise' to /sys/kernel/mm/transparent_hugepage/enabled"
            );
        }
    });
}

/// Only a hint, which a container may refuse.
fn prefer_node(memory: &mut [u8], node: usize) {
    let mut nodes = vec![0_u64; node / 64 + 1];
    nodes[node / 64] = 1 << (node % 64);
    let (policy, bits) = (libc::MPOL_PREFERRED as usize, 64 * nodes.len() + 1);
    // SAFETY: the range is mapped, and keeps its contents. The kernel reads one bit less than it is told, all of `nodes`.
    unsafe {
        libc::syscall(
            libc::SYS_mbind,
            memory.as_mut_ptr(),
            memory.len(),
            policy,
            nodes.as_ptr(),
            bits,
            0_usize,
        )
    };
}

impl CudaDevice {
    pub(crate) fn allocate_pinned(&self, size: u64, threads: u32) -> Result<u64> {
        if size >= SMALLEST_REGISTERED {
            require_obtainable(size)?;
            match self.map_and_register(size as usize, threads) {
                Err(Error::Device { fault: Fault::Code(code), .. }) if CANNOT_REGISTER.contains(&code) => {}
                outcome => return outcome,
            }
        }
        // SAFETY: the pointer is to a local.
        self.ask(null_mut(), |driver, address| unsafe {
            driver.cuMemHostAlloc(address, size as usize, CU_MEMHOSTALLOC_PORTABLE)
        })
        .map(|address| address as u64)
    }

    fn map_and_register(&self, size: usize, threads: u32) -> Result<u64> {
        let size = size.next_multiple_of(HUGE_PAGE);
        let mut mapping = map(size + HUGE_PAGE)?;
        // Both are hints. The second keeps a forked child from sharing pages that the device writes.
        let _ = mapping.advise(Advice::HugePage);
        let _ = mapping.advise(Advice::DontFork);
        let offset = mapping.as_ptr().align_offset(HUGE_PAGE);
        let block = &mut mapping[offset..offset + size];
        let address = block.as_mut_ptr();
        let flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
        warn_once_without_huge_pages();
        if let Some(node) = self.host_node {
            prefer_node(block, node);
        }
        fault_in(block, threads)?;
        // SAFETY: the range is mapped, and stays so until it has been unregistered.
        self.call(|driver| unsafe { driver.cuMemHostRegister_v2(address.cast(), size, flags) })?;
        self.registered.lock().insert(address as u64, mapping);
        Ok(address as u64)
    }

    pub(crate) fn allocate_system(&self, size: u64) -> Result<u64> {
        let mapping = map(size as usize)?;
        let address = mapping.as_ptr() as u64;
        self.registered.lock().insert(address, mapping);
        Ok(address)
    }

    pub(crate) fn free_system(&self, address: u64) -> Result<()> {
        self.synchronize_device()?;
        let _unmapped_after_the_lock = self.registered.lock().remove(&address);
        Ok(())
    }

    pub(crate) fn free_pinned(&self, address: u64) -> Result<()> {
        if !self.registered.lock().contains_key(&address) {
            // SAFETY: the driver checks the address, and waits for queued work.
            return self.call(|driver| unsafe { driver.cuMemFreeHost(address as *mut c_void) });
        }
        self.unpin(address)?;
        let _unmapped_after_the_lock = self.registered.lock().remove(&address);
        Ok(())
    }
}
