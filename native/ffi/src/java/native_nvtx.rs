//! `ai.rapids.cudf.NativeNvtx`

use jni::objects::JString;
use jni::sys::jlong;

use super::boundary::exports;
use super::convert::from_jni;
use rmm_runtime::nvtx;

exports!(
    #[class("ai.rapids.cudf.NativeNvtx")]
    impl Allocator {
        fn push(env: &mut Env, name: JString<'local>, argb: u32) -> Result<()> {
            name.mutf8_chars(env).map(|name| nvtx::push(name.as_cstr(), argb)).map_err(from_jni)
        }

        fn pop() -> Result<()> {
            nvtx::pop();
            Ok(())
        }

        fn start(env: &mut Env, name: JString<'local>, argb: u32) -> Result<jlong> {
            name.mutf8_chars(env).map(|name| nvtx::start(name.as_cstr(), argb) as jlong).map_err(from_jni)
        }

        fn end(range: u64) -> Result<()> {
            nvtx::end(range);
            Ok(())
        }
    }
);
