//! The chosen backend, its devices, and which device a call goes to.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rmm_core::backend::Platform;
use rmm_core::{Device, Error, Fault, Result, Stream};
use rmm_cuda::CudaPlatform;
use rmm_host::HostPlatform;

const NOT_ADOPTED: u32 = u32::MAX;

thread_local! {
    /// A device that this thread works on for a moment, whatever has been adopted.
    pub static OVERRIDE: Cell<Option<u32>> = const { Cell::new(None) };
}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BackendChoice {
    Cuda,
    Host,
    Auto,
}

pub struct Settings {
    pub backend: BackendChoice,
    pub host_capacity: u64,
    pub host_devices: u32,
    /// What to tell a user who has no GPU.
    pub host_hint: &'static str,
}

pub struct Runtime {
    pub platform: Box<dyn Platform>,
    devices: Vec<OnceLock<Arc<Device>>>,
    opening: Mutex<()>,
    /// The device that every thread is switched to.
    adopted: AtomicU32,
}

/// The first success is final. After a failure, another choice may be tried.
pub fn start(settings: &Settings) -> Result<&'static Runtime> {
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    crate::diagnostics::start();
    let host =
        || Box::new(HostPlatform::new(settings.host_devices, settings.host_capacity)) as Box<dyn Platform>;
    let platform = match settings.backend {
        BackendChoice::Host => host(),
        BackendChoice::Auto => load_cuda().unwrap_or_else(|_| host()),
        BackendChoice::Cuda => load_cuda().map_err(|error| {
            let fault = if let Error::Device { fault, .. } = error { fault } else { Fault::NoDriver };
            Error::device(fault, format!("No usable GPU: {error}. {}", settings.host_hint))
        })?,
    };
    let devices = (0..platform.device_count()?).map(|_| OnceLock::new()).collect();
    Ok(RUNTIME.get_or_init(|| Runtime {
        platform,
        devices,
        opening: Mutex::new(()),
        adopted: NOT_ADOPTED.into(),
    }))
}

fn load_cuda() -> Result<Box<dyn Platform>> {
    let platform = CudaPlatform::load()?;
    match platform.device_count()? {
        0 => Err(Error::device(Fault::NoDevice, "the driver reports no device")),
        _ => Ok(Box::new(platform)),
    }
}

pub fn get() -> Result<&'static Runtime> {
    RUNTIME.get().ok_or_else(|| Error::Closed("no backend has been started".into()))
}

/// The calling thread's device, after switching to the adopted one if there is one.
pub fn current_device() -> Result<&'static Arc<Device>> {
    let runtime = get()?;
    let device = runtime.device(runtime.current_ordinal()?.into())?;
    device.backend().bind_thread()?;
    Ok(device)
}

/// The device that made `stream`, or else the current one.
pub fn device_of(stream: Stream) -> Result<&'static Arc<Device>> {
    let current = current_device()?;
    let others = get()?.opened().filter(|device| !Arc::ptr_eq(device, current));
    Ok(others.into_iter().find(|device| device.owns(stream.id)).unwrap_or(current))
}

impl Runtime {
    pub fn device_count(&self) -> u32 {
        self.devices.len() as u32
    }

    pub fn device(&self, ordinal: i64) -> Result<&Arc<Device>> {
        let slot =
            usize::try_from(ordinal).ok().and_then(|index| self.devices.get(index)).ok_or_else(|| {
                let count = self.devices.len();
                Error::device(
                    Fault::InvalidDevice,
                    format!("there is no device {ordinal}; the device count is {count}"),
                )
            })?;
        if let Some(device) = slot.get() {
            return Ok(device);
        }
        let _alone = self.opening.lock();
        match slot.get() {
            Some(device) => Ok(device),
            None => {
                self.platform.open(ordinal as u32).map(|backend| slot.get_or_init(|| Device::new(backend)))
            }
        }
    }

    pub fn opened(&self) -> impl Iterator<Item = &Arc<Device>> {
        self.devices.iter().filter_map(OnceLock::get)
    }

    pub fn ordinal_of(&self, device: &Arc<Device>) -> u32 {
        let is_it =
            |slot: &OnceLock<Arc<Device>>| slot.get().is_some_and(|opened| Arc::ptr_eq(opened, device));
        self.devices.iter().position(is_it).expect("every device comes from here") as u32
    }

    pub fn current_ordinal(&self) -> Result<u32> {
        OVERRIDE.get().or(self.adopted()).map_or_else(|| self.platform.current_device(), Ok)
    }

    pub fn adopted(&self) -> Option<u32> {
        Some(self.adopted.load(Relaxed)).filter(|&ordinal| ordinal != NOT_ADOPTED)
    }

    pub fn adopt(&self, ordinal: Option<u32>) {
        self.adopted.store(ordinal.unwrap_or(NOT_ADOPTED), Relaxed);
    }
}
