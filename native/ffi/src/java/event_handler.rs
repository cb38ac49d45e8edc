//! Calls a Java `RmmEventHandler`.

use jni::objects::{JMethodID, JObject, JValue};
use jni::refs::Global;
use jni::signature::{Primitive, ReturnType};
use jni::sys::jvalue;
use jni::{Env, jni_sig, jni_str};
use rmm_core::Result;
use rmm_core::adaptors::{Event, EventHandler};
use rmm_core::hooks::FailureHandler;

use super::attachment::{call_java, is_too_late_to_attach};

pub struct JavaHandler {
    handler: Global<JObject<'static>>,
    on_failure: JMethodID,
    /// In the order of [`Event`].
    on_event: [JMethodID; 4],
}

impl JavaHandler {
    pub fn new(env: &mut Env<'_>, handler: &JObject<'_>) -> jni::errors::Result<Self> {
        let class = env.get_object_class(handler)?;
        let mut find = |name| env.get_method_id(&class, name, jni_sig!("(J)V"));
        let (rise, fall) = (find(jni_str!("onAllocThreshold"))?, find(jni_str!("onDeallocThreshold"))?);
        let on_event = [rise, fall, find(jni_str!("onAllocated"))?, find(jni_str!("onDeallocated"))?];
        let on_failure = env.get_method_id(&class, jni_str!("onAllocFailure"), jni_sig!("(JI)Z"))?;
        Ok(Self { handler: env.new_global_ref(handler)?, on_failure, on_event })
    }

    /// A handler that can no longer be reached is as good as none.
    fn call<T: Default>(&self, call: impl FnOnce(&mut Env<'_>) -> jni::errors::Result<T>) -> Result<T> {
        if is_too_late_to_attach() { Ok(T::default()) } else { call_java(call) }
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
    fn notify(&self, event: Event, bytes: u64) -> Result<()> {
        let (returns, arguments) = (ReturnType::Primitive(Primitive::Void), [long(bytes)]);
        let method = self.on_event[event as usize];
        self.call(|env| {
            // SAFETY: the method was looked up on the handler's class with the signature (J)V.
            unsafe { env.call_method_unchecked(&self.handler, method, returns, &arguments) }.map(drop)
        })
    }
}
