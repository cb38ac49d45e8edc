//! `ai.rapids.cudf.NativeCuda`, which is behind `Cuda` and its streams and events.

use jni::objects::{JClass, JLongArray};
use jni::sys::{jboolean, jbyte, jint, jlong};
use jni::{EnvUnowned, jni_mangle};
use rmm_core::backend::{Backend, EventOptions, StreamHandle};
use rmm_core::stream::StreamId;
use rmm_core::{Error, Fault, Result};

use super::boundary::{Api, guard, guard_with_env};
use super::{stream, to_long_array};
use crate::events;
use crate::runtime::{self, current_device};

pub(super) fn on_stream<T>(
    handle: jlong,
    id: jlong,
    action: impl FnOnce(&dyn Backend, StreamHandle) -> Result<T>,
) -> Result<T> {
    let stream = stream(handle, id, true);
    let device = runtime::device_of(stream)?;
    device.on(stream, |handle| action(device.backend(), handle))
}

/// `None` for 0, which is nothing to do at any address.
fn byte_count(count: jlong) -> Result<Option<u64>> {
    let count = u64::try_from(count)
        .map_err(|_| Error::device(Fault::InvalidValue, format!("the byte count {count} is negative")))?;
    Ok(Some(count).filter(|&count| count > 0))
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn device_count(mut env: EnvUnowned<'_>, _: JClass<'_>) -> jint {
    guard(&mut env, Api::Cuda, || Ok(runtime::get()?.device_count() as jint))
}

/// Binds the thread to its device, and returns that device's ordinal.
#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn bind_device(mut env: EnvUnowned<'_>, _: JClass<'_>, for_allocator: jboolean) -> jint {
    let api = if for_allocator { Api::Allocator } else { Api::Cuda };
    guard(&mut env, api, || Ok(runtime::get()?.ordinal_of(current_device()?) as jint))
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn adopted_device(mut env: EnvUnowned<'_>, _: JClass<'_>) -> jint {
    guard(&mut env, Api::Cuda, || Ok(runtime::get()?.adopted().map_or(-1, |ordinal| ordinal as jint)))
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn set_device(mut env: EnvUnowned<'_>, _: JClass<'_>, ordinal: jint) {
    guard(&mut env, Api::Cuda, || runtime::get()?.device(ordinal.into())?.backend().bind_thread())
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn driver_version(mut env: EnvUnowned<'_>, _: JClass<'_>) -> jint {
    guard(&mut env, Api::Cuda, || runtime::get()?.platform.driver_version()) as jint
}

/// No CUDA runtime is loaded, so this is the newest API that both the library and the driver know.
#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn api_version(mut env: EnvUnowned<'_>, _: JClass<'_>) -> jint {
    guard(&mut env, Api::Cuda, || Ok(runtime::get()?.platform.driver_version()?.min(rmm_cuda::API_VERSION)))
        as jint
}

/// Major and minor capability, compute mode, and the two halves of the UUID, big-endian.
#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn properties<'local>(mut env: EnvUnowned<'local>, _: JClass<'local>) -> JLongArray<'local> {
    guard_with_env(&mut env, Api::Cuda, |env| {
        let properties = current_device()?.backend().properties()?;
        let ((major, minor), uuid) = (properties.capability, u128::from_be_bytes(properties.uuid));
        to_long_array(
            env,
            &[major.into(), minor.into(), properties.sharing as u64, (uuid >> 64) as u64, uuid as u64],
        )
    })
}

/// Free and total bytes.
#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn memory_info<'local>(mut env: EnvUnowned<'local>, _: JClass<'local>) -> JLongArray<'local> {
    guard_with_env(&mut env, Api::Cuda, |env| {
        let info = current_device()?.backend().memory_info()?;
        to_long_array(env, &[info.free, info.total])
    })
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn synchronize_device(mut env: EnvUnowned<'_>, _: JClass<'_>) {
    guard(&mut env, Api::Cuda, || current_device()?.backend().synchronize_device())
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn set_profiling(mut env: EnvUnowned<'_>, _: JClass<'_>, enabled: jboolean) {
    guard(&mut env, Api::Cuda, || current_device()?.backend().set_profiling(enabled))
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn copy(
    mut env: EnvUnowned<'_>,
    _: JClass<'_>,
    target: jlong,
    source: jlong,
    count: jlong,
    handle: jlong,
    id: jlong,
) {
    guard(&mut env, Api::Cuda, || {
        let Some(count) = byte_count(count)? else { return Ok(()) };
        on_stream(handle, id, |backend, stream| backend.copy(target as u64, source as u64, count, stream))
    })
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn fill(
    mut env: EnvUnowned<'_>,
    _: JClass<'_>,
    target: jlong,
    value: jbyte,
    count: jlong,
    handle: jlong,
    id: jlong,
) {
    guard(&mut env, Api::Cuda, || {
        let Some(count) = byte_count(count)? else { return Ok(()) };
        on_stream(handle, id, |backend, stream| backend.fill(target as u64, value as u8, count, stream))
    })
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn wait_for_flag(mut env: EnvUnowned<'_>, _: JClass<'_>, flag: jlong, handle: jlong, id: jlong) {
    guard(&mut env, Api::Cuda, || {
        on_stream(handle, id, |backend, stream| backend.wait_for_flag(flag as u64, stream))
    })
}

/// Handle and id.
#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn create_stream<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    non_blocking: jboolean,
) -> JLongArray<'local> {
    guard_with_env(&mut env, Api::Cuda, |env| {
        let stream = current_device()?.create_stream(non_blocking)?;
        to_long_array(env, &[stream.handle, stream.id.0])
    })
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn close_stream(mut env: EnvUnowned<'_>, _: JClass<'_>, id: jlong) {
    guard(&mut env, Api::Cuda, || {
        runtime::get()?.opened().try_for_each(|device| device.close_stream(StreamId(id as u64)))
    })
}

/// The id of the stream behind a handle, and 1 if another library made it.
#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn identify_stream<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) -> JLongArray<'local> {
    guard_with_env(&mut env, Api::Cuda, |env| {
        let stream = current_device()?.identify(handle as u64)?;
        to_long_array(env, &[stream.id.0, stream.vouched.into()])
    })
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn foreign_stream_id(mut env: EnvUnowned<'_>, _: JClass<'_>, handle: jlong) -> jlong {
    guard(&mut env, Api::Cuda, || {
        let runtime = runtime::get()?;
        Ok(runtime.device(runtime.current_ordinal()?.into())?.identify_foreign(handle as u64)?.id.0 as jlong)
    })
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn synchronize_stream(mut env: EnvUnowned<'_>, _: JClass<'_>, handle: jlong, id: jlong) {
    guard(&mut env, Api::Cuda, || on_stream(handle, id, |backend, stream| backend.synchronize_stream(stream)))
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn wait_for_event(mut env: EnvUnowned<'_>, _: JClass<'_>, event: jlong, handle: jlong, id: jlong) {
    guard(&mut env, Api::Cuda, || {
        let event = events::get(event as u64)?;
        on_stream(handle, id, |backend, stream| backend.wait(stream, event.handle))
    })
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn create_event(
    mut env: EnvUnowned<'_>,
    _: JClass<'_>,
    timing: jboolean,
    blocking_sync: jboolean,
) -> jlong {
    guard(&mut env, Api::Cuda, || events::create(current_device()?, EventOptions { timing, blocking_sync }))
        as jlong
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn close_event(mut env: EnvUnowned<'_>, _: JClass<'_>, event: jlong) {
    guard(&mut env, Api::Cuda, || {
        events::close(event as u64);
        Ok(())
    })
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn record_event(mut env: EnvUnowned<'_>, _: JClass<'_>, event: jlong, handle: jlong, id: jlong) {
    guard(&mut env, Api::Cuda, || {
        let event = events::get(event as u64)?;
        on_stream(handle, id, |backend, stream| backend.record(event.handle, stream))
    })
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn is_event_complete(mut env: EnvUnowned<'_>, _: JClass<'_>, event: jlong) -> jboolean {
    guard(&mut env, Api::Cuda, || {
        let event = events::get(event as u64)?;
        event.device.backend().is_complete(event.handle)
    })
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn synchronize_event(mut env: EnvUnowned<'_>, _: JClass<'_>, event: jlong) {
    guard(&mut env, Api::Cuda, || {
        let event = events::get(event as u64)?;
        event.device.backend().synchronize_event(event.handle)
    })
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn fence_event_count(mut env: EnvUnowned<'_>, _: JClass<'_>) -> jlong {
    guard(&mut env, Api::Cuda, || Ok(current_device()?.events_made() as jlong))
}

/// Negative for none, both ways. Returns the previous override.
#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn override_device(mut env: EnvUnowned<'_>, _: JClass<'_>, ordinal: jint) -> jint {
    guard(&mut env, Api::Cuda, || {
        Ok(runtime::OVERRIDE.replace(ordinal.try_into().ok()).map_or(-1, |old| old as jint))
    })
}

#[jni_mangle("ai.rapids.cudf.NativeCuda")]
pub fn elapsed_millis(mut env: EnvUnowned<'_>, _: JClass<'_>, start: jlong, end: jlong) -> f32 {
    guard(&mut env, Api::Cuda, || {
        let (start, end) = (events::get(start as u64)?, events::get(end as u64)?);
        end.device.backend().elapsed_millis(start.handle, end.handle)
    })
}
