//! Calls the Java objects behind a callback resource, and behind a tracker that captures stacks.

use jni::objects::{JObject, JString, JValue};
use jni::refs::Global;
use jni::{Env, JavaVM, jni_sig, jni_str};
use rmm_core::backend::StreamHandle;
use rmm_core::resources::Callbacks;
use rmm_core::{Result, Stream};

use super::attachment::call_java;
use super::boundary::from_jni;

pub struct JavaObject {
    vm: JavaVM,
    object: Global<JObject<'static>>,
}

impl JavaObject {
    pub fn new(env: &mut Env<'_>, object: &JObject<'_>) -> Result<Self> {
        Ok(Self {
            vm: env.get_java_vm().map_err(from_jni)?,
            object: env.new_global_ref(object).map_err(from_jni)?,
        })
    }

    /// Calls a `Supplier<String>`.
    pub fn supply_text(&self) -> Result<String> {
        call_java(&self.vm, |env| {
            let text =
                env.call_method(&self.object, jni_str!("get"), jni_sig!("()Ljava/lang/Object;"), &[])?.l()?;
            JString::cast_local(env, text)?.try_to_string(env)
        })
    }
}

fn identity(stream: Stream, handle: StreamHandle) -> [u64; 2] {
    match handle {
        StreamHandle::Legacy => [1, 1],
        StreamHandle::PerThread => [2, 2],
        StreamHandle::Explicit(handle) => [handle, stream.id.0],
    }
}

/// The object is an `RmmCallbackMemoryResource.Bridge`.
impl Callbacks for JavaObject {
    fn allocate(&self, size: u64, stream: Stream, handle: StreamHandle) -> Result<u64> {
        let [handle, id] = identity(stream, handle);
        let arguments = [size, handle, id].map(|value| JValue::Long(value as i64));
        call_java(&self.vm, |env| {
            env.call_method(&self.object, jni_str!("allocate"), jni_sig!("(JJJ)J"), &arguments)?.j()
        })
        .map(|address| address as u64)
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream, handle: StreamHandle) -> Result<()> {
        let [handle, id] = identity(stream, handle);
        let arguments = [address, size, handle, id].map(|value| JValue::Long(value as i64));
        call_java(&self.vm, |env| {
            env.call_method(&self.object, jni_str!("free"), jni_sig!("(JJJJ)V"), &arguments).map(drop)
        })
    }
}
