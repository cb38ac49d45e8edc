//! `ai.rapids.cudf.NativeToolbox`: the resources and adaptors beyond those of cuDF's Java API.
//!
//! Each pointer comes right after its `NativeResource`, which being an argument keeps it alive.

use std::sync::Arc;

use jni::objects::{JClass, JLongArray, JObject, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{EnvUnowned, jni_mangle};
use rmm_core::Result;
use rmm_core::adaptors::{
    AllocationLog, DescribeCaller, EventAdaptor, LimitingAdaptor, ListingAdaptor, LogTarget, LoggingAdaptor,
    PrefetchAdaptor, StatisticsAdaptor, TrackingAdaptor,
};
use rmm_core::backend::MemoryKind;
use rmm_core::resource::can_free_memory_of;
use rmm_core::resources::{
    BinningResource, CallbackResource, DirectResource, DriverPoolResource, FixedSizeResource,
    HeadroomResource,
};

use super::boundary::{Api, from_jni, guard, guard_with_env};
use super::callbacks::JavaObject;
use super::event_handler::JavaHandler;
use super::native_resource::{downcast, export};
use super::{Resource, borrow, non_negative, to_long_array};
use crate::runtime::current_device;

/// Defines an export whose first two arguments are a `NativeResource` and its pointer.
macro_rules! resource_export {
    (fn $name:ident($env:tt, $resource:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block) => {
        #[jni_mangle("ai.rapids.cudf.NativeToolbox")]
        pub fn $name<'local>(
            mut env: EnvUnowned<'local>,
            _: JClass<'local>,
            _owner: JObject<'local>,
            pointer: jlong,
            $($argument: $type),*
        ) -> $result {
            // SAFETY: `_owner` is the pointer's `NativeResource`.
            let $resource = unsafe { borrow(pointer) };
            guard_with_env(&mut env, Api::Allocator, |$env| $body)
        }
    };
}

#[jni_mangle("ai.rapids.cudf.NativeToolbox")]
pub fn new_system(mut env: EnvUnowned<'_>, _: JClass<'_>) -> jlong {
    guard(&mut env, Api::Allocator, || {
        let device = current_device()?;
        device.backend().require_system_memory()?;
        Ok(export(DirectResource::new(device.clone(), MemoryKind::System)))
    })
}

#[jni_mangle("ai.rapids.cudf.NativeToolbox")]
pub fn new_headroom(mut env: EnvUnowned<'_>, _: JClass<'_>, headroom: jlong) -> jlong {
    guard(&mut env, Api::Allocator, || {
        HeadroomResource::new(current_device()?.clone(), non_negative("the headroom", headroom)?).map(export)
    })
}

#[jni_mangle("ai.rapids.cudf.NativeToolbox")]
pub fn new_callback<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    bridge: JObject<'local>,
) -> jlong {
    guard_with_env(&mut env, Api::Allocator, |env| {
        Ok(export(CallbackResource::new(current_device()?.clone(), JavaObject::new(env, &bridge)?)))
    })
}

resource_export! {
    fn new_fixed_size(_, upstream, block_size: jlong, blocks: jlong) -> jlong {
        let (block_size, blocks) = (non_negative("the block size", block_size)?, non_negative("the block count", blocks)?);
        FixedSizeResource::new(upstream.clone(), block_size, blocks, blocks).map(export)
    }
}

resource_export! {
    fn new_binning(_, upstream) -> jlong {
        Ok(export(BinningResource::new(upstream.clone())))
    }
}

resource_export! {
    fn add_bin(_, binning, size: jlong, _bin_owner: JObject<'local>, bin: jlong) -> () {
        // SAFETY: a pointer other than 0 comes with its owner.
        let bin = (bin != 0).then(|| unsafe { borrow(bin) }.clone());
        downcast::<BinningResource>(binning)?.add_bin(non_negative("the bin size", size)?, bin)
    }
}

resource_export! {
    fn new_prefetch(_, upstream) -> jlong {
        Ok(export(PrefetchAdaptor::new(upstream.clone())))
    }
}

