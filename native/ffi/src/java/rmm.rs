//! `ai.rapids.cudf.Rmm`

use jni::objects::{JClass, JObject};
use jni::sys::{jboolean, jint, jlong};
use jni::{EnvUnowned, jni_mangle};
use rmm_core::error::unless_exiting;

use super::boundary::{Api, guard};
use super::{borrow, non_negative, stream};
use crate::{pinned_pools, runtime};

#[jni_mangle("ai.rapids.cudf.Rmm")]
pub fn allocate_from(
    mut env: EnvUnowned<'_>,
    _: JClass<'_>,
    _owner: JObject<'_>,
    resource: jlong,
    size: jlong,
    handle: jlong,
    id: jlong,
) -> jlong {
    // SAFETY: `_owner` is the pointer's `NativeResource`.
    let resource = unsafe { borrow(resource) };
    guard(&mut env, Api::Allocator, || resource.allocate(size as u64, stream(handle, id, true))) as jlong
}

#[jni_mangle("ai.rapids.cudf.Rmm")]
pub fn free_to(
    mut env: EnvUnowned<'_>,
    _: JClass<'_>,
    _owner: JObject<'_>,
    resource: jlong,
    address: jlong,
    size: jlong,
    handle: jlong,
    id: jlong,
) {
    // SAFETY: `_owner` is the pointer's `NativeResource`.
    let resource = unsafe { borrow(resource) };
    guard(&mut env, Api::Allocator, || {
        unless_exiting(resource.deallocate(address as u64, size as u64, stream(handle, id, false)))
    })
}

/// A negative ordinal lets each thread choose its device again.
#[jni_mangle("ai.rapids.cudf.Rmm")]
pub fn adopt_device(mut env: EnvUnowned<'_>, _: JClass<'_>, ordinal: jint) {
    guard(&mut env, Api::Allocator, || {
        let (runtime, ordinal) = (runtime::get()?, u32::try_from(ordinal).ok());
        if let Some(ordinal) = ordinal {
            runtime.device(ordinal.into())?.backend().bind_thread()?;
        }
        runtime.adopt(ordinal);
        Ok(())
    })
}

#[jni_mangle("ai.rapids.cudf.Rmm")]
pub fn pinned_create(
    mut env: EnvUnowned<'_>,
    _: JClass<'_>,
    initial: jlong,
    maximum: jlong,
    threads: jint,
) -> jlong {
    guard(&mut env, Api::Allocator, || {
        let initial = non_negative("the pinned pool's size", initial)?;
        pinned_pools::create(
            initial,
            non_negative("the pinned pool's maximum size", maximum)?,
            threads as u32,
        )
    }) as jlong
}

#[jni_mangle("ai.rapids.cudf.Rmm")]
pub fn pinned_release(mut env: EnvUnowned<'_>, _: JClass<'_>, pool: jlong) {
    guard(&mut env, Api::Allocator, || pinned_pools::release(pool as u64))
}

#[jni_mangle("ai.rapids.cudf.Rmm")]
pub fn pinned_allocate(mut env: EnvUnowned<'_>, _: JClass<'_>, pool: jlong, size: jlong) -> jlong {
    guard(&mut env, Api::Allocator, || {
        Ok(pinned_pools::allocate(pool as u64, non_negative("the size", size)?)?
            .map_or(-1, |address| address as jlong))
    })
}

#[jni_mangle("ai.rapids.cudf.Rmm")]
pub fn pinned_free(mut env: EnvUnowned<'_>, _: JClass<'_>, pool: jlong, address: jlong, size: jlong) {
    guard(&mut env, Api::Allocator, || {
        pinned_pools::free(pool as u64, address as u64, non_negative("the size", size)?)
    })
}

#[jni_mangle("ai.rapids.cudf.Rmm")]
pub fn fallback_prefer(mut env: EnvUnowned<'_>, _: JClass<'_>, pool: jlong) -> jlong {
    guard(&mut env, Api::Allocator, || pinned_pools::prefer(pool as u64)) as jlong
}

#[jni_mangle("ai.rapids.cudf.Rmm")]
pub fn fallback_configure(mut env: EnvUnowned<'_>, _: JClass<'_>, size: jlong) -> jboolean {
    guard(&mut env, Api::Allocator, || {
        pinned_pools::configure_default(non_negative("the pinned pool's size", size)?)
    })
}

#[jni_mangle("ai.rapids.cudf.Rmm")]
pub fn fallback_allocate(mut env: EnvUnowned<'_>, _: JClass<'_>, size: jlong) -> jlong {
    guard(&mut env, Api::Allocator, || pinned_pools::allocate_with_fallback(non_negative("the size", size)?))
        as jlong
}

#[jni_mangle("ai.rapids.cudf.Rmm")]
pub fn fallback_free(mut env: EnvUnowned<'_>, _: JClass<'_>, address: jlong, size: jlong) {
    guard(&mut env, Api::Allocator, || {
        pinned_pools::free_with_fallback(address as u64, non_negative("the size", size)?)
    })
}
