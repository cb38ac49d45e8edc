//! `ai.rapids.cudf.NativeCuda`, which is behind `Cuda` and its streams and events.

use jni::objects::{JByteArray, JLongArray};
use jni::sys::{jboolean, jbyte, jint, jlong};
use rmm_core::backend::{Backend, EventOptions, Properties, StreamHandle};
use rmm_core::stream::{StreamId, Vouching};
use rmm_core::{Error, Fault, Result};

use super::boundary::exports;
use super::convert::{device, from_jni, ordinal, stream, to_long_array};
use rmm_runtime::events;
use rmm_runtime::runtime;

fn on_stream<T>(
    choice: jint,
    handle: jlong,
    id: jlong,
    action: impl FnOnce(&dyn Backend, StreamHandle) -> Result<T>,
) -> Result<T> {
    let stream = stream(handle, id, true);
    let device = runtime::device_of(stream, device(choice)?)?;
    device.on(stream, |handle| action(device.backend(), handle))
}

/// `None` for 0, which is nothing to do at any address.
fn byte_count(count: jlong) -> Result<Option<u64>> {
    let count = u64::try_from(count)
        .map_err(|_| Error::device(Fault::InvalidValue, format!("the byte count {count} is negative")))?;
    Ok(Some(count).filter(|&count| count > 0))
}

