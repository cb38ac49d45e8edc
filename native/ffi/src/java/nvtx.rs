//! `ai.rapids.cudf.NativeNvtx`

use jni::objects::{JClass, JString};
use jni::sys::{jint, jlong};
use jni::{EnvUnowned, jni_mangle};

use super::boundary::{Api, from_jni, guard, guard_with_env};
use crate::nvtx;

#[jni_mangle("ai.rapids.cudf.NativeNvtx")]
pub fn push<'local>(mut env: EnvUnowned<'local>, _: JClass<'local>, name: JString<'local>, argb: jint) {
    guard_with_env(&mut env, Api::Allocator, |env| {
        name.mutf8_chars(env).map(|name| nvtx::push(name.as_cstr(), argb as u32)).map_err(from_jni)
    })
}

#[jni_mangle("ai.rapids.cudf.NativeNvtx")]
pub fn pop(mut env: EnvUnowned<'_>, _: JClass<'_>) {
    guard(&mut env, Api::Allocator, || {
        nvtx::pop();
        Ok(())
    })
}

#[jni_mangle("ai.rapids.cudf.NativeNvtx")]
pub fn start<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    name: JString<'local>,
    argb: jint,
) -> jlong {
    guard_with_env(&mut env, Api::Allocator, |env| {
        name.mutf8_chars(env).map(|name| nvtx::start(name.as_cstr(), argb as u32) as jlong).map_err(from_jni)
    })
}

#[jni_mangle("ai.rapids.cudf.NativeNvtx")]
pub fn end(mut env: EnvUnowned<'_>, _: JClass<'_>, range: jlong) {
    guard(&mut env, Api::Allocator, || {
        nvtx::end(range as u64);
        Ok(())
    })
}
