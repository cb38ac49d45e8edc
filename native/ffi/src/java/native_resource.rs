//! `ai.rapids.cudf.NativeResource`
//!
//! Every export that takes a pointer is an instance method of the pointer's owner, which `_owner` keeps
//! reachable. An adaptor is made by a method of the resource that it wraps.

use std::any::{Any, type_name};
use std::sync::Arc;

use jni::objects::{JClass, JLongArray, JObject, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned, jni_mangle};
use rmm_core::adaptors::{
    EventAdaptor, EventOptions, LimitingAdaptor, LogTarget, LoggingAdaptor, TrackingAdaptor,
};
use rmm_core::backend::{MemoryKind, PoolExport};
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::resources::{DirectResource, DriverPoolResource};
use rmm_core::{Error, MemoryResource, Result};

use super::boundary::{Api, from_jni, guard, guard_with_env};
use super::event_handler::JavaHandler;
use super::{Resource, borrow, non_negative, read_longs, stream, to_long_array};
use crate::runtime;

pub(super) fn export(resource: impl MemoryResource) -> jlong {
    Box::into_raw(Box::new(Arc::new(resource) as Resource)) as jlong
}

pub(super) fn downcast<T: MemoryResource>(resource: &Resource) -> Result<Arc<T>> {
    let any: Arc<dyn Any + Send + Sync> = resource.clone();
    any.downcast().map_err(|_| Error::InvalidArgument(format!("the resource is not a {}", type_name::<T>())))
}

#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn new_direct(mut env: EnvUnowned<'_>, _: JClass<'_>, managed: jboolean) -> jlong {
    let kind = if managed { MemoryKind::Managed } else { MemoryKind::Device };
    guard(&mut env, Api::Allocator, || {
        Ok(export(DirectResource::new(runtime::current_device()?.clone(), kind)))
    })
}

#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn new_async(
    mut env: EnvUnowned<'_>,
    _: JClass<'_>,
    size: jlong,
    threshold: jlong,
    sharing: jint,
) -> jlong {
    guard(&mut env, Api::Allocator, || {
        let (size, threshold) =
            (non_negative("the pool size", size)?, non_negative("the release threshold", threshold)?);
        DriverPoolResource::new(
            runtime::current_device()?.clone(),
            size,
            threshold,
            [PoolExport::Never, PoolExport::Fabric, PoolExport::FileDescriptor][sharing as usize],
        )
        .map(export)
    })
}

#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn new_pool(
    mut env: EnvUnowned<'_>,
    _owner: JObject<'_>,
    upstream: jlong,
    initial: jlong,
    maximum: jlong,
    remap: jboolean,
    dump_on_failure: jboolean,
) -> jlong {
    // SAFETY: see the module's comment.
    let upstream = unsafe { borrow(upstream) };
    guard(&mut env, Api::Allocator, || {
        let sizes = PoolOptions::new(
            non_negative("the pool size", initial)?,
            non_negative("the maximum pool size", maximum)?,
        );
        Pool::new(upstream.clone(), PoolOptions { remap, dump_on_failure, ..sizes }).map(export)
    })
}

#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn new_limiter(
    mut env: EnvUnowned<'_>,
    _owner: JObject<'_>,
    upstream: jlong,
    limit: jlong,
    unit: jlong,
) -> jlong {
    // SAFETY: see the module's comment.
    let upstream = unsafe { borrow(upstream) };
    guard(&mut env, Api::Allocator, || {
        let (limit, unit) = (non_negative("the limit", limit)?, non_negative("the alignment", unit)?);
        LimitingAdaptor::new(upstream.clone(), limit, unit).map(export)
    })
}

/// Without a path, `to_stdout` chooses between the standard streams.
#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn new_logger<'local>(
    mut env: EnvUnowned<'local>,
    _owner: JObject<'local>,
    upstream: jlong,
    path: JString<'local>,
    to_stdout: jboolean,
    flush_every_row: jboolean,
) -> jlong {
    // SAFETY: see the module's comment.
    let upstream = unsafe { borrow(upstream) };
    guard_with_env(&mut env, Api::Allocator, |env| {
        let target = match (path.is_null(), to_stdout) {
            (false, _) => LogTarget::File(path.try_to_string(env).map_err(from_jni)?.into()),
            (true, true) => LogTarget::Stdout,
            (true, false) => LogTarget::Stderr,
        };
        LoggingAdaptor::new(upstream.clone(), target, flush_every_row).map(export)
    })
}

#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn new_tracker(mut env: EnvUnowned<'_>, _owner: JObject<'_>, upstream: jlong) -> jlong {
    // SAFETY: see the module's comment.
    let upstream = unsafe { borrow(upstream) };
    guard(&mut env, Api::Allocator, || Ok(export(TrackingAdaptor::new(upstream.clone()))))
}

