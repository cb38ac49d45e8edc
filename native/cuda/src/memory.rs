//! Device, managed and driver-pool allocations.

use std::ptr::null_mut;

use cudarc::driver::sys::{
    CU_MEM_POOL_CREATE_USAGE_HW_DECOMPRESS, CUdevice_attribute as Attribute,
    CUmemAllocationHandleType as HandleType, CUmemAllocationType, CUmemAttach_flags,
    CUmemPool_attribute as PoolAttribute, CUmemPoolProps, CUmemoryPool,
};
use rmm_core::backend::{
    Memory, MemoryInfo, MemoryKind, PoolExport, PoolHandle, StreamHandle, VirtualMemory,
};
use rmm_core::error::unless_exiting;
use rmm_core::{Error, Result};

use crate::peers::location_of;
use crate::streams::raw_stream;
use crate::{CudaDevice, pinned};

fn raw_pool(pool: PoolHandle) -> CUmemoryPool {
    pool.0 as CUmemoryPool
}

impl CudaDevice {
    /// The driver answers absurd sizes with various codes, and for managed memory with success.
    fn refuse_beyond(size: u64, capacity: u64, what: &str) -> Result<()> {
        if size > capacity { Err(Error::OutOfMemory(format!("that is more than {what}"))) } else { Ok(()) }
    }

    pub(crate) fn require(&self, attribute: Attribute, feature: &str) -> Result<()> {
        match self.supports(attribute)? {
            true => Ok(()),
            false => Err(Error::Unsupported(format!("device {} does not support {feature}", self.device))),
        }
    }
}

impl Memory for CudaDevice {
    fn memory_info(&self) -> Result<MemoryInfo> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        self.call(|driver| unsafe { driver.cuMemGetInfo_v2(&mut free, &mut total) })?;
        Ok(MemoryInfo { free: free as u64, total: total as u64 })
    }

    fn understates_free_memory(&self) -> bool {
        self.is_integrated
    }

    fn allocate(&self, kind: MemoryKind, size: u64) -> Result<u64> {
        let mut address = 0;
        match kind {
            MemoryKind::Device => {
                Self::refuse_beyond(size, self.total_memory, "the device has")?;
                // SAFETY: the pointer is to a local.
                self.call(|driver| unsafe { driver.cuMemAlloc_v2(&mut address, size as usize) })?;
            }
            MemoryKind::Managed => {
                self.require(Attribute::CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, "managed memory")?;
                Self::refuse_beyond(size, self.total_memory + pinned::host_memory(), "device and host have")?;
                let flags = CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
                // SAFETY: the pointer is to a local.
                self.call(|driver| unsafe { driver.cuMemAllocManaged(&mut address, size as usize, flags) })?;
            }
            MemoryKind::System => return self.allocate_system(size),
            MemoryKind::Pinned { threads } => return self.allocate_pinned(size, threads),
        }
        Ok(address)
    }

    fn free(&self, kind: MemoryKind, address: u64, _size: u64) -> Result<()> {
        unless_exiting(match kind {
            MemoryKind::System => self.free_system(address),
            MemoryKind::Pinned { .. } => self.free_pinned(address),
            // SAFETY: the driver checks the address, and waits for queued work.
            _ => self.call(|driver| unsafe { driver.cuMemFree_v2(address) }),
        })
    }

    fn create_pool(&self, mut release_threshold: u64, export: PoolExport) -> Result<PoolHandle> {
        self.require(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, "async memory pools")?;
        // SAFETY: zero is a valid value of every field, and the one that cuda.h demands of reserved ones.
        let mut properties: CUmemPoolProps = unsafe { std::mem::zeroed() };
        properties.allocType = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location = location_of(self.device);
        properties.usage = u16::from(self.decompresses) * CU_MEM_POOL_CREATE_USAGE_HW_DECOMPRESS as u16;
        if export == PoolExport::FileDescriptor {
            properties.handleTypes = HandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
            if self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES)?
                & properties.handleTypes.0 as i32
                == 0
            {
                return Err(Error::Unsupported(format!(
                    "device {} cannot export a pool for IPC",
                    self.device
                )));
            }
        } else if export == PoolExport::Fabric {
            self.require(Attribute::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED, "fabric handles")?;
            properties.handleTypes = HandleType::CU_MEM_HANDLE_TYPE_FABRIC;
        }
        let mut pool = null_mut();
        let threshold = PoolAttribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: the pointers are to locals, the threshold is 64 bits wide, and the pool is the new one.
        self.call(|driver| unsafe {
            driver.cuMemPoolCreate(&mut pool, &properties)?;
            driver
                .cuMemPoolSetAttribute(pool, threshold, (&raw mut release_threshold).cast())
                .inspect_err(|_| drop(driver.cuMemPoolDestroy(pool)))
        })?;
        // SAFETY: the pool is the new one, and the pointer is to one descriptor.
        self.open_to_peers(|driver, access| unsafe { driver.cuMemPoolSetAccess(pool, access, 1) })
            .inspect_err(|_| drop(self.destroy_pool(PoolHandle(pool as u64))))?;
        Ok(PoolHandle(pool as u64))
    }

    fn destroy_pool(&self, pool: PoolHandle) -> Result<()> {
        // SAFETY: the pool is live, and is not used again.
        unless_exiting(self.call(|driver| unsafe { driver.cuMemPoolDestroy(raw_pool(pool)) }))
    }

    fn pool_allocate(&self, pool: PoolHandle, size: u64, stream: StreamHandle) -> Result<u64> {
        Self::refuse_beyond(size, self.total_memory, "the device has")?;
        // SAFETY: the pointer is to a local; the pool and the stream are live.
        self.ask(0, |driver, address| unsafe {
            driver.cuMemAllocFromPoolAsync(address, size as usize, raw_pool(pool), raw_stream(stream))
        })
    }

    fn pool_free(&self, address: u64, stream: StreamHandle) -> Result<()> {
        // SAFETY: the stream is live, and the driver checks the address.
        unless_exiting(self.call(|driver| unsafe { driver.cuMemFreeAsync(address, raw_stream(stream)) }))
    }

    fn pool_size(&self, pool: PoolHandle) -> Result<u64> {
        let mut bytes = 0u64;
        let attribute = PoolAttribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT;
        // SAFETY: the pool is live, and this attribute is 64 bits wide.
        self.call(|driver| unsafe {
            driver.cuMemPoolGetAttribute(raw_pool(pool), attribute, (&raw mut bytes).cast())
        })?;
        Ok(bytes)
    }

    fn trim_pool(&self, pool: PoolHandle, keep: u64) -> Result<u64> {
        let before = self.pool_size(pool)?;
        // SAFETY: the pool is live.
        self.call(|driver| unsafe { driver.cuMemPoolTrimTo(raw_pool(pool), keep as usize) })?;
        Ok(before.saturating_sub(self.pool_size(pool)?))
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        self.granularity.map(|_| self as &dyn VirtualMemory)
    }
}
