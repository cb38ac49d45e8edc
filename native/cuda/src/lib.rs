//! The backend on NVIDIA's driver, which is loaded at run time. No CUDA toolkit is involved.

mod capturing;
mod context;
mod driver;
mod memory;
mod optional;
mod peers;
mod pinned;
mod streams;
mod virtual_memory;

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::{CUcontext, CUdevice, CUdevice_attribute as Attribute, CUuuid};
use parking_lot::Mutex;
use rmm_core::backend::{Backend, Platform, Properties, Sharing};
use rmm_core::{Error, Fault, Result};

use crate::driver::{CONTEXT_IS_DESTROYED, Driver, INVALID_CONTEXT};
use crate::pinned::Registered;
use crate::virtual_memory::Rdma;

/// The version of the driver API that this crate is written against.
pub const API_VERSION: u32 = cudarc::driver::sys::CUDA_VERSION;

pub struct CudaPlatform {
    driver: Arc<Driver>,
    /// The primary context of each device that has been opened, by ordinal.
    contexts: Vec<OnceLock<usize>>,
}

impl CudaPlatform {
    /// The versioned name, because a bare `libcuda.so` may be a toolkit's stub.
    pub fn load() -> Result<Self> {
        let driver = Driver::load("libcuda.so.1".as_ref())?;
        // SAFETY: takes no pointer.
        unsafe { driver.cuInit(0) }?;
        let contexts = (0..driver.device_count()?).map(|_| OnceLock::new()).collect();
        Ok(Self { driver: Arc::new(driver), contexts })
    }
}

impl Platform for CudaPlatform {
    fn name(&self) -> &'static str {
        "cuda"
    }

    fn device_count(&self) -> Result<u32> {
        Ok(self.contexts.len() as u32)
    }

    fn properties(&self, ordinal: u32) -> Result<Properties> {
        let (driver, device) = (&self.driver, self.driver.device(ordinal)?);
        let mut uuid = CUuuid { bytes: [0; 16] };
        // SAFETY: the pointer is to a local.
        unsafe {
            // The first version gives a MIG instance the UUID of its whole GPU.
            match driver.cuDeviceGetUuid_v2 {
                Some(_) => driver.cuDeviceGetUuid_v2(&mut uuid, device),
                None => driver.cuDeviceGetUuid(&mut uuid, device),
            }
        }?;
        let major = driver.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)?;
        let minor = driver.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)?;
        let sharing = match driver.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, device)? {
            1 => Sharing::OneThread,
            2 => Sharing::Nobody,
            3 => Sharing::OneProcess,
            _ => Sharing::Anyone,
        };
        let uuid = uuid.bytes.map(|byte| byte.to_ne_bytes()[0]);
        Ok(Properties { uuid, capability: (major as u32, minor as u32), sharing })
    }

    fn open(&self, ordinal: u32) -> Result<Arc<dyn Backend>> {
        let device = CudaDevice::open(self.driver.clone(), ordinal)?;
        self.contexts[ordinal as usize].get_or_init(|| device.context);
        Ok(Arc::new(device))
    }

    fn is_in_use(&self, ordinal: u32) -> Result<bool> {
        self.driver.has_primary(self.driver.device(ordinal)?)
    }

    fn current_device(&self) -> Result<u32> {
        // The driver's own answer is slow when many threads ask.
        let context = self.driver.current_context()? as usize;
        if let Some(ordinal) =
            self.contexts.iter().position(|known| context == 0 || known.get() == Some(&context))
        {
            return Ok(ordinal as u32);
        }
        match self.driver.current_device() {
            Err(Error::Device { fault: Fault::Code(INVALID_CONTEXT | CONTEXT_IS_DESTROYED), .. }) => Ok(0),
            outcome => outcome.map(|device| device as u32),
        }
    }

    fn thread_binding(&self) -> Result<u64> {
        self.driver.current_context().map(|context| context as u64)
    }

    fn restore_thread_binding(&self, binding: u64) -> Result<()> {
        // SAFETY: the context is null, or was current on this thread, whose code has not destroyed it since.
        unsafe { self.driver.cuCtxSetCurrent(binding as CUcontext) }
    }

    fn driver_version(&self) -> Result<u32> {
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        unsafe { self.driver.cuDriverGetVersion(&mut version) }?;
        Ok(version as u32)
    }
}

struct CudaDevice {
    driver: Arc<Driver>,
    device: CUdevice,
    /// The primary context, which other CUDA libraries share. It is never released.
    context: usize,
    context_id: u64,
    total_memory: u64,
    /// Whether it shares the host's memory.
    is_integrated: bool,
    /// `None` without virtual memory management.
    granularity: Option<u64>,
    rdma: Rdma,
    /// Whether it has an engine for decompression, which works only on memory that was made for it.
    decompresses: bool,
    /// The nearest NUMA node, which drivers know from CUDA 12.2.
    host_node: Option<usize>,
    peers: Mutex<Vec<CUdevice>>,
    registered: Registered,
}

impl CudaDevice {
    fn open(driver: Arc<Driver>, ordinal: u32) -> Result<Self> {
        let (device, mut context, mut total_memory) = (driver.device(ordinal)?, null_mut(), 0);
        // SAFETY: all pointers are to locals.
        unsafe {
            driver.cuDeviceTotalMem_v2(&mut total_memory, device)?;
            driver.cuDevicePrimaryCtxRetain(&mut context, device)?;
        }
        let mut opened = Self {
            context_id: driver.context_id(context)?,
            is_integrated: driver.attribute(Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED, device)? != 0,
            decompresses: false,
            host_node: (driver.attribute(Attribute::CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, device).ok())
                .and_then(|node| node.try_into().ok()),
            peers: Mutex::new(driver.peers_of(device)?),
            driver,
            device,
            context: context as usize,
            total_memory: total_memory as u64,
            granularity: None,
            rdma: Rdma::default(),
            registered: Registered::default(),
        };
        opened.decompresses =
            opened.supports(Attribute::CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_ALGORITHM_MASK)?;
        opened.probe_virtual_memory()?;
        Ok(opened)
    }

    fn attribute(&self, attribute: Attribute) -> Result<c_int> {
        self.driver.attribute(attribute, self.device)
    }

    /// An older driver answers an attribute it does not know with "invalid value".
    fn supports(&self, attribute: Attribute) -> Result<bool> {
        match self.attribute(attribute) {
            Err(Error::Device { fault: Fault::Code(driver::INVALID_VALUE), .. }) => Ok(false),
            outcome => outcome.map(|value| value != 0),
        }
    }
}

impl Backend for CudaDevice {
    fn bind_thread(&self) -> Result<()> {
        self.make_current()
    }

    fn bind_thread_unless_taken(&self) -> Result<()> {
        if self.driver.current_context()? == self.context() || self.is_thread_taken()? {
            return Ok(());
        }
        self.make_current()
    }

    fn set_profiling(&self, enabled: bool) -> Result<()> {
        // SAFETY: neither takes an argument.
        self.call(|driver| unsafe {
            if enabled { driver.cuProfilerStart() } else { driver.cuProfilerStop() }
        })
    }
}
