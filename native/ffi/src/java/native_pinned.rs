//! `ai.rapids.cudf.NativePinned`

use jni::objects::JString;
use jni::sys::{jboolean, jint, jlong};
use rmm_core::Error;
use rmm_core::error::Bytes;
use rmm_core::pinned::PinnedOptions;
use rmm_runtime::host_budget::{self, Plan};
use rmm_runtime::{figures, pinned_pools};

use super::boundary::exports;
use super::convert::{device, non_negative, read_string};

exports!(
    #[class("ai.rapids.cudf.NativePinned")]
    impl Allocator {
        fn create(choice: jint, initial: jlong, maximum: jlong, threads: u32) -> Result<u64> {
            let initial_size = non_negative("the pinned pool's size", initial)?;
            let maximum = non_negative("the pinned pool's maximum size", maximum)?;
            let options = PinnedOptions { initial_size, threads, ..PinnedOptions::new(Some(maximum), true) };
            pinned_pools::create(device(choice)?, options)
        }

        fn reserve(reserved: u64) -> Result<()> {
            host_budget::declare(Plan { reserved, container: None });
            Ok(())
        }

        fn create_without_size(choice: jint, threads: u32) -> Result<u64> {
            pinned_pools::create(device(choice)?, PinnedOptions { threads, ..PinnedOptions::new(None, true) })
        }

        fn figure(env: &mut Env, name: JString<'local>) -> Result<u64> {
            figures::read(None, read_string(env, &name)?.as_bytes())
        }

        fn require_possible(size: jlong) -> Result<()> {
            match (non_negative("the pinned pool's size", size)?, host_budget::capacity()) {
                (size, most) if size > most => Err(Error::OutOfMemory(format!(
                    "a pinned pool of {} exceeds the host's {}",
                    Bytes(size),
                    Bytes(most)
                ))),
                _ => Ok(()),
            }
        }

        fn release(pool: u64) -> Result<()> {
            pinned_pools::release(pool)
        }

        fn allocate(pool: u64, size: jlong) -> Result<jlong> {
            let address = pinned_pools::allocate(pool, non_negative("the size", size)?)?;
            Ok(address.map_or(-1, |address| address as jlong))
        }

        fn free(pool: u64, address: u64, size: jlong) -> Result<()> {
            pinned_pools::free(Some(pool), address, non_negative("the size", size)?, None)
        }

        fn prefer(pool: u64) -> Result<u64> {
            pinned_pools::prefer(pool)
        }

        fn configure_default(choice: jint, size: jlong) -> Result<jboolean> {
            let size = non_negative("the pinned pool's size", size)?;
            pinned_pools::configure_default(size, &|| device(choice).cloned())
        }

        fn allocate_with_fallback(choice: jint, size: jlong) -> Result<u64> {
            pinned_pools::allocate_with_fallback(non_negative("the size", size)?, &|| device(choice).cloned())
        }

        fn free_with_fallback(address: u64, size: jlong) -> Result<()> {
            pinned_pools::free(None, address, non_negative("the size", size)?, None)
        }
    }
);
