//! Tells `rmmrs.internal.FlightEvents` what only the pool knows.

use jni::objects::JValue;
use jni::{jni_sig, jni_str};
use rmm_core::Result;
use rmm_core::hooks::{News, Observer};

use super::attachment::{call_java, is_attached};

/// It holds no reference, which would keep the class loader.
pub struct FlightEvents;

impl Observer for FlightEvents {
    fn observe(&self, news: News) -> Result<()> {
        let News::Remapped(remap) = news else { return Ok(()) };
        if !is_attached() {
            return Ok(());
        }
        let arguments =
            [remap.requested, remap.bytes, remap.time.as_nanos() as u64].map(|it| JValue::Long(it as i64));
        let class = jni_str!("rmmrs/internal/FlightEvents");
        call_java(|env| {
            env.call_static_method(class, jni_str!("onRemap"), jni_sig!("(JJJ)V"), &arguments).map(drop)
        })
    }
}
