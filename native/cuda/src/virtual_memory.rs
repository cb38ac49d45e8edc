//! Physical chunks and their mappings.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cudarc::driver::sys::{
    CU_MEM_CREATE_USAGE_HW_DECOMPRESS, CUdevice_attribute as Attribute, CUmemAccessDesc,
    CUmemAllocationGranularity_flags, CUmemAllocationProp, CUmemAllocationType,
};
use rmm_core::backend::{ChunkHandle, VirtualMemory};
use rmm_core::error::unless_exiting;
use rmm_core::{Error, Fault, Result};

use crate::CudaDevice;
use crate::driver::{Driver, UNKNOWN};
use crate::peers::{access_for, location_of};

/// Whether chunks are made so that a network card can use them.
#[derive(Default)]
pub struct Rdma {
    is_offered: bool,
    has_worked: AtomicBool,
    is_given_up: AtomicBool,
}

impl CudaDevice {
    pub(crate) fn probe_virtual_memory(&mut self) -> Result<()> {
        if self.driver.cuMemCreate.is_none()
            || !self.supports(Attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED)?
        {
            return Ok(());
        }
        self.rdma.is_offered =
            self.supports(Attribute::CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)?;
        let (mut granularity, properties) = (0, self.chunk_properties());
        let minimum = CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: the pointers are to locals.
        unsafe { self.driver.cuMemGetAllocationGranularity(&mut granularity, &properties, minimum) }?;
        self.granularity = Some(granularity as u64).filter(|size| size.is_power_of_two());
        Ok(())
    }

    fn chunk_properties(&self) -> CUmemAllocationProp {
        // SAFETY: zero is a valid value of every field, and the one that cuda.h demands of reserved ones.
        let mut properties: CUmemAllocationProp = unsafe { std::mem::zeroed() };
        properties.type_ = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location = location_of(self.device);
        properties.allocFlags.usage = u16::from(self.decompresses) * CU_MEM_CREATE_USAGE_HW_DECOMPRESS as u16;
        properties.allocFlags.gpuDirectRDMACapable =
            (self.rdma.is_offered && !self.rdma.is_given_up.load(Relaxed)).into();
        properties
    }
}

impl VirtualMemory for CudaDevice {
    fn granularity(&self) -> u64 {
        self.granularity.expect("virtual memory is offered only with a granularity")
    }

    fn reserve(&self, size: u64, alignment: u64) -> Result<u64> {
        // SAFETY: the pointer is to a local.
        self.ask(0, |driver, address| unsafe {
            driver.cuMemAddressReserve(address, size as usize, alignment as usize, 0, 0)
        })
    }

    fn unreserve(&self, address: u64, size: u64) -> Result<()> {
        // SAFETY: the driver checks that this is a reservation with nothing mapped.
        unless_exiting(self.call(|driver| unsafe { driver.cuMemAddressFree(address, size as usize) }))
    }

    fn create_chunk(&self, size: u64) -> Result<ChunkHandle> {
        let (mut chunk, properties) = (0, self.chunk_properties());
        // SAFETY: the pointers are to locals.
        self.call(|driver| unsafe { driver.cuMemCreate(&mut chunk, size as usize, &properties, 0) })?;
        Ok(ChunkHandle(chunk))
    }

    fn destroy_chunk(&self, chunk: ChunkHandle) -> Result<()> {
        // SAFETY: the chunk is live, and is not used again.
        unless_exiting(self.call(|driver| unsafe { driver.cuMemRelease(chunk.0) }))
    }

    fn map(&self, address: u64, size: u64, chunk: ChunkHandle) -> Result<()> {
        // SAFETY: the chunk is live, and the driver checks that the range is reserved and unmapped.
        self.call(|driver| unsafe { driver.cuMemMap(address, size as usize, 0, chunk.0, 0) })
    }

    fn enable(&self, address: u64, size: u64) -> Result<()> {
        // SAFETY: the pointer is to one descriptor, and the driver checks the range.
        let grant = |driver: &Driver, access: &CUmemAccessDesc| unsafe {
            driver.cuMemSetAccess(address, size as usize, access, 1)
        };
        self.call(|driver| grant(driver, &access_for(self.device)))?;
        self.rdma.has_worked.fetch_or(!self.rdma.is_given_up.load(Relaxed), Relaxed);
        self.open_to_peers(grant)
    }

    /// Some cards under WSL2 offer RDMA and make such chunks, but then cannot give access to them.
    fn fall_back_after(&self, failure: &Error) -> bool {
        let Error::Device { fault: Fault::Code(UNKNOWN), message } = failure else { return false };
        let may_help =
            self.rdma.is_offered && !self.rdma.has_worked.load(Relaxed) && message.contains("cuMemSetAccess");
        if may_help && !self.rdma.is_given_up.swap(true, Relaxed) {
            log::warn!("{message}, so the pools of device {} go on without GPUDirect RDMA", self.device);
        }
        may_help
    }

    fn unmap(&self, address: u64, size: u64) -> Result<()> {
        // SAFETY: the driver checks the range, and the caller has waited for the work that uses it.
        unless_exiting(self.call(|driver| unsafe { driver.cuMemUnmap(address, size as usize) }))
    }
}
