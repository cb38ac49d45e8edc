//! Owned ranges of the address space.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::null_mut;

use libc::{
    MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE,
    c_int, c_void,
};
use rmm_core::placement::Extent;

const ANONYMOUS: c_int = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

/// Every byte stays readable and writable until this is dropped, whatever is mapped over it. Queued
/// work holds on to its mappings, so even work on freed memory cannot crash.
pub struct Mapping(Extent);

impl Mapping {
    pub fn anonymous(len: u64) -> io::Result<Self> {
        // SAFETY: without MAP_FIXED the kernel picks addresses that are not in use.
        match unsafe { libc::mmap(null_mut(), len as usize, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0) } {
            MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self(Extent::at(start as u64, len))),
        }
    }

    pub fn extent(&self) -> Extent {
        self.0
    }

    /// Shows a file from an offset, or with `None` fresh zeros, at `part` of this mapping.
    pub fn overlay(&self, part: Extent, file: Option<(BorrowedFd<'_>, u64)>) -> io::Result<()> {
        assert_eq!(self.0.overlap(part), Some(part), "the overlay lies inside the mapping");
        let (flags, descriptor, offset) =
            file.map_or((ANONYMOUS, -1, 0), |(fd, at)| (MAP_SHARED, fd.as_raw_fd(), at));
        let (start, len) = (part.start as *mut c_void, part.len() as usize);
        // SAFETY: the range belongs to this mapping, and no Rust reference ever points into it.
        match unsafe {
            libc::mmap(start, len, PROT_READ | PROT_WRITE, flags | MAP_FIXED, descriptor, offset as i64)
        } {
            MAP_FAILED => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range belongs to this mapping, and all queued work has let go of it.
        unsafe { libc::munmap(self.0.start as *mut c_void, self.0.len() as usize) };
    }
}

/// Whether the process has anything mapped at all of `extent`.
pub fn is_mapped(extent: Extent) -> bool {
    // SAFETY: an asynchronous msync only looks the range up.
    unsafe {
        let pages = extent.touched_chunks(libc::sysconf(libc::_SC_PAGESIZE) as u64);
        libc::msync(pages.start as *mut c_void, pages.len() as usize, libc::MS_ASYNC) == 0
    }
}