resource_export! {
    fn new_failure_callback(env, upstream, handler: JObject<'local>) -> jlong {
        Ok(export(EventAdaptor::for_failures(upstream.clone(), Arc::new(JavaHandler::new(env, &handler)?))))
    }
}

resource_export! {
    fn new_statistics(_, upstream) -> jlong {
        Ok(export(StatisticsAdaptor::new(upstream.clone())))
    }
}

resource_export! {
    fn push_statistics(_, adaptor) -> () {
        downcast::<StatisticsAdaptor>(adaptor).map(|adaptor| adaptor.push())
    }
}

// A negative depth ends the innermost scope and reads that.
resource_export! {
    fn read_statistics(env, adaptor, depth: jint) -> JLongArray<'local> {
        let adaptor = downcast::<StatisticsAdaptor>(adaptor)?;
        let read = usize::try_from(depth).map_or_else(|_| adaptor.pop().unwrap_or_default(), |depth| adaptor.read(depth));
        let figures = [read.bytes, read.blocks].map(|tally| [tally.current, tally.peak, tally.total].map(|value| value as u64));
        to_long_array(env, figures.as_flattened())
    }
}

resource_export! {
    fn new_listing(env, upstream, describe_caller: JObject<'local>) -> jlong {
        let supplier = (!describe_caller.is_null()).then(|| JavaObject::new(env, &describe_caller)).transpose()?;
        let describe = supplier.map(|supplier| Box::new(move || supplier.supply_text()) as DescribeCaller);
        Ok(export(ListingAdaptor::new(upstream.clone(), describe)))
    }
}

// Each block is "address size caller", ended by a form feed.
resource_export! {
    fn read_listing(env, listing) -> JString<'local> {
        let live = downcast::<ListingAdaptor>(listing)?.live();
        let rows = live.into_iter().map(|(address, (size, caller))| format!("{address} {size} {caller}\x0c"));
        env.new_string(rows.collect::<String>()).map_err(from_jni)
    }
}

resource_export! {
    fn limited_bytes(_, limiter) -> jlong {
        Ok(downcast::<LimitingAdaptor>(limiter)?.counted_bytes() as jlong)
    }
}

/// A tracker has a log too, which is off until it is started.
fn with_log<T>(resource: &Resource, action: impl FnOnce(&AllocationLog) -> T) -> Result<T> {
    match downcast::<LoggingAdaptor>(resource) {
        Ok(adaptor) => Ok(action(&adaptor.log)),
        Err(_) => Ok(action(&downcast::<TrackingAdaptor>(resource)?.log)),
    }
}

// A null path stops the log.
resource_export! {
    fn switch_log(env, resource, path: JString<'local>) -> () {
        if path.is_null() {
            return with_log(resource, AllocationLog::stop);
        }
        let target = LogTarget::File(path.try_to_string(env).map_err(from_jni)?.into());
        with_log(resource, |log| log.start(target, true))?
    }
}

resource_export! {
    fn flush_log(_, resource) -> () {
        with_log(resource, AllocationLog::flush)
    }
}

resource_export! {
    fn export_pool(_, resource) -> jint {
        downcast::<DriverPoolResource>(resource)?.export()
    }
}

resource_export! {
    fn export_block(env, resource, address: jlong) -> JLongArray<'local> {
        let data = resource.device().backend().export_pool_block(address as u64)?;
        to_long_array(env, &data.as_chunks().0.iter().map(|&word| u64::from_be_bytes(word)).collect::<Vec<_>>())
    }
}

resource_export! {
    fn is_stream_ordered(_, resource) -> jboolean {
        Ok(resource.is_stream_ordered())
    }
}

resource_export! {
    fn can_free(_, resource, _other_owner: JObject<'local>, other: jlong) -> jboolean {
        // SAFETY: the pointer comes with its owner.
        Ok(can_free_memory_of(resource, unsafe { borrow(other) }))
    }
}