#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn new_event_adaptor<'local>(
    mut env: EnvUnowned<'local>,
    _owner: JObject<'local>,
    upstream: jlong,
    _tracker_owner: JObject<'local>,
    tracker: jlong,
    handler: JObject<'local>,
    rise: JLongArray<'local>,
    fall: JLongArray<'local>,
    debug: jboolean,
) -> jlong {
    // SAFETY: both owners are arguments.
    let (upstream, tracker) = unsafe { (borrow(upstream), borrow(tracker)) };
    guard_with_env(&mut env, Api::Allocator, |env| {
        let options = EventOptions {
            rise_thresholds: thresholds(env, &rise)?,
            fall_thresholds: thresholds(env, &fall)?,
            report_every_operation: debug,
        };
        let handler = Arc::new(JavaHandler::new(env, &handler)?);
        Ok(export(EventAdaptor::new(upstream.clone(), downcast(tracker)?, handler, options)))
    })
}

/// No total is below 0, so a threshold under 1 can never be crossed.
fn thresholds(env: &Env<'_>, array: &JLongArray<'_>) -> Result<Vec<u64>> {
    Ok(read_longs(env, array)?.into_iter().filter(|&value| value > 0).map(|value| value as u64).collect())
}

#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn free_and_report(
    mut env: EnvUnowned<'_>,
    _owner: JObject<'_>,
    adaptor: jlong,
    _source_owner: JObject<'_>,
    source: jlong,
    address: jlong,
    size: jlong,
    handle: jlong,
    id: jlong,
) {
    // SAFETY: both owners are arguments.
    let (adaptor, source) = unsafe { (borrow(adaptor), borrow(source)) };
    guard(&mut env, Api::Allocator, || {
        downcast::<EventAdaptor>(adaptor)?.deallocate_to(
            &**source,
            address as u64,
            size as u64,
            stream(handle, id, false),
        )
    })
}

#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn device_of(mut env: EnvUnowned<'_>, _owner: JObject<'_>, resource: jlong) -> jint {
    // SAFETY: see the module's comment.
    let resource = unsafe { borrow(resource) };
    guard(&mut env, Api::Allocator, || Ok(runtime::get()?.ordinal_of(resource.device()) as jint))
}

/// `which` is 0 for the total, 1 for the peak and 2 for the scoped peak.
#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn read_tracker(mut env: EnvUnowned<'_>, _owner: JObject<'_>, tracker: jlong, which: jint) -> jlong {
    // SAFETY: see the module's comment.
    let tracker = unsafe { borrow(tracker) };
    guard(&mut env, Api::Allocator, || {
        let tracker = downcast::<TrackingAdaptor>(tracker)?;
        Ok(match which {
            0 => tracker.total() as jlong,
            1 => tracker.peak() as jlong,
            _ => tracker.scoped_peak(),
        })
    })
}

#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn reset_scope(mut env: EnvUnowned<'_>, _owner: JObject<'_>, tracker: jlong, value: jlong) {
    // SAFETY: see the module's comment.
    let tracker = unsafe { borrow(tracker) };
    guard(&mut env, Api::Allocator, || {
        downcast::<TrackingAdaptor>(tracker).map(|tracker| tracker.reset_scope(value))
    })
}

#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn trim(mut env: EnvUnowned<'_>, _owner: JObject<'_>, resource: jlong, keep: jlong) -> jlong {
    // SAFETY: see the module's comment.
    let resource = unsafe { borrow(resource) };
    guard(&mut env, Api::Allocator, || resource.trim(non_negative("the bytes to keep", keep)?)) as jlong
}

/// Null without a pool. The order is that of `RmmPoolSnapshot`'s constructor.
#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn snapshot<'local>(
    mut env: EnvUnowned<'local>,
    _owner: JObject<'local>,
    resource: jlong,
) -> JLongArray<'local> {
    // SAFETY: see the module's comment.
    let resource = unsafe { borrow(resource) };
    guard_with_env(&mut env, Api::Allocator, |env| {
        let Some(pool) = resource.snapshot() else { return Ok(JLongArray::default()) };
        let counters = pool.counters;
        let figures = [
            pool.maximum_bytes,
            pool.mapped_bytes,
            pool.live_bytes,
            pool.free_bytes,
            pool.largest_free_block,
            pool.chunk_bytes,
            pool.lanes,
            counters.refills,
            counters.growths,
            counters.cross_stream_waits,
            counters.drains,
            counters.remaps,
            counters.remapped_bytes,
            counters.remap_time.as_nanos() as u64,
        ];
        to_long_array(env, &figures)
    })
}

#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn close_layer(mut env: EnvUnowned<'_>, _owner: JObject<'_>, resource: jlong) {
    // SAFETY: see the module's comment.
    let resource = unsafe { borrow(resource) };
    guard(&mut env, Api::Allocator, || resource.close())
}

#[jni_mangle("ai.rapids.cudf.NativeResource")]
pub fn destroy(mut env: EnvUnowned<'_>, _: JClass<'_>, resource: jlong) {
    guard(&mut env, Api::Allocator, || {
        // SAFETY: the pointer came from `export`. Java calls this once, after its owner was collected.
        drop(unsafe { Box::from_raw(resource as *mut Resource) });
        Ok(())
    })
}
