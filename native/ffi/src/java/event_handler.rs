//! Calls a Java `RmmEventHandler`.

use jni::objects::{JMethodID, JObject, JValue};
use jni::refs::Global;
use jni::signature::{Primitive, ReturnType};
use jni::sys::jvalue;
use jni::{Env, jni_sig, jni_str};
use rmm_core::Result;
use rmm_core::adaptors::EventHandler;
use rmm_core::hooks::FailureHandler;

use super::attachment::{call_java, is_too_late_to_attach};
use super::convert::from_jni;

pub struct JavaHandler {
    handler: Global<JObject<'static>>,
    on_failure: JMethodID,
    on_rise: JMethodID,
    on_fall: JMethodID,
    on_allocated: JMethodID,
    on_deallocated: JMethodID,
}

impl JavaHandler {
    pub fn new(env: &mut Env<'_>, handler: &JObject<'_>) -> Result<Self> {
        let mut build = || {
            let class = env.get_object_class(handler)?;
            Ok(Self {
                on_failure: env.get_method_id(&class, jni_str!("onAllocFailure"), jni_sig!("(JI)Z"))?,
                on_rise: env.get_method_id(&class, jni_str!("onAllocThreshold"), jni_sig!("(J)V"))?,
                on_fall: env.get_method_id(&class, jni_str!("onDeallocThreshold"), jni_sig!("(J)V"))?,
                on_allocated: env.get_method_id(&class, jni_str!("onAllocated"), jni_sig!("(J)V"))?,
                on_deallocated: env.get_method_id(&class, jni_str!("onDeallocated"), jni_sig!("(J)V"))?,
                handler: env.new_global_ref(handler)?,
            })
        };
        build().map_err(from_jni)
    }

    /// A handler that can no longer be reached is as good as none.
    fn call<T: Default>(&self, call: impl FnOnce(&mut Env<'_>) -> jni::errors::Result<T>) -> Result<T> {
        if is_too_late_to_attach() { Ok(T::default()) } else { call_java(call) }
    }

    fn notify(&self, method: JMethodID, bytes: u64) -> Result<()> {
        let (returns, arguments) = (ReturnType::Primitive(Primitive::Void), [long(bytes)]);
        self.call(|env| {
            // SAFETY: the method was looked up on the handler's class with the signature (J)V.
            unsafe { env.call_method_unchecked(&self.handler, method, returns, &arguments) }.map(drop)
        })
    }
}

fn long(value: u64) -> jvalue {
    JValue::Long(value as i64).as_jni()
}

impl FailureHandler for JavaHandler {
    fn on_failure(&self, size: u64, retries: u32) -> Result<bool> {
        let arguments = [long(size), JValue::Int(retries.try_into().unwrap_or(i32::MAX)).as_jni()];
        let returns = ReturnType::Primitive(Primitive::Boolean);
        self.call(|env| {
            // SAFETY: the method was looked up on the handler's class with the signature (JI)Z.
            unsafe { env.call_method_unchecked(&self.handler, self.on_failure, returns, &arguments) }?.z()
        })
    }
}

impl EventHandler for JavaHandler {
    fn on_rise(&self, total: u64) -> Result<()> {
        self.notify(self.on_rise, total)
    }

    fn on_fall(&self, total: u64) -> Result<()> {
        self.notify(self.on_fall, total)
    }

    fn on_allocated(&self, size: u64) -> Result<()> {
        self.notify(self.on_allocated, size)
    }

    fn on_deallocated(&self, size: u64) -> Result<()> {
        self.notify(self.on_deallocated, size)
    }
}
