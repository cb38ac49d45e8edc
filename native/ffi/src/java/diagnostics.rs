//! `ai.rapids.cudf.RmmDiagnostics`

use jni::objects::{JClass, JString};
use jni::sys::{jboolean, jint};
use jni::{EnvUnowned, jni_mangle};

use super::boundary::{Api, from_jni, guard, guard_with_env};
use crate::diagnostics;

#[jni_mangle("ai.rapids.cudf.RmmDiagnostics")]
pub fn read_level(mut env: EnvUnowned<'_>, _: JClass<'_>, of_flushing: jboolean) -> jint {
    guard(&mut env, Api::Allocator, || {
        Ok(if of_flushing { diagnostics::flush_level() } else { diagnostics::level() })
    }) as jint
}

#[jni_mangle("ai.rapids.cudf.RmmDiagnostics")]
pub fn write_level(mut env: EnvUnowned<'_>, _: JClass<'_>, of_flushing: jboolean, level: jint) {
    guard(&mut env, Api::Allocator, || {
        diagnostics::start();
        (if of_flushing { diagnostics::set_flush_level } else { diagnostics::set_level })(level as usize);
        Ok(())
    })
}

#[jni_mangle("ai.rapids.cudf.RmmDiagnostics")]
pub fn flush_log(mut env: EnvUnowned<'_>, _: JClass<'_>) {
    guard(&mut env, Api::Allocator, || {
        log::logger().flush();
        Ok(())
    })
}

#[jni_mangle("ai.rapids.cudf.RmmDiagnostics")]
pub fn warn<'local>(mut env: EnvUnowned<'local>, _: JClass<'local>, message: JString<'local>) {
    guard_with_env(&mut env, Api::Allocator, |env| {
        message.try_to_string(env).map(|message| log::warn!("{message}")).map_err(from_jni)
    })
}
