//! `ai.rapids.cudf.RmmDiagnostics`

use jni::objects::JString;
use jni::sys::jint;

use super::boundary::exports;
use super::convert::read_string;
use rmm_runtime::diagnostics;

exports!(
    #[class("ai.rapids.cudf.RmmDiagnostics")]
    impl Allocator {
        fn read_level() -> Result<jint> {
            Ok(diagnostics::level() as jint)
        }

        fn read_flush_level() -> Result<jint> {
            Ok(diagnostics::flush_level() as jint)
        }

        fn write_level(level: jint) -> Result<()> {
            diagnostics::set_level(level as usize);
            Ok(())
        }

        fn write_flush_level(level: jint) -> Result<()> {
            diagnostics::set_flush_level(level as usize);
            Ok(())
        }

        fn flush_log() -> Result<()> {
            log::logger().flush();
            Ok(())
        }

        fn warn(env: &mut Env, message: JString<'local>) -> Result<()> {
            read_string(env, &message).map(|message| log::warn!("{message}"))
        }
    }
);
