//! `ai.rapids.cudf.CudaMemory`

use jni::objects::{JClass, JLongArray};
use jni::sys::{jint, jlong};
use jni::{EnvUnowned, jni_mangle};
use rmm_core::backend::MemoryKind;
use rmm_core::placement::Extent;
use rmm_core::pointers::{Location, PinOptions};
use rmm_core::{Error, Fault, Result};

use super::boundary::{Api, guard, guard_with_env};
use super::{non_negative, stream, to_long_array};
use crate::runtime::{self, current_device};

const HOST: jint = -1;

/// The bits are the ordinals of `CudaMemory.Flag`.
fn options(flags: jint) -> PinOptions {
    PinOptions { portable: flags & 1 != 0, mapped: flags & 2 != 0, write_combined: flags & 4 != 0 }
}

fn range(address: jlong, size: jlong) -> Result<Extent> {
    let end = (address as u64).checked_add(non_negative("the size", size)?);
    let invalid =
        || Error::device(Fault::InvalidValue, format!("{size} bytes at {address:#x} are not a range"));
    end.map(|end| Extent { start: address as u64, end }).ok_or_else(invalid)
}

#[jni_mangle("ai.rapids.cudf.CudaMemory")]
pub fn host_allocate(mut env: EnvUnowned<'_>, _: JClass<'_>, size: jlong, flags: jint) -> jlong {
    guard(&mut env, Api::Cuda, || {
        current_device()?.backend().allocate_pinned_with(size as u64, options(flags))
    }) as jlong
}

#[jni_mangle("ai.rapids.cudf.CudaMemory")]
pub fn host_free(mut env: EnvUnowned<'_>, _: JClass<'_>, device: jint, address: jlong, size: jlong) {
    let kind = MemoryKind::Pinned { threads: 1 };
    guard(&mut env, Api::Cuda, || {
        runtime::get()?.device(device.into())?.backend().free(kind, address as u64, size as u64)
    })
}

#[jni_mangle("ai.rapids.cudf.CudaMemory")]
pub fn pin_range(mut env: EnvUnowned<'_>, _: JClass<'_>, address: jlong, size: jlong, flags: jint) {
    guard(&mut env, Api::Cuda, || current_device()?.backend().pin(range(address, size)?, options(flags)))
}

#[jni_mangle("ai.rapids.cudf.CudaMemory")]
pub fn unpin_range(mut env: EnvUnowned<'_>, _: JClass<'_>, device: jint, address: jlong) {
    guard(&mut env, Api::Cuda, || runtime::get()?.device(device.into())?.backend().unpin(address as u64))
}

/// In the order of `CudaPointerInfo`'s constructor.
#[jni_mangle("ai.rapids.cudf.CudaMemory")]
pub fn query<'local>(mut env: EnvUnowned<'local>, _: JClass<'local>, address: jlong) -> JLongArray<'local> {
    guard_with_env(&mut env, Api::Cuda, |env| {
        let info = current_device()?.backend().describe(address as u64)?;
        let prefetched_to: i64 = match info.prefetched_to {
            Some(Location::Device(ordinal)) => ordinal.into(),
            Some(Location::Host) => HOST.into(),
            _ => -2,
        };
        let (extent, device) = (info.extent, info.device.into());
        to_long_array(
            env,
            &[
                info.kind as u64,
                extent.start,
                extent.len(),
                device,
                info.device_address,
                prefetched_to as u64,
            ],
        )
    })
}

#[jni_mangle("ai.rapids.cudf.CudaMemory")]
pub fn prefetch_range(
    mut env: EnvUnowned<'_>,
    _: JClass<'_>,
    address: jlong,
    size: jlong,
    to: jint,
    handle: jlong,
    id: jlong,
) {
    guard(&mut env, Api::Cuda, || {
        let location = match to {
            HOST => Location::Host,
            _ => runtime::get()?.device(to.into()).map(|_| Location::Device(to as u32))?,
        };
        let stream = stream(handle, id, true);
        runtime::device_of(stream)?.prefetch(range(address, size)?, location, stream)
    })
}
