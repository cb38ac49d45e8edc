//! The device that can be used, a second one that another process has to itself, and what they say about themselves.

use std::sync::OnceLock;

use cudarc::driver::sys::CUdevice_attribute as Attribute;
use rmm_core::backend::Platform;
use rmm_host::HostPlatform;

use crate::codes::{
    DEVICE_UNAVAILABLE, INVALID_CONTEXT, INVALID_DEVICE, NO_DEVICE, NOT_INITIALIZED, NOT_SUPPORTED, Outcome,
    require,
};
use crate::context;
use crate::control::{CONTROL, Feature};

pub const CAPACITY: u64 = 16 << 30;
const EXCLUSIVE_PROCESS: i32 = 3;

static PLATFORM: OnceLock<HostPlatform> = OnceLock::new();

/// What an entry point needs before it does anything.
pub enum Needs {
    Nothing,
    Init,
    Context,
}

impl Needs {
    pub fn check(self) -> Outcome {
        require(matches!(self, Self::Nothing) || PLATFORM.get().is_some(), NOT_INITIALIZED)?;
        require(!matches!(self, Self::Context) || context::current() != 0, INVALID_CONTEXT)
    }
}

pub fn init() -> Outcome {
    require(std::env::var_os("CUDA_VISIBLE_DEVICES").is_none_or(|visible| visible != "-1"), NO_DEVICE)?;
    PLATFORM.get_or_init(|| HostPlatform::new(1, CAPACITY));
    Ok(())
}

pub fn platform() -> &'static HostPlatform {
    PLATFORM.get().expect("entry points check for initialization")
}

pub fn count() -> i32 {
    if CONTROL.has(Feature::SoleGpu) { 1 } else { 2 }
}

pub fn check_ordinal(ordinal: i32) -> Outcome {
    require((0..count()).contains(&ordinal), INVALID_DEVICE)
}

pub fn check_peer(ordinal: i32) -> Outcome {
    require(ordinal == 0 || !CONTROL.has(Feature::RivalOnSecondGpu), DEVICE_UNAVAILABLE)
}

/// Only the second version of the call tells a MIG instance from its GPU.
pub fn uuid(ordinal: i32, version: u32) -> Outcome<[u8; 16]> {
    check_ordinal(ordinal)?;
    let mut uuid = platform().properties(ordinal as u32)?.uuid;
    if version == 2 && !CONTROL.has(Feature::WholeGpu) {
        uuid[..3].copy_from_slice(b"MIG");
    }
    Ok(uuid)
}

/// An integrated GPU counts the page cache as used.
pub fn free_memory() -> Outcome<u64> {
    let free = context::host().memory_info()?.free;
    Ok(if CONTROL.has(Feature::OwnMemory) { free } else { free.min(1 << 20) })
}

pub fn decompresses() -> bool {
    !CONTROL.has(Feature::PlainCopyEngines)
}

/// Returns whether the usage of a chunk or a pool asks for decompression.
pub fn check_usage(usage: u16) -> Outcome<bool> {
    require(usage == 0 || usage == 2 && decompresses(), NOT_SUPPORTED).map(|()| usage != 0)
}

pub fn attribute(attribute: Attribute, ordinal: i32) -> i32 {
    let feature = match attribute {
        Attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED => Feature::VirtualMemory,
        Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED => Feature::MemoryPools,
        Attribute::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED => Feature::FabricHandles,
        Attribute::CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED => Feature::Rdma,
        Attribute::CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY => Feature::ManagedMemory,
        Attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS => Feature::ConcurrentManagedAccess,
        Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED => return (!CONTROL.has(Feature::OwnMemory)).into(),
        Attribute::CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_ALGORITHM_MASK => return decompresses().into(),
        Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE if ordinal == 1 => return EXCLUSIVE_PROCESS,
        Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => return 9,
        _ => return 0,
    };
    CONTROL.has(feature).into()
}
