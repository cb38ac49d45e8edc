//! `ai.rapids.cudf.Rmm`
//!
//! A `&Resource` parameter is a `BlockSource.pointer`. Java always passes its owner right before it, which keeps
//! it from being freed during the call.

use jni::objects::{JObject, JObjectArray};
use jni::sys::{jboolean, jint, jlong};
use jni::{EnvUnowned, jni_sig, jni_str};
use rmm_core::adaptors::TrackingAdaptor;
use rmm_core::pool::LAST_REMAP;
use rmm_core::stream::StreamId;
use rmm_core::{Error, Resource, Result, Stream, chain};

use super::boundary::{Api, catching, exports};
use super::convert::{Pointer, device, from_jni, non_negative, optional_resource, ordinal, resource, stream};
use crate::process::{installed, other_contexts, pinned_pools, runtime};

exports!(
    #[class("ai.rapids.cudf.Rmm")]
    impl Buffer {
        fn native_allocate(
            _owner: JObject<'local>,
            source: &Resource,
            size: u64,
            handle: jlong,
            id: jlong,
        ) -> Result<u64> {
            if StreamId(id as u64).is_foreign() {
                require_stream_of(source, handle as u64)?;
            }
            let address = source.allocate(size, stream(handle, id, true))?;
            // Asked afterwards, since the allocation itself may be the first to notice another context.
            if other_contexts::are_known() {
                return hand_over(source, address, size, stream(handle, id, true));
            }
            Ok(address)
        }
    }
);

/// Java knows only that a wrapped stream is of some open device.
#[inline(never)]
fn require_stream_of(source: &Resource, handle: u64) -> Result<()> {
    match runtime::get()?.has_several_open() {
        true => source.device().identify_foreign(handle).map(drop),
        false => Ok(()),
    }
}

#[cold]
fn hand_over(source: &Resource, address: u64, size: u64, stream: Stream) -> Result<u64> {
    let undo = |address, stream| installed::free(source, address, size, stream);
    other_contexts::hand_over(&**source, address, stream, undo)
}

/// A failure comes after the block has gone, unlike a stack overflow on the way here, after which Java tries again. So
/// this tells the block's cleaner, which also keeps the resource alive, by clearing its stream.
#[jni::jni_mangle("ai.rapids.cudf.Rmm")]
pub fn native_free<'local>(
    env: EnvUnowned<'local>,
    _class: JObject<'local>,
    cleaner: JObject<'local>,
    source: &Resource,
    address: u64,
    size: u64,
    handle: jlong,
    id: jlong,
) {
    if let Err(error) = catching(|| installed::free(source, address, size, stream(handle, id, false))) {
        Api::Allocator.guard_with_env(env, |env| -> Result<()> {
            let signature = jni_sig!("Lai/rapids/cudf/StreamIdentity;");
            env.set_field(&cleaner, jni_str!("stream"), signature, (&JObject::null()).into())
                .map_err(from_jni)?;
            Err(error)
        });
    }
}

