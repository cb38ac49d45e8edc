//! Between Java's values and ours.

use std::sync::Arc;
use std::time::Duration;

use jni::objects::{JLongArray, JObject, JString};
use jni::sys::{jint, jlong};
use jni::{Env, jni_sig, jni_str};
use rmm_core::adaptors::LogTarget;
use rmm_core::overflow::OverflowOptions;
use rmm_core::stream::{StreamId, Vouching};
use rmm_core::{Device, Error, MemoryResource, Resource, Result, Stream};

use rmm_runtime::settings::Setting;
use rmm_runtime::{figures, runtime};

/// `BlockSource.pointer`, on its way to Java. That frees it only after its owner has been collected.
pub type Pointer = Option<Box<Resource>>;

const _: () = assert!(size_of::<Pointer>() == size_of::<jlong>());

pub fn export(resource: impl MemoryResource) -> Pointer {
    Some(Box::new(Arc::new(resource)))
}

/// The resource behind a `BlockSource`; `None` for null.
pub fn optional_resource(env: &mut Env<'_>, owner: &JObject<'_>) -> Result<Option<Resource>> {
    (!owner.is_null()).then(|| resource(env, owner)).transpose()
}

pub fn resource(env: &mut Env<'_>, owner: &JObject<'_>) -> Result<Resource> {
    let field = env.get_field(owner, jni_str!("pointer"), jni_sig!("J")).and_then(|value| value.j());
    // SAFETY: the field is a `Pointer`, and `owner` keeps it from being freed.
    Ok(unsafe { &*(field.map_err(from_jni)? as *const Resource) }.clone())
}

/// Decodes a Java `StreamIdentity`. `given` says that the user passed the stream to this very call.
#[inline]
pub fn stream(handle: jlong, id: jlong, given: bool) -> Stream {
    const PER_THREAD_ID: jlong = 2;
    match id {
        PER_THREAD_ID => Stream::per_thread(handle as u64),
        _ => {
            let vouching = if given { Vouching::Identified } else { Vouching::None };
            Stream::remembered(StreamId(id as u64), handle as u64).vouched(vouching)
        }
    }
}

/// Decodes `ThreadDevice.choice()`: the device of a virtual thread, or negative for that of the OS thread.
pub fn device(choice: jint) -> Result<&'static Arc<Device>> {
    if choice < 0 { runtime::current_device() } else { runtime::get()?.device(choice.into()) }
}

/// The same without opening the device.
pub fn ordinal(choice: jint) -> Result<u32> {
    u32::try_from(choice).or_else(|_| runtime::get()?.current_ordinal())
}

pub fn non_negative(what: &str, value: jlong) -> Result<u64> {
    u64::try_from(value)
        .map_err(|_| Error::InvalidArgument(format!("{what} must not be negative, but is {value}")))
}

pub fn read_string(env: &Env<'_>, text: &JString<'_>) -> Result<String> {
    text.try_to_string(env).map_err(from_jni)
}

/// `None` becomes null.
pub fn to_string<'local>(env: &mut Env<'local>, text: Option<impl ToString>) -> Result<JString<'local>> {
    text.map_or(Ok(JString::default()), |text| env.new_string(text.to_string()).map_err(from_jni))
}

/// Reads the system property of that name.
pub fn property(env: &mut Env<'_>, name: &JString<'_>) -> Result<Setting> {
    let (class, signature) =
        (jni_str!("java/lang/System"), jni_sig!("(Ljava/lang/String;)Ljava/lang/String;"));
    let value = env.call_static_method(class, jni_str!("getProperty"), signature, &[name.into()]);
    let value = value.and_then(|value| JString::cast_local(env, value.l()?)).map_err(from_jni)?;
    let text = if value.is_null() { String::new() } else { read_string(env, &value)? };
    Ok(Setting { name: read_string(env, name)?, text })
}

/// Null reads as empty.
pub fn read_longs(env: &Env<'_>, array: &JLongArray<'_>) -> Result<Vec<jlong>> {
    if array.is_null() {
        return Ok(Vec::new());
    }
    let mut values = vec![0; array.len(env).map_err(from_jni)?];
    array.get_region(env, 0, &mut values).map_err(from_jni)?;
    Ok(values)
}

pub fn to_long_array<'local>(env: &mut Env<'local>, values: &[u64]) -> Result<JLongArray<'local>> {
    let (array, signed) = (JLongArray::new(env, values.len()), values.iter().map(|&value| value as jlong));
    array
        .and_then(|array| array.set_region(env, 0, &Vec::from_iter(signed)).map(|()| array))
        .map_err(from_jni)
}

/// Null without a pool.
pub fn snapshot_of<'local>(env: &mut Env<'local>, top: &Resource) -> Result<JLongArray<'local>> {
    figures::snapshot(top).map_or(Ok(JLongArray::default()), |values| to_long_array(env, &values))
}

/// Without a path, `to_stdout` chooses between the standard streams.
pub fn log_target(env: &Env<'_>, path: &JString<'_>, to_stdout: bool) -> Result<LogTarget> {
    Ok(match (path.is_null(), to_stdout) {
        (false, _) => LogTarget::File(read_string(env, path)?.into()),
        (true, true) => LogTarget::Stdout,
        (true, false) => LogTarget::Stderr,
    })
}

pub fn from_jni(error: jni::errors::Error) -> Error {
    Error::Internal(format!("a JNI call failed: {error}"))
}

/// What `Settings.decayMillis` returned.
pub fn decay(millis: jlong) -> Option<Duration> {
    match millis {
        ..0 => None,
        jlong::MAX => Some(Duration::MAX),
        _ => Some(Duration::from_millis(millis as u64)),
    }
}

/// What `Values.overflowBytes` returned.
pub fn overflow(bytes: jlong) -> Option<OverflowOptions> {
    (bytes != 0).then(|| OverflowOptions::new(u64::try_from(bytes).ok()))
}
