//! Pinning, pointer queries, migration and sharing between processes.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CU_MEMHOSTALLOC_WRITECOMBINED,
    CUdevice_attribute as Attribute, CUevent, CUmem_advise, CUmem_range_attribute, CUmemAllocationHandleType,
    CUmemoryPool, CUmemorytype, CUpointer_attribute as Pointer,
};
use rmm_core::Result;
use rmm_core::backend::{
    EventHandle, Location, OptionalFeatures, PinOptions, PointerInfo, PointerKind, PoolHandle, StreamHandle,
};
use rmm_core::error::unless_exiting;
use rmm_core::placement::Extent;

use crate::CudaDevice;
use crate::streams::raw_stream;

const CPU: c_int = -1;

/// Registering takes the same bits, apart from write-combining.
fn flags(options: PinOptions) -> u32 {
    u32::from(options.portable) * CU_MEMHOSTALLOC_PORTABLE
        + u32::from(options.mapped) * CU_MEMHOSTALLOC_DEVICEMAP
        + u32::from(options.write_combined) * CU_MEMHOSTALLOC_WRITECOMBINED
}

impl CudaDevice {
    fn raw_location(&self, location: Location) -> c_int {
        match location {
            Location::Host => CPU,
            Location::Device(ordinal) => ordinal as c_int,
            Location::Here => self.device,
        }
    }

    fn last_prefetch(&self, address: u64) -> Result<Option<Location>> {
        let mut place: c_int = 0;
        let attribute = CUmem_range_attribute::CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION;
        // SAFETY: the pointer is to a local of the size that is passed.
        self.call(|driver| unsafe {
            driver.cuMemRangeGetAttribute((&raw mut place).cast(), 4, attribute, address, 1)
        })?;
        Ok(if place == CPU { Some(Location::Host) } else { u32::try_from(place).ok().map(Location::Device) })
    }
}

impl OptionalFeatures for CudaDevice {
    fn require_system_memory(&self) -> Result<()> {
        let feature =
            "system memory: that takes a coherent CPU link, or heterogeneous memory management (HMM)";
        self.require(Attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, feature)
    }

    fn finish_other_context(&self) -> Result<bool> {
        if !self.is_other_context(self.driver.current_context()?) {
            return Ok(false);
        }
        // SAFETY: takes no argument.
        unsafe { self.driver.cuCtxSynchronize() }.map(|()| true)
    }

    fn describe(&self, address: u64) -> Result<PointerInfo> {
        let asked = [
            Pointer::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            Pointer::CU_POINTER_ATTRIBUTE_IS_MANAGED,
            Pointer::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            Pointer::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
            Pointer::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            Pointer::CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        ];
        let mut answers = [0u64; 6];
        let mut places = answers.each_mut().map(|answer| std::ptr::from_mut(answer).cast::<c_void>());
        // SAFETY: there is a place of 8 bytes for each attribute, and none is wider.
        self.call(|driver| unsafe {
            driver.cuPointerGetAttributes(6, asked.as_ptr(), places.as_mut_ptr(), address)
        })?;
        let [memory_type, managed, start, size, device, device_address] = answers;
        let kind = match memory_type {
            0 => return Ok(PointerInfo::UNREGISTERED),
            _ if managed != 0 => PointerKind::Managed,
            _ if memory_type == CUmemorytype::CU_MEMORYTYPE_HOST as u64 => PointerKind::Pinned,
            _ => PointerKind::Device,
        };
        let prefetched_to = if kind == PointerKind::Managed { self.last_prefetch(address)? } else { None };
        Ok(PointerInfo {
            kind,
            extent: Extent::at(start, size),
            device: device as u32,
            device_address,
            prefetched_to,
        })
    }

    fn allocate_pinned_with(&self, size: u64, options: PinOptions) -> Result<u64> {
        crate::pinned::require_obtainable(size)?;
        // SAFETY: the pointer is to a local.
        self.ask(null_mut(), |driver, address| unsafe {
            driver.cuMemHostAlloc(address, size as usize, flags(options))
        })
        .map(|address| address as u64)
    }

    fn pin(&self, range: Extent, options: PinOptions) -> Result<()> {
        let (start, len) = (range.start as *mut c_void, range.len() as usize);
        // SAFETY: the kernel refuses to pin a range that is not mapped.
        self.call(|driver| unsafe { driver.cuMemHostRegister_v2(start, len, flags(options)) })
    }

    fn unpin(&self, address: u64) -> Result<()> {
        // SAFETY: the driver checks the address, and no queued copy outlasts the synchronization.
        unless_exiting(self.call(|driver| unsafe {
            driver.cuCtxSynchronize()?;
            driver.cuMemHostUnregister(address as *mut c_void)
        }))
    }

    fn prefetch(&self, range: Extent, to: Location, stream: StreamHandle) -> Result<()> {
        let (len, to) = (range.len() as usize, self.raw_location(to));
        // Without this, as on Windows and WSL2, the driver moves the pages at each launch, and refuses to be asked.
        for device in [self.device, to].into_iter().filter(|&device| device != CPU) {
            if self.driver.attribute(Attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, device)? == 0 {
                return Ok(());
            }
        }
        // SAFETY: the stream is live, and the driver checks the range.
        self.call(|driver| unsafe { driver.cuMemPrefetchAsync(range.start, len, to, raw_stream(stream)) })
    }

    fn prefer_location(&self, range: Extent, location: Location) -> Result<()> {
        let (advice, place) =
            (CUmem_advise::CU_MEM_ADVISE_SET_PREFERRED_LOCATION, self.raw_location(location));
        // SAFETY: the driver checks the range.
        self.call(|driver| unsafe { driver.cuMemAdvise(range.start, range.len() as usize, advice, place) })
    }

    fn export_pool(&self, pool: PoolHandle) -> Result<i32> {
        let (mut descriptor, kind) =
            (-1, CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
        let pool = pool.0 as CUmemoryPool;
        // SAFETY: the pool is live, and a handle of this kind is an int.
        self.call(|driver| unsafe {
            driver.cuMemPoolExportToShareableHandle(&mut descriptor, pool, kind, 0)
        })?;
        Ok(descriptor)
    }

    fn export_pool_block(&self, address: u64) -> Result<[u8; 64]> {
        // SAFETY: the export data is 64 bytes, and the driver checks the address.
        self.ask([0; 64], |driver, data| unsafe { driver.cuMemPoolExportPointer(data, address) })
    }

    fn elapsed_millis(&self, start: EventHandle, end: EventHandle) -> Result<f32> {
        // SAFETY: the pointer is to a local, and both events are live.
        self.ask(0.0, |driver, millis| unsafe {
            driver.cuEventElapsedTime(millis, start.0 as CUevent, end.0 as CUevent)
        })
    }
}