exports!(
    #[class("ai.rapids.cudf.Rmm")]
    impl Allocator {
        fn native_device(_owner: JObject<'local>, source: &Resource) -> Result<u32> {
            Ok(runtime::ordinal_of(source.device()))
        }

        fn native_remap_nanos(address: u64) -> Result<u64> {
            let remap = LAST_REMAP.get().filter(|remap| remap.address == address);
            Ok(remap.map_or(0, |remap| remap.time.as_nanos() as u64))
        }

        fn native_take_remapped_bytes() -> Result<u64> {
            Ok(LAST_REMAP.take().map_or(0, |remap| remap.bytes))
        }

        fn native_initialize(env: &mut Env, owners: JObjectArray<'local>) -> Result<()> {
            let mut chains = Vec::new();
            for index in 0..owners.len(env).map_err(from_jni)? {
                let owner = owners.get_element(env, index).map_err(from_jni)?;
                chains.push(resource(env, &owner)?);
                env.delete_local_ref(owner);
            }
            installed::change(|installed| installed.initialize(chains))
        }

        fn native_set_shutting_down(under_way: jboolean) -> Result<()> {
            installed::change(|installed| installed.set_shutting_down(under_way));
            Ok(())
        }

        fn native_shutdown() -> Result<()> {
            installed::change(|installed| installed.initialize(Vec::new()))
        }

        fn native_set_current_resource(env: &mut Env, choice: jint, owner: JObject<'local>) -> Result<()> {
            let (here, chain) = (ordinal(choice)?, optional_resource(env, &owner)?);
            installed::change(|installed| installed.set_current(here, chain))
        }

        fn native_set_resource(env: &mut Env, device: u32, owner: JObject<'local>) -> Result<()> {
            let chain = optional_resource(env, &owner)?;
            installed::change(|installed| installed.set(device, chain))
        }

        fn native_is_installed(_owner: JObject<'local>, chain: &Resource) -> Result<jboolean> {
            Ok(installed::is_installed(chain))
        }

        fn native_set_event_handler(_owner: JObject<'local>, adaptor: &Resource) -> Result<()> {
            installed::change(|installed| installed.set_handler(adaptor.clone()))
        }

        fn native_clear_event_handler(device: u32) -> Result<()> {
            installed::change(|installed| installed.clear_handler(device))
        }

        fn native_total_bytes(_owner: JObject<'local>, chain: &Resource) -> Result<u64> {
            Ok(tracker(chain)?.total())
        }

        fn native_maximum_bytes(_owner: JObject<'local>, chain: &Resource) -> Result<u64> {
            Ok(tracker(chain)?.peak())
        }

        fn native_scoped_maximum(_owner: JObject<'local>, chain: &Resource) -> Result<jlong> {
            Ok(tracker(chain)?.scoped_peak())
        }

        fn native_reset_scoped_maximum(
            _owner: JObject<'local>,
            chain: &Resource,
            value: jlong,
        ) -> Result<()> {
            tracker(chain)?.reset_scope(value);
            Ok(())
        }

        fn native_bind_device(choice: jint) -> Result<u32> {
            device(choice).map(runtime::ordinal_of)
        }

        fn native_adopt_device(choice: jint) -> Result<()> {
            runtime::get()?.adopt(Some(device(choice)?))
        }

        fn native_release_device() -> Result<()> {
            runtime::get()?.adopt(None)
        }

        fn native_plain_memory(device: u32) -> Result<Pointer> {
            Ok(Some(runtime::get()?.plain_memory(device)?.into()))
        }

        /// Java calls this once, after the pointer's owner was collected.
        fn native_destroy(pointer: Pointer) -> Result<()> {
            drop(pointer);
            Ok(())
        }

        fn native_pinned_create(choice: jint, initial: jlong, maximum: jlong, threads: u32) -> Result<u64> {
            let initial = non_negative("the pinned pool's size", initial)?;
            let maximum = non_negative("the pinned pool's maximum size", maximum)?;
            pinned_pools::create(device(choice)?, initial, maximum, threads)
        }

        fn native_pinned_release(pool: u64) -> Result<()> {
            pinned_pools::release(pool)
        }

        fn native_pinned_allocate(pool: u64, size: jlong) -> Result<jlong> {
            let address = pinned_pools::allocate(pool, non_negative("the size", size)?)?;
            Ok(address.map_or(-1, |address| address as jlong))
        }

        fn native_pinned_free(pool: u64, address: u64, size: jlong) -> Result<()> {
            pinned_pools::free(pool, address, non_negative("the size", size)?)
        }

        fn native_fallback_prefer(pool: u64) -> Result<u64> {
            pinned_pools::prefer(pool)
        }

        fn native_fallback_configure(choice: jint, size: jlong) -> Result<jboolean> {
            pinned_pools::configure_default(non_negative("the pinned pool's size", size)?, || device(choice))
        }

        fn native_fallback_allocate(choice: jint, size: jlong) -> Result<u64> {
            pinned_pools::allocate_with_fallback(non_negative("the size", size)?, || device(choice))
        }

        fn native_fallback_free(address: u64, size: jlong) -> Result<()> {
            pinned_pools::free_with_fallback(address, non_negative("the size", size)?)
        }
    }
);

fn tracker(chain: &Resource) -> Result<&TrackingAdaptor> {
    chain::find(chain).ok_or_else(|| Error::InvalidArgument("the resource has no tracker".into()))
}
