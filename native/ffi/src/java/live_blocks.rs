//! `rmmrs.cudf.LiveBlocks`

use std::sync::Arc;

use jni::objects::{JObject, JValue};
use jni::refs::Global;
use jni::{jni_sig, jni_str};
use rmm_runtime::watch::{self, Place, Watcher};

use super::attachment::{call_java, is_attached};
use super::boundary::exports;
use super::convert::from_jni;

struct LiveBlocks(Global<JObject<'static>>);

impl Watcher for LiveBlocks {
    /// A thread of cuDF's own has neither a task nor a Java stack.
    fn is_at_hand(&self) -> bool {
        is_attached()
    }

    fn on_allocation(&self, number: u64, size: u64, place: Place) {
        let arguments = [JValue::Long(number as i64), JValue::Long(size as i64), JValue::Int(place as i32)];
        // On a full heap or stack, the block is worth more than the note.
        let _ = call_java(|env| {
            env.call_method(&self.0, jni_str!("onAllocation"), jni_sig!("(JJI)V"), &arguments).map(drop)
        });
    }

    fn on_refusal(&self, explanation: &str, live_bytes: u64) {
        let _ = call_java(|env| {
            let text = env.new_string(explanation)?;
            let arguments = [JValue::Object(&text), JValue::Long(live_bytes as i64)];
            env.call_method(&self.0, jni_str!("onRefusal"), jni_sig!("(Ljava/lang/String;J)V"), &arguments)
                .map(drop)
        });
    }
}

exports!(
    #[class("rmmrs.cudf.LiveBlocks")]
    impl Cudf {
        fn watch(env: &mut Env, blocks: JObject<'local>) -> Result<()> {
            watch::set(match blocks.is_null() {
                true => None,
                false => Some(Arc::new(LiveBlocks(env.new_global_ref(blocks).map_err(from_jni)?))),
            });
            Ok(())
        }

        fn next_freed() -> Result<u64> {
            Ok(watch::next_freed().unwrap_or(0))
        }
    }
);
