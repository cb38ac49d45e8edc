//! `ai.rapids.cudf.RmmNative`

use jni::objects::JString;

use super::boundary::exports;
use super::convert::from_jni;

exports!(
    #[class("ai.rapids.cudf.RmmNative")]
    impl Allocator {
        /// 0 if there is none. Each class loader has its own copy of this library, so it is found by an address in it.
        fn find_function(env: &mut Env, name: JString<'local>) -> Result<usize> {
            let name = name.mutf8_chars(env).map_err(from_jni)?;
            // SAFETY: all zeros are a valid `Dl_info`, which `dladdr` fills with the C string that this copy was loaded
            // by. RTLD_NOLOAD runs no initializer, and the library is never unloaded.
            unsafe {
                let mut own = std::mem::zeroed();
                libc::dladdr(from_jni as *const _, &mut own);
                let library = libc::dlopen(own.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
                Ok(if library.is_null() { 0 } else { libc::dlsym(library, name.as_cstr().as_ptr()) as usize })
            }
        }
    }
);
