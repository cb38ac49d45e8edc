//! The JNI exports, one file per Java class. They only convert arguments and call down.

mod attachment;
mod boundary;
mod callbacks;
mod cuda;
mod cuda_memory;
mod diagnostics;
mod event_handler;
mod host_memory;
mod native_library;
mod native_resource;
mod nvtx;
mod rmm;
mod rmm_native;
mod toolbox;

use std::sync::Arc;

use jni::Env;
use jni::objects::JLongArray;
use jni::sys::jlong;
use rmm_core::stream::StreamId;
use rmm_core::{Error, MemoryResource, Result, Stream};

pub use self::attachment::{describe_thrown, detaching_afterwards};
use self::boundary::from_jni;

/// What the pointer in a Java `NativeResource` points to.
type Resource = Arc<dyn MemoryResource>;

/// Borrows the resource behind a `NativeResource`.
///
/// # Safety
/// `pointer` must belong to a `NativeResource` that is reachable while the borrow lasts. Java frees the
/// pointer only after that object has been collected, so having it as a JNI argument is enough.
#[inline]
unsafe fn borrow<'call>(pointer: jlong) -> &'call Resource {
    // SAFETY: passed on to the caller.
    unsafe { &*(pointer as *const Resource) }
}

/// Decodes a Java `StreamIdentity`. `given` says that the user passed the stream to this very call.
#[inline]
fn stream(handle: jlong, id: jlong, given: bool) -> Stream {
    const PER_THREAD_ID: jlong = 2;
    match id {
        PER_THREAD_ID => Stream::per_thread().labelled(handle as u64),
        _ => Stream { id: StreamId(id as u64), handle: handle as u64, vouched: given },
    }
}

#[inline]
fn non_negative(what: &str, value: jlong) -> Result<u64> {
    u64::try_from(value)
        .map_err(|_| Error::InvalidArgument(format!("{what} must not be negative, but is {value}")))
}

/// Null reads as empty.
fn read_longs(env: &Env<'_>, array: &JLongArray<'_>) -> Result<Vec<jlong>> {
    if array.is_null() {
        return Ok(Vec::new());
    }
    let mut values = vec![0; array.len(env).map_err(from_jni)?];
    array.get_region(env, 0, &mut values).map_err(from_jni)?;
    Ok(values)
}

fn to_long_array<'local>(env: &mut Env<'local>, values: &[u64]) -> Result<JLongArray<'local>> {
    let array = JLongArray::new(env, values.len()).map_err(from_jni)?;
    array
        .set_region(env, 0, &values.iter().map(|&value| value as jlong).collect::<Vec<_>>())
        .map_err(from_jni)?;
    Ok(array)
}
