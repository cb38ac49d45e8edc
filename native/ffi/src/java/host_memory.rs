//! `ai.rapids.cudf.HostMemory`: the parts of pageable memory that Java cannot do itself.

use std::fs::OpenOptions;
use std::io;
use std::os::fd::AsRawFd;

use jni::objects::{JByteBuffer, JClass, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{EnvUnowned, jni_mangle};
use rmm_core::Error;

use super::boundary::{Api, from_jni, guard, guard_with_env};

#[jni_mangle("ai.rapids.cudf.HostMemory")]
pub fn wrap<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    address: jlong,
    length: jint,
) -> JByteBuffer<'local> {
    guard_with_env(&mut env, Api::Allocator, |env| {
        // SAFETY: Java checked that the range lies in an open buffer, and documents how long it lives.
        unsafe { env.new_direct_byte_buffer(address as *mut u8, length as usize) }.map_err(from_jni)
    })
}

/// `offset` is a multiple of the page size.
#[jni_mangle("ai.rapids.cudf.HostMemory")]
pub fn map_pages<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    path: JString<'local>,
    writable: jboolean,
    offset: jlong,
    length: jlong,
) -> jlong {
    guard_with_env(&mut env, Api::Allocator, |env| {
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
    })
}

#[jni_mangle("ai.rapids.cudf.HostMemory")]
pub fn unmap_pages(mut env: EnvUnowned<'_>, _: JClass<'_>, address: jlong, length: jlong) {
    guard(&mut env, Api::Allocator, || {
        // SAFETY: Java passes a range from `map_pages` once, when its buffer is closed or collected.
        match unsafe { libc::munmap(address as *mut libc::c_void, length as usize) } {
            0 => Ok(()),
            _ => Err(Error::io("cannot unmap a file", io::Error::last_os_error())),
        }
    })
}
