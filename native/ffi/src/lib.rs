//! The one shared library. `c` and `java` are two shells over `rmm_runtime`, and neither imports the other.

mod c;
mod java;

use jni::objects::JString;

use crate::java::boundary::exports;

exports!(
    #[class("ai.rapids.cudf.RmmNative")]
    impl Allocator {
        /// It tells Java about the C API, and so stands above both.
        fn find_function(env: &mut Env, name: JString<'local>) -> Result<usize> {
            let (name, functions) = (java::convert::read_string(env, &name)?, c::functions());
            functions.get(&*name).copied().ok_or_else(|| {
                let names = Vec::from_iter(functions.into_keys()).join(", ");
                rmm_core::Error::InvalidArgument(format!(
                    "there is no function '{name}'; choose among {names}"
                ))
            })
        }
    }
);