exports!(
    #[class("ai.rapids.cudf.NativeCuda")]
    impl Cuda {
        fn device_count() -> Result<jint> {
            Ok(runtime::get()?.device_count() as jint)
        }

        /// Binds the thread to its device, and returns that device's ordinal.
        fn bind_device(choice: jint) -> Result<u32> {
            device(choice).map(runtime::ordinal_of)
        }

        /// Like `bind_device`, but leaves a device alone that has no context yet.
        fn current_device(choice: jint) -> Result<u32> {
            let current = ordinal(choice)?;
            if runtime::get()?.is_open(current.into())? {
                device(choice).map(|_| current)
            } else {
                Ok(current)
            }
        }

        fn thread_binding() -> Result<u64> {
            runtime::get()?.platform.thread_binding()
        }

        fn restore_thread_binding(binding: u64) -> Result<()> {
            runtime::get()?.platform.restore_thread_binding(binding)
        }

        fn adopted_device() -> Result<jint> {
            Ok(runtime::get()?.adopted().map_or(-1, |ordinal| ordinal as jint))
        }

        fn set_device(ordinal: jint) -> Result<()> {
            runtime::get()?.device(ordinal.into())?.backend().bind_thread()
        }

        fn open_device(ordinal: jint) -> Result<()> {
            runtime::get()?.device(ordinal.into()).map(drop)
        }

        fn driver_version() -> Result<u32> {
            runtime::get()?.platform.driver_version()
        }

        /// No CUDA runtime is loaded, so this is the newest API that both the library and the driver know.
        fn api_version() -> Result<u32> {
            Ok(runtime::get()?.platform.driver_version()?.min(runtime::API_VERSION))
        }

        fn properties(env: &mut Env, ordinal: jint) -> Result<JLongArray<'local>> {
            let Properties { capability, sharing, .. } = runtime::get()?.properties(ordinal.into())?;
            to_long_array(env, &[capability.0.into(), capability.1.into(), sharing as u64])
        }

        fn uuid(env: &mut Env, ordinal: jint) -> Result<JByteArray<'local>> {
            env.byte_array_from_slice(&runtime::get()?.properties(ordinal.into())?.uuid).map_err(from_jni)
        }

        /// Free and total bytes.
        fn memory_info(env: &mut Env, choice: jint) -> Result<JLongArray<'local>> {
            let info = device(choice)?.backend().memory_info()?;
            to_long_array(env, &[info.free, info.total])
        }

        fn synchronize_device(choice: jint) -> Result<()> {
            device(choice)?.backend().synchronize_device()
        }

        fn set_profiling(choice: jint, enabled: jboolean) -> Result<()> {
            device(choice)?.backend().set_profiling(enabled)
        }

        fn copy(choice: jint, to: u64, from: u64, count: jlong, handle: jlong, id: jlong) -> Result<()> {
            let Some(count) = byte_count(count)? else { return Ok(()) };
            on_stream(choice, handle, id, |backend, stream| backend.copy(to, from, count, stream))
        }

        fn fill(choice: jint, at: u64, value: jbyte, count: jlong, handle: jlong, id: jlong) -> Result<()> {
            let Some(count) = byte_count(count)? else { return Ok(()) };
            on_stream(choice, handle, id, |backend, stream| backend.fill(at, value as u8, count, stream))
        }

        fn wait_for_flag(flag: u64, handle: jlong, id: jlong) -> Result<()> {
            on_stream(-1, handle, id, |backend, stream| backend.wait_for_flag(flag, stream))
        }

        /// Handle and id.
        fn create_stream(env: &mut Env, choice: jint, non_blocking: jboolean) -> Result<JLongArray<'local>> {
            let stream = device(choice)?.create_stream(non_blocking)?;
            to_long_array(env, &[stream.handle(), stream.id.0])
        }

        fn close_stream(id: u64) -> Result<()> {
            runtime::get()?.opened().try_for_each(|device| device.close_stream(StreamId(id)))
        }

        /// The id of the stream behind a handle, and 1 if another library made it.
        fn identify_stream(env: &mut Env, choice: jint, handle: u64) -> Result<JLongArray<'local>> {
            let stream = runtime::identify_anywhere(device(choice)?, |device| device.identify(handle))?;
            to_long_array(env, &[stream.id.0, (stream.vouching() != Vouching::None).into()])
        }

        fn foreign_stream_id(choice: jint, handle: u64) -> Result<u64> {
            let current = runtime::get()?.device(ordinal(choice)?.into())?;
            Ok(runtime::identify_anywhere(current, |device| device.identify_foreign(handle))?.id.0)
        }

        fn synchronize_stream(choice: jint, handle: jlong, id: jlong) -> Result<()> {
            on_stream(choice, handle, id, |backend, stream| backend.synchronize_stream(stream))
        }

        fn wait_for_event(choice: jint, event: jlong, handle: jlong, id: jlong) -> Result<()> {
            let event = events::get(event as u64)?;
            on_stream(choice, handle, id, |backend, stream| backend.wait(stream, event.handle))
        }

        fn create_event(choice: jint, timing: jboolean, blocking_sync: jboolean) -> Result<u64> {
            events::create(device(choice)?, EventOptions { timing, blocking_sync })
        }

        fn close_event(event: u64) -> Result<()> {
            events::close(event);
            Ok(())
        }

        fn record_event(choice: jint, event: jlong, handle: jlong, id: jlong) -> Result<()> {
            let event = events::get(event as u64)?;
            on_stream(choice, handle, id, |backend, stream| backend.record(event.handle, stream))
        }

        fn is_event_complete(event: jlong) -> Result<jboolean> {
            let event = events::get(event as u64)?;
            event.device.backend().is_complete(event.handle)
        }

        fn synchronize_event(event: jlong) -> Result<()> {
            let event = events::get(event as u64)?;
            event.device.backend().synchronize_event(event.handle)
        }

        fn fence_event_count() -> Result<jlong> {
            Ok(runtime::current_device()?.events_made() as jlong)
        }

        /// Negative for none, both ways. Returns the previous override.
        fn override_device(ordinal: jint) -> Result<jint> {
            Ok(runtime::OVERRIDE.replace(ordinal.try_into().ok()).map_or(-1, |old| old as jint))
        }

        fn elapsed_millis(start: jlong, end: jlong) -> Result<f32> {
            let (start, end) = (events::get(start as u64)?, events::get(end as u64)?);
            end.device.backend().elapsed_millis(start.handle, end.handle)
        }
    }
);
