//! `ai.rapids.cudf.CudaMemory`

use jni::objects::JLongArray;
use jni::sys::{jint, jlong};
use rmm_core::backend::{Location, MemoryKind, PinOptions, PointerInfo};
use rmm_core::placement::Extent;
use rmm_core::{Error, Fault, Result};

use super::boundary::exports;
use super::convert::{device, non_negative, stream, to_long_array};
use rmm_runtime::runtime;

const HOST: jint = -1;

fn range(address: jlong, size: jlong) -> Result<Extent> {
    let end = (address as u64).checked_add(non_negative("the size", size)?);
    let invalid =
        || Error::device(Fault::InvalidValue, format!("{size} bytes at {address:#x} are not a range"));
    end.map(|end| Extent { start: address as u64, end }).ok_or_else(invalid)
}

/// One bit for each `CudaMemory.Flag`.
fn options(flags: u32) -> PinOptions {
    PinOptions { portable: flags & 1 != 0, mapped: flags & 2 != 0, write_combined: flags & 4 != 0 }
}

exports!(
    #[class("ai.rapids.cudf.CudaMemory")]
    impl Cuda {
        fn host_allocate(choice: jint, size: u64, flags: u32) -> Result<u64> {
            device(choice)?.backend().allocate_pinned_with(size, options(flags))
        }

        fn host_free(ordinal: jint, address: u64, size: u64) -> Result<()> {
            let kind = MemoryKind::Pinned { threads: 1 };
            runtime::get()?.device(ordinal.into())?.backend().free(kind, address, size)
        }

        fn pin_range(choice: jint, address: jlong, size: jlong, flags: u32) -> Result<()> {
            device(choice)?.backend().pin(range(address, size)?, options(flags))
        }

        fn unpin_range(ordinal: jint, address: u64) -> Result<()> {
            runtime::get()?.device(ordinal.into())?.backend().unpin(address)
        }

        /// In the order of `CudaPointerInfo`'s constructor.
        fn query(env: &mut Env, choice: jint, address: u64) -> Result<JLongArray<'local>> {
            let info = device(choice)?.backend().describe(address)?;
            let prefetched_to: i64 = match info.prefetched_to {
                Some(Location::Device(ordinal)) => ordinal.into(),
                Some(Location::Host) => HOST.into(),
                _ => -2,
            };
            let PointerInfo { kind, extent, device, device_address, .. } = info;
            let figures = [kind as u64, extent.start, extent.len(), device.into(), device_address];
            to_long_array(env, &[&figures[..], &[prefetched_to as u64]].concat())
        }

        fn prefetch_range(
            choice: jint,
            address: jlong,
            size: jlong,
            to: jint,
            handle: jlong,
            id: jlong,
        ) -> Result<()> {
            let location = match to {
                HOST => Location::Host,
                _ => runtime::get()?.is_open(to.into()).map(|_| Location::Device(to as u32))?,
            };
            let stream = stream(handle, id, true);
            runtime::device_of(stream, device(choice)?)?.prefetch(range(address, size)?, location, stream)
        }
    }
);
