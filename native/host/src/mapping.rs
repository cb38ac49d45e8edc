//! Owned ranges of the address space.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use libc::{
    MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE,
};
use memmap2::{MmapOptions, MmapRaw};
use rmm_core::placement::Extent;

const ANONYMOUS: libc::c_int = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

/// Every byte stays readable and writable until this is dropped, whatever is mapped over it. Queued
/// work holds on to its mappings, so even work on freed memory cannot crash.
pub struct Mapping(MmapRaw);

impl Mapping {
    pub fn anonymous(len: u64) -> io::Result<Self> {
        Ok(Self(MmapOptions::new().len(len as usize).no_reserve_swap().map_anon()?.into()))
    }

    pub fn extent(&self) -> Extent {
        Extent::at(self.0.as_ptr() as u64, self.0.len() as u64)
    }

    /// Shows a file from an offset, or with `None` fresh zeros, at `part` of this mapping.
    pub fn overlay(&self, part: Extent, file: Option<(BorrowedFd<'_>, u64)>) -> io::Result<()> {
        assert_eq!(self.extent().overlap(part), Some(part), "the overlay lies inside the mapping");
        let (flags, descriptor, offset) =
            file.map_or((ANONYMOUS, -1, 0), |(fd, at)| (MAP_SHARED, fd.as_raw_fd(), at));
        let (start, len) = (part.start as *mut _, part.len() as usize);
        // SAFETY: the range belongs to this mapping, and no Rust reference ever points into it.
        match unsafe {
            libc::mmap(start, len, PROT_READ | PROT_WRITE, flags | MAP_FIXED, descriptor, offset as i64)
        } {
            MAP_FAILED => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

/// Whether the process has anything mapped at all of `extent`.
pub fn is_mapped(extent: Extent) -> bool {
    // SAFETY: an asynchronous msync only looks the range up.
    unsafe {
        let pages = extent.touched_chunks(libc::sysconf(libc::_SC_PAGESIZE) as u64);
        libc::msync(pages.start as *mut _, pages.len() as usize, libc::MS_ASYNC) == 0
    }
}
