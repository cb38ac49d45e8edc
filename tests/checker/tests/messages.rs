//! How errors write their figures.
#![cfg(not(loom))]

use rmm_core::error::Bytes;

#[test]
fn sizes_are_exact_and_readable() {
    assert_eq!(Bytes(0).to_string(), "0 bytes");
    assert_eq!(Bytes(1023).to_string(), "1023 bytes");
    assert_eq!(Bytes(3 << 19).to_string(), "1572864 bytes (1.5 MiB)");
    assert_eq!(Bytes(u64::MAX).to_string(), "18446744073709551615 bytes (16.0 EiB)");
}
