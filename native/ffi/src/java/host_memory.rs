//! `ai.rapids.cudf.HostMemory`: the parts of pageable memory that Java cannot do itself.

use std::fs::OpenOptions;

use jni::objects::{JByteBuffer, JString};
use jni::sys::{jboolean, jint, jlong};
use memmap2::{MmapOptions, MmapRaw};
use rmm_core::Error;

use super::boundary::exports;
use super::convert::{from_jni, read_string};

/// Java holds it as a number, and passes it to `unmap` once, when its buffer is closed or collected.
type Mapping = Option<Box<MmapRaw>>;

exports!(
    #[class("ai.rapids.cudf.HostMemory")]
    impl Allocator {
        fn wrap(env: &mut Env, address: jlong, length: jint) -> Result<JByteBuffer<'local>> {
            // SAFETY: Java checked that the range lies in an open buffer, and documents how long it lives.
            unsafe { env.new_direct_byte_buffer(address as *mut u8, length as usize) }.map_err(from_jni)
        }

        fn map(
            env: &mut Env,
            path: JString<'local>,
            writable: jboolean,
            offset: u64,
            length: usize,
        ) -> Result<Mapping> {
            let (path, mut range) = (read_string(env, &path)?, MmapOptions::new());
            range.offset(offset).len(length);
            let file = OpenOptions::new().read(true).write(writable).open(&path);
            let mapped =
                file.and_then(|it| if writable { range.map_raw(&it) } else { range.map_raw_read_only(&it) });
            Ok(Some(Box::new(mapped.map_err(|error| Error::io(format!("cannot map {path}"), error))?)))
        }

        fn address_of(mapping: &MmapRaw) -> Result<usize> {
            Ok(mapping.as_ptr() as usize)
        }

        fn unmap(mapping: Mapping) -> Result<()> {
            drop(mapping);
            Ok(())
        }
    }
);
