//! The natives of `rmmrs.bench.Natives`.

use std::ffi::c_void;

#[unsafe(no_mangle)]
pub extern "system" fn Java_rmmrs_bench_Natives_echo(
    _env: *mut c_void,
    _class: *mut c_void,
    value: i64,
) -> i64 {
    value
}

/// The bytes that the whole process has from `malloc`.
#[unsafe(no_mangle)]
pub extern "system" fn Java_rmmrs_bench_Natives_mallocBytes(_env: *mut c_void, _class: *mut c_void) -> i64 {
    // SAFETY: takes no argument.
    let heap = unsafe { libc::mallinfo2() };
    (heap.uordblks + heap.hblkhd) as i64
}
