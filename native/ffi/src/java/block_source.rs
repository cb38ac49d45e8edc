//! `ai.rapids.cudf.BlockSource`
//!
//! A `&Resource` parameter is a `BlockSource.pointer`. The receiver is that object or refers to it, which keeps the
//! pointer from being freed during the call.

use jni::objects::{JObject, JString};
use jni::sys::{jint, jlong};
use jni::{EnvUnowned, jni_sig, jni_str};
use rmm_core::overflow::OverflowAdaptor;
use rmm_core::stream::StreamId;
use rmm_core::{Resource, Result, chain, hooks};
use rmm_runtime::clients::blocks;
use rmm_runtime::{gate, runtime};

use super::boundary::{Api, catching, exports};
use super::convert::{Pointer, device, from_jni, stream, to_string};

exports!(
    #[class("ai.rapids.cudf.BlockSource")]
    impl Buffer {
        fn allocate_block(source: &Resource, size: u64, handle: jlong, id: jlong) -> Result<u64> {
            // Java knows only that a wrapped stream is of some open device.
            if StreamId(id as u64).is_foreign() && runtime::get()?.has_several_open() {
                source.device().identify_foreign(handle as u64)?;
            }
            gate::allocate(source, size, stream(handle, id, true))
        }

        fn allocate_as_last_resort(source: &Resource, size: u64, handle: jlong, id: jlong) -> Result<u64> {
            hooks::as_last_resort(|| gate::allocate(source, size, stream(handle, id, true)))
        }

        fn overflowed_bytes(source: &Resource) -> Result<jlong> {
            Ok(chain::find(source).map_or(-1, |it: &OverflowAdaptor| it.bytes_beside_upstream() as jlong))
        }
    }
);

/// A failure comes after the block has gone, unlike a stack overflow on the way here, after which Java tries again. So
/// this tells the block's cleaner by clearing its stream.
#[jni::jni_mangle("ai.rapids.cudf.DeviceBlockCleaner")]
pub fn free_block<'local>(
    env: EnvUnowned<'local>,
    cleaner: JObject<'local>,
    source: &Resource,
    address: u64,
    size: u64,
    handle: jlong,
    id: jlong,
) {
    if let Err(error) = catching(|| gate::free(source, address, size, stream(handle, id, false))) {
        Api::Allocator.guard_with_env(env, |env| -> Result<()> {
            let signature = jni_sig!("Lai/rapids/cudf/StreamIdentity;");
            env.set_field(&cleaner, jni_str!("stream"), signature, (&JObject::null()).into())
                .map_err(from_jni)?;
            Err(error)
        });
    }
}

exports!(
    #[class("ai.rapids.cudf.BlockSource")]
    impl Allocator {
        fn device_of(source: &Resource) -> Result<u32> {
            Ok(runtime::ordinal_of(source.device()))
        }

        fn bind_device(choice: jint) -> Result<u32> {
            device(choice).map(runtime::ordinal_of)
        }

        fn plain_memory(device: u32) -> Result<Pointer> {
            Ok(Some(runtime::get()?.plain_memory(device)?.into()))
        }

        /// Java calls this once, after the pointer's owner was collected.
        fn destroy(pointer: Pointer) -> Result<()> {
            drop(pointer);
            Ok(())
        }

        fn bytes_of_native_clients(device: u32) -> Result<u64> {
            Ok(blocks::bytes_on(device))
        }

        fn describe_native_clients(env: &mut Env) -> Result<JString<'local>> {
            to_string(env, blocks::outstanding())
        }
    }
);
