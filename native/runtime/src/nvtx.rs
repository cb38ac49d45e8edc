//! NVTX ranges.
//!
//! NVTX has no library to link. A profiler names its own in `NVTX_INJECTION64_PATH`, and that fills in
//! a table of the functions it implements. NVIDIA's crate for this would need libclang to build.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering::Acquire};

const CORE_MODULE: c_int = 1;
const CORE_FUNCTIONS: usize = 16;
const RANGE_START: usize = 4;
const RANGE_END: usize = 7;
const RANGE_PUSH: usize = 8;
const RANGE_POP: usize = 11;
const VERSION: u16 = 3;

type Slot = AtomicPtr<c_void>;

static FUNCTIONS: [Slot; CORE_FUNCTIONS] = [const { Slot::new(null_mut()) }; CORE_FUNCTIONS];
/// Where the profiler writes the functions of all other modules, which are never called here.
static IGNORED: Slot = Slot::new(null_mut());
static CORE_TABLE: [&Slot; CORE_FUNCTIONS] = {
    let mut table = [&IGNORED; CORE_FUNCTIONS];
    let mut index = 1;
    while index < CORE_FUNCTIONS {
        table[index] = &FUNCTIONS[index];
        index += 1;
    }
    table
};
static OTHER_TABLE: [&Slot; 64] = [&IGNORED; 64];

#[repr(C)]
struct Callbacks {
    size: usize,
    module_table: extern "C" fn(c_int, Option<&mut *const &'static Slot>, Option<&mut c_uint>) -> c_int,
}

#[repr(C)]
struct VersionInfo {
    size: usize,
    version: u32,
    reserved: u32,
    set_profiler_version: extern "C" fn(u32),
}

#[repr(C)]
#[derive(Default)]
struct Attributes {
    version: u16,
    size: u16,
    category: u32,
    color_type: i32,
    color: u32,
    payload_type: i32,
    reserved: i32,
    payload: u64,
    message_type: i32,
    message: *const c_char,
}

extern "C" fn module_table(
    module: c_int,
    table: Option<&mut *const &'static Slot>,
    size: Option<&mut c_uint>,
) -> c_int {
    let slots: &[&Slot] = if module == CORE_MODULE { &CORE_TABLE } else { &OTHER_TABLE };
    table.into_iter().for_each(|table| *table = slots.as_ptr());
    size.into_iter().for_each(|size| *size = slots.len() as c_uint);
    1
}

extern "C" fn export_table(id: u32) -> *const c_void {
    extern "C" fn ignore(_: u32) {}
    static CALLBACKS: Callbacks = Callbacks { size: size_of::<Callbacks>(), module_table };
    static VERSION_INFO: VersionInfo = VersionInfo {
        size: size_of::<VersionInfo>(),
        version: VERSION as u32,
        reserved: 0,
        set_profiler_version: ignore,
    };
    match id {
        1 => (&raw const CALLBACKS).cast(),
        3 => (&raw const VERSION_INFO).cast(),
        _ => null(),
    }
}

fn attach_profiler() -> Result<(), libloading::Error> {
    let Some(path) = std::env::var_os("NVTX_INJECTION64_PATH") else { return Ok(()) };
    // SAFETY: the user chose the library, which is never unloaded. The signature is NVTX's.
    unsafe {
        let profiler = std::mem::ManuallyDrop::new(libloading::Library::new(&path)?);
        let initialize = profiler.get::<unsafe extern "C" fn(extern "C" fn(u32) -> *const c_void) -> c_int>(
            "InitializeInjectionNvtx2",
        )?;
        if initialize(export_table) == 0 {
            FUNCTIONS.iter().for_each(|slot| slot.store(null_mut(), std::sync::atomic::Ordering::Release));
        }
    }
    Ok(())
}

/// # Safety
/// `F` must be the type that NVTX gives the function at `index`.
unsafe fn function<F: Copy>(index: usize) -> Option<F> {
    static ATTACHED: Once = Once::new();
    ATTACHED.call_once(|| attach_profiler().unwrap_or_else(|error| log::warn!("no NVTX profiler: {error}")));
    let address = FUNCTIONS[index].load(Acquire);
    // SAFETY: passed on to the caller.
    (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
}

fn attributes(name: &CStr, color: u32) -> Attributes {
    let (size, message) = (size_of::<Attributes>() as u16, name.as_ptr());
    Attributes {
        version: VERSION,
        size,
        color_type: 1,
        color,
        message_type: 1,
        message,
        ..Default::default()
    }
}

pub fn push(name: &CStr, argb: u32) {
    // SAFETY: this is the type of nvtxRangePushEx.
    unsafe { function::<extern "C" fn(&Attributes) -> c_int>(RANGE_PUSH) }
        .map(|push| push(&attributes(name, argb)));
}

pub fn pop() {
    // SAFETY: this is the type of nvtxRangePop.
    unsafe { function::<extern "C" fn() -> c_int>(RANGE_POP) }.map(|pop| pop());
}

pub fn start(name: &CStr, argb: u32) -> u64 {
    // SAFETY: this is the type of nvtxRangeStartEx.
    let start = unsafe { function::<extern "C" fn(&Attributes) -> u64>(RANGE_START) };
    start.map_or(0, |start| start(&attributes(name, argb)))
}

pub fn end(range: u64) {
    // SAFETY: this is the type of nvtxRangeEnd.
    if let Some(end) = unsafe { function::<extern "C" fn(u64)>(RANGE_END) } {
        end(range);
    }
}
