//! `rmmrs.internal.LibraryLoader`

use std::ffi::CStr;

use jni::objects::JString;
use rmm_runtime::figures;

use super::boundary::exports;
use super::convert::to_string;

exports!(
    #[class("rmmrs.internal.LibraryLoader")]
    impl Allocator {
        fn version(env: &mut Env) -> Result<JString<'local>> {
            to_string(env, Some(env!("CARGO_PKG_VERSION")))
        }

        fn figure_names(env: &mut Env) -> Result<JString<'local>> {
            to_string(env, Some(Vec::from_iter(figures::names().map(CStr::to_string_lossy)).join(" ")))
        }
    }
);
