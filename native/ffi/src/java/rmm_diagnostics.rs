//! `ai.rapids.cudf.RmmDiagnostics`

use jni::objects::JString;

use super::boundary::exports;
use super::convert::read_string;
use rmm_runtime::diagnostics;

exports!(
    #[class("ai.rapids.cudf.RmmDiagnostics")]
    impl Allocator {
        fn write_levels(level: u32, flush_level: u32) -> Result<()> {
            diagnostics::set_levels(level as usize, flush_level as usize);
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
