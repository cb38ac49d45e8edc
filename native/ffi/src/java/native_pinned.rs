//! `ai.rapids.cudf.NativePinned`

use jni::sys::{jboolean, jint, jlong};
use rmm_runtime::pinned_pools;

use super::boundary::exports;
use super::convert::{device, non_negative};

exports!(
    #[class("ai.rapids.cudf.NativePinned")]
    impl Allocator {
        fn create(choice: jint, initial: jlong, maximum: jlong, threads: u32) -> Result<u64> {
            let initial = non_negative("the pinned pool's size", initial)?;
            let maximum = non_negative("the pinned pool's maximum size", maximum)?;
            pinned_pools::create(device(choice)?, initial, maximum, threads)
        }

        fn release(pool: u64) -> Result<()> {
            pinned_pools::release(pool)
        }

        fn allocate(pool: u64, size: jlong) -> Result<jlong> {
            let address = pinned_pools::allocate(pool, non_negative("the size", size)?)?;
            Ok(address.map_or(-1, |address| address as jlong))
        }

        fn free(pool: u64, address: u64, size: jlong) -> Result<()> {
            pinned_pools::free(Some(pool), address, non_negative("the size", size)?)
        }

        fn prefer(pool: u64) -> Result<u64> {
            pinned_pools::prefer(pool)
        }

        fn configure_default(choice: jint, size: jlong) -> Result<jboolean> {
            let size = non_negative("the pinned pool's size", size)?;
            pinned_pools::configure_default(size, size, &|| device(choice))
        }

        fn allocate_with_fallback(choice: jint, size: jlong) -> Result<u64> {
            pinned_pools::allocate_with_fallback(non_negative("the size", size)?, &|| device(choice))
        }

        fn free_with_fallback(address: u64, size: jlong) -> Result<()> {
            pinned_pools::free(None, address, non_negative("the size", size)?)
        }
    }
);
