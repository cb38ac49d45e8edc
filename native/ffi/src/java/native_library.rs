//! `ai.rapids.cudf.NativeLibrary`

use jni::objects::{JClass, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{EnvUnowned, jni_mangle};

use super::boundary::{Api, from_jni, guard, guard_with_env};
use crate::clients;
use crate::runtime::{self, BackendChoice, Settings};

#[jni_mangle("ai.rapids.cudf.NativeLibrary")]
pub fn version<'local>(mut env: EnvUnowned<'local>, _: JClass<'local>) -> JString<'local> {
    guard_with_env(&mut env, Api::Allocator, |env| {
        env.new_string(env!("CARGO_PKG_VERSION")).map_err(from_jni)
    })
}

/// Returns the name of the backend that runs.
#[jni_mangle("ai.rapids.cudf.NativeLibrary")]
pub fn start_backend<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    choice: jint,
    host_capacity: jlong,
    host_devices: jint,
    per_thread_default_stream: jboolean,
) -> JString<'local> {
    guard_with_env(&mut env, Api::Cuda, |env| {
        let runtime = runtime::start(&Settings {
            backend: [BackendChoice::Cuda, BackendChoice::Host, BackendChoice::Auto][choice as usize],
            host_capacity: host_capacity as u64,
            host_devices: host_devices as u32,
            host_hint: "To run without one, choose the host backend with -Dai.rapids.cudf.backend=host",
        })?;
        clients::set_per_thread_default(per_thread_default_stream);
        clients::chains::publish_from_java(Vec::new());
        env.new_string(runtime.platform.name()).map_err(from_jni)
    })
}

#[jni_mangle("ai.rapids.cudf.NativeLibrary")]
pub fn provoke_panic(mut env: EnvUnowned<'_>, _: JClass<'_>) {
    guard(&mut env, Api::Allocator, || panic!("a panic provoked on purpose"))
}

#[jni_mangle("ai.rapids.cudf.NativeLibrary")]
pub fn note_exit(_: EnvUnowned<'_>, _: JClass<'_>) {
    super::attachment::note_exit();
}
