//! `ai.rapids.cudf.HostMemory`: the parts of pageable memory that Java cannot do itself.

use std::fs::OpenOptions;
use std::io;
use std::os::fd::AsRawFd;

use jni::objects::{JByteBuffer, JString};
use jni::sys::{jboolean, jint, jlong};
use rmm_core::Error;

use super::boundary::exports;
use super::convert::from_jni;

exports!(
    #[class("ai.rapids.cudf.HostMemory")]
    impl Allocator {
        fn wrap(env: &mut Env, address: jlong, length: jint) -> Result<JByteBuffer<'local>> {
            // SAFETY: Java checked that the range lies in an open buffer, and documents how long it lives.
            unsafe { env.new_direct_byte_buffer(address as *mut u8, length as usize) }.map_err(from_jni)
        }

        fn page_size() -> Result<jlong> {
            // SAFETY: takes no pointer.
            Ok(unsafe { libc::sysconf(libc::_SC_PAGESIZE) })
        }

        /// `offset` is a multiple of the page size.
        fn map_pages(
            env: &mut Env,
            path: JString<'local>,
            writable: jboolean,
            offset: jlong,
            length: jlong,
        ) -> Result<jlong> {
            let path = path.try_to_string(env).map_err(from_jni)?;
            let failed = |error| Error::io(format!("cannot map {path}"), error);
            let file = OpenOptions::new().read(true).write(writable).open(&path).map_err(failed)?;
            let access = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
            // SAFETY: without MAP_FIXED the kernel picks addresses that are not in use.
            match unsafe {
                libc::mmap(
                    std::ptr::null_mut(),
                    length as usize,
                    access,
                    libc::MAP_SHARED,
                    file.as_raw_fd(),
                    offset,
                )
            } {
                libc::MAP_FAILED => Err(failed(io::Error::last_os_error())),
                address => Ok(address as jlong),
            }
        }

        fn unmap_pages(address: jlong, length: jlong) -> Result<()> {
            // SAFETY: Java passes a range from `map_pages` once, when its buffer is closed or collected.
            match unsafe { libc::munmap(address as *mut libc::c_void, length as usize) } {
                0 => Ok(()),
                _ => Err(Error::io("cannot unmap a file", io::Error::last_os_error())),
            }
        }
    }
);
