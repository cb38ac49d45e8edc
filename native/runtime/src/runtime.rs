//! The chosen backend, its devices, and which device a call goes to.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rmm_core::backend::{MemoryKind, Platform, Properties};
use rmm_core::resources::DirectResource;
use rmm_core::{Device, Error, Fault, Resource, Result, Stream};
pub use rmm_cuda::API_VERSION;
use rmm_cuda::CudaPlatform;
use rmm_host::HostPlatform;

use crate::diagnostics;
use crate::settings::{Setting, choose, parse_size};

const NOT_ADOPTED: u32 = u32::MAX;
const MOST_HOST_DEVICES: u32 = 64;

thread_local! {
    /// A device that this thread works on for a moment, whatever has been adopted.
    pub static OVERRIDE: Cell<Option<u32>> = const { Cell::new(None) };
}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();
/// What the stream handle 0 stands for.
pub static PER_THREAD_DEFAULT_STREAM: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
enum BackendChoice {
    Cuda,
    Host,
    Auto,
}

pub struct Settings {
    pub backend: Setting,
    pub host_capacity: Setting,
    pub host_devices: Setting,
    pub per_thread_default_stream: bool,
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
    use BackendChoice::{Auto, Cuda, Host};
    let backend =
        settings.backend.parse(|text| choose(text, &[("cuda", Cuda), ("host", Host), ("auto", Auto)]))?;
    let capacity = settings.host_capacity.parse(parse_size)?.unwrap_or(16 << 30);
    let devices = settings.host_devices.parse(|text| {
        let count = text.parse().ok().filter(|count| (1..=MOST_HOST_DEVICES).contains(count));
        count.ok_or_else(|| {
            Error::InvalidArgument(format!("it must be a number from 1 to {MOST_HOST_DEVICES}"))
        })
    })?;
    PER_THREAD_DEFAULT_STREAM.store(settings.per_thread_default_stream, Relaxed);
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    diagnostics::start();
    let host = || Box::new(HostPlatform::new(devices.unwrap_or(1), capacity)) as Box<dyn Platform>;
    let platform = match backend.unwrap_or(Cuda) {
        Host => host(),
        Auto => load_cuda().unwrap_or_else(|_| host()),
        Cuda => load_cuda().map_err(|error| {
            let fault = if let Error::Device { fault, .. } = error { fault } else { Fault::NoDriver };
            let hint =
                format!("To run without one, choose the host backend with {}=host", settings.backend.name);
            Error::device(fault, format!("No usable GPU: {error}. {hint}"))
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

/// The calling thread's device. The thread is switched to it, unless it is in a context of its own.
pub fn current_device() -> Result<&'static Arc<Device>> {
    let runtime = get()?;
    let device = runtime.device(runtime.current_ordinal()?.into())?;
    device.backend().bind_thread_unless_taken()?;
    Ok(device)
}

/// The device that `stream` is of, or else `current`. The caller vouches for the stream.
pub fn device_of(stream: Stream, current: &'static Arc<Device>) -> Result<&'static Arc<Device>> {
    let runtime = get()?;
    let has_it = |device: &&Arc<Device>| match stream.id.is_foreign() {
        true => device.identify_foreign(stream.handle()).is_ok(),
        false => device.owns(stream.id),
    };
    if !runtime.has_several_open() || has_it(&current) {
        return Ok(current);
    }
    Ok(runtime.opened_beside(current).find(has_it).unwrap_or(current))
}

/// Identifies a stream on `current`, or else on the open device that it is of.
pub fn identify_anywhere(
    current: &Arc<Device>,
    identify: impl Fn(&Device) -> Result<Stream>,
) -> Result<Stream> {
    identify(current).or_else(|refusal| {
        get()?.opened_beside(current).find_map(|device| identify(device).ok()).ok_or(refusal)
    })
}

pub fn ordinal_of(device: &Arc<Device>) -> u32 {
    let is_it = |slot: &OnceLock<_>| slot.get().is_some_and(|opened| Arc::ptr_eq(opened, device));
    let found = RUNTIME.get().and_then(|runtime| runtime.devices.iter().position(is_it));
    found.expect("every device comes from here") as u32
}

impl Runtime {
    pub fn device_count(&self) -> u32 {
        self.devices.len() as u32
    }

    fn slot(&self, ordinal: i64) -> Result<&OnceLock<Arc<Device>>> {
        usize::try_from(ordinal).ok().and_then(|index| self.devices.get(index)).ok_or_else(|| {
            let count = self.devices.len();
            Error::device(
                Fault::InvalidDevice,
                format!("there is no device {ordinal}; the device count is {count}"),
            )
        })
    }

    pub fn is_open(&self, ordinal: i64) -> Result<bool> {
        self.slot(ordinal).map(|slot| slot.get().is_some())
    }

    /// It does not open the device.
    pub fn properties(&self, ordinal: i64) -> Result<Properties> {
        self.slot(ordinal).and_then(|_| self.platform.properties(ordinal as u32))
    }

    /// The first call for a device opens it, which makes a context there.
    pub fn device(&self, ordinal: i64) -> Result<&Arc<Device>> {
        let slot = self.slot(ordinal)?;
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

    pub fn has_several_open(&self) -> bool {
        self.opened().nth(1).is_some()
    }

    /// The other devices that any library of the process works on.
    pub fn in_use_beside(&self, current: &Arc<Device>) -> Result<Vec<&Arc<Device>>> {
        let mut others = Vec::new();
        for ordinal in (0..self.device_count()).filter(|&ordinal| ordinal != ordinal_of(current)) {
            if self.is_open(ordinal.into())? || self.platform.is_in_use(ordinal)? {
                others.push(self.device(ordinal.into())?);
            }
        }
        Ok(others)
    }

    fn opened_beside(&self, current: &Arc<Device>) -> impl Iterator<Item = &Arc<Device>> {
        self.opened().filter(move |device| !Arc::ptr_eq(device, current))
    }

    pub fn plain_memory(&self, ordinal: u32) -> Result<Resource> {
        Ok(Arc::new(DirectResource::new(self.device(ordinal.into())?.clone(), MemoryKind::Device)))
    }

    pub fn current_ordinal(&self) -> Result<u32> {
        OVERRIDE.get().or(self.adopted()).map_or_else(|| self.platform.current_device(), Ok)
    }

    pub fn adopted(&self) -> Option<u32> {
        Some(self.adopted.load(Relaxed)).filter(|&ordinal| ordinal != NOT_ADOPTED)
    }

    /// `None` lets each thread choose its device again.
    pub fn adopt(&self, device: Option<&Arc<Device>>) -> Result<()> {
        device.map_or(Ok(()), |device| device.backend().bind_thread_unless_taken())?;
        self.adopted.store(device.map_or(NOT_ADOPTED, ordinal_of), Relaxed);
        Ok(())
    }
}
