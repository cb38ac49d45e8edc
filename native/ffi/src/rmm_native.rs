//! The natives that tell Java about the C API, and so stand above both.

use jni::objects::JString;
use jni::sys::jlong;
use rmm_core::Error;

use crate::c;
use crate::java::boundary::exports;
use crate::java::convert::{read_string, to_string};

exports!(
    #[class("ai.rapids.cudf.RmmNative")]
    impl Allocator {
        fn find_function(env: &mut Env, name: JString<'local>) -> Result<jlong> {
            let (name, functions) = (read_string(env, &name)?, c::functions());
            functions.get(&*name).map(|&address| address as jlong).ok_or_else(|| {
                let names = Vec::from_iter(functions.into_keys()).join(", ");
                Error::InvalidArgument(format!("there is no function '{name}'; choose among {names}"))
            })
        }

        fn describe_outstanding(env: &mut Env) -> Result<JString<'local>> {
            to_string(env, c::blocks::outstanding())
        }
    }
);

exports!(
    #[class("ai.rapids.cudf.Rmm")]
    impl Allocator {
        fn native_client_bytes(device: u32) -> Result<u64> {
            Ok(c::blocks::bytes_on(device))
        }
    }
);
