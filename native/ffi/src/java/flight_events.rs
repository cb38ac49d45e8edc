//! Tells `rmmrs.internal.FlightEvents` what only the pool knows.

use jni::objects::JValue;
use jni::{JavaVM, jni_sig, jni_str};
use rmm_core::Result;
use rmm_core::hooks::{Observer, Remap};

use super::attachment::call_java;

/// It holds no reference, which would keep the class loader.
pub struct FlightEvents;

impl Observer for FlightEvents {
    fn on_remap(&self, size: u64, remap: Remap) -> Result<()> {
        if !JavaVM::singleton().and_then(|vm| vm.is_thread_attached()).unwrap_or(false) {
            return Ok(());
        }
        let arguments = [size, remap.bytes, remap.time.as_nanos() as u64].map(|it| JValue::Long(it as i64));
        let class = jni_str!("rmmrs/internal/FlightEvents");
        call_java(|env| {
            env.call_static_method(class, jni_str!("onRemap"), jni_sig!("(JJJ)V"), &arguments).map(drop)
        })
    }
}
