//! `ai.rapids.cudf.RmmNative`

use jni::objects::{JClass, JLongArray, JObject, JString};
use jni::sys::{jboolean, jlong};
use jni::{EnvUnowned, jni_mangle};
use rmm_core::{Error, Result};

use super::boundary::{Api, from_jni, guard, guard_with_env};
use super::native_resource::downcast;
use super::{borrow, read_longs};
use crate::clients::chains::{self, Chain};
use crate::{c, clients, runtime};

#[jni_mangle("ai.rapids.cudf.RmmNative")]
pub fn find_function<'local>(mut env: EnvUnowned<'local>, _: JClass<'local>, name: JString<'local>) -> jlong {
    guard_with_env(&mut env, Api::Allocator, |env| {
        let (name, functions) = (name.try_to_string(env).map_err(from_jni)?, c::functions());
        functions.iter().find(|(known, _)| *known == name).map(|&(_, address)| address as jlong).ok_or_else(
            || {
                let names: Vec<_> = functions.iter().map(|&(known, _)| known).collect();
                Error::InvalidArgument(format!(
                    "there is no function '{name}'; choose among {}",
                    names.join(", ")
                ))
            },
        )
    })
}

/// Each device has three pointers: its resource, that without handlers, and its tracker.
#[jni_mangle("ai.rapids.cudf.RmmNative")]
pub fn publish_chains<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    _owners: JObject<'local>,
    pointers: JLongArray<'local>,
) {
    guard_with_env(&mut env, Api::Allocator, |env| {
        let chain = |layers: &[jlong]| {
            // SAFETY: `_owners` reaches the `NativeResource` of every pointer.
            let [entry, inner, tracker] = [0, 1, 2].map(|index| unsafe { borrow(layers[index]) });
            let ordinal = runtime::get()?.ordinal_of(entry.device());
            Ok(Chain {
                ordinal,
                entry: entry.clone(),
                without_handlers: inner.clone(),
                tracker: downcast(tracker)?,
            })
        };
        read_longs(env, &pointers)?
            .chunks_exact(3)
            .map(chain)
            .collect::<Result<_>>()
            .map(chains::publish_from_java)
    })
}

#[jni_mangle("ai.rapids.cudf.RmmNative")]
pub fn set_closing(mut env: EnvUnowned<'_>, _: JClass<'_>, closing: jboolean) {
    guard(&mut env, Api::Allocator, || {
        chains::set_closing(closing);
        Ok(())
    })
}

/// Null if nothing is outstanding.
#[jni_mangle("ai.rapids.cudf.RmmNative")]
pub fn describe_outstanding<'local>(mut env: EnvUnowned<'local>, _: JClass<'local>) -> JString<'local> {
    guard_with_env(&mut env, Api::Allocator, |env| {
        clients::outstanding()
            .map_or_else(|| Ok(JString::default()), |text| env.new_string(text).map_err(from_jni))
    })
}
