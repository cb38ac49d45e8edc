//! Builds a device's resource in a process without a JVM.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rmm_core::adaptors::{LimitingAdaptor, LogTarget};
use rmm_core::backend::{MemoryKind, PoolExport};
use rmm_core::error::Bytes;
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::resources::{DirectResource, DriverPoolResource};
use rmm_core::{Error, MemoryResource, Result};

use super::chains::Chain;
use super::environment;
use crate::runtime;

/// The driver's pool consumes memory in these units.
const ASYNC_UNIT: u64 = 512;

#[derive(Clone, Copy)]
pub enum Mode {
    Direct(MemoryKind),
    Pool(MemoryKind),
    Async,
}

#[derive(Clone)]
pub struct Options {
    pub mode: Mode,
    /// Otherwise half of the device's free memory.
    pub initial_size: Option<u64>,
    /// Otherwise the device's memory.
    pub maximum_size: Option<u64>,
    pub log_file: Option<PathBuf>,
}

impl Options {
    /// Refuses what can be refused before the old resources go.
    pub(super) fn validate(&self) -> Result<()> {
        environment::remap()?;
        match (self.mode, self.initial_size, self.maximum_size) {
            (Mode::Pool(_) | Mode::Async, Some(initial), Some(maximum)) if initial > maximum => {
                Err(Error::InvalidArgument(format!(
                    "the initial pool size of {} exceeds the maximum of {}",
                    Bytes(initial),
                    Bytes(maximum)
                )))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn build(options: &Options, ordinal: u32) -> Result<Chain> {
    options.validate()?;
    let device = runtime::get()?.device(ordinal.into())?.clone();
    let memory = device.backend().memory_info()?;
    let maximum = options.maximum_size.unwrap_or(memory.total.max(options.initial_size.unwrap_or(0)));
    let initial = options.initial_size.unwrap_or(maximum.min(memory.free / 2));
    let resource: Arc<dyn MemoryResource> = match options.mode {
        Mode::Direct(kind) => Arc::new(DirectResource::new(device, kind)),
        Mode::Pool(kind) => {
            let sizes = PoolOptions { remap: environment::remap()?, ..PoolOptions::new(initial, maximum) };
            Arc::new(Pool::new(Arc::new(DirectResource::new(device, kind)), sizes)?)
        }
        Mode::Async => {
            let pool = DriverPoolResource::new(device, initial, maximum, PoolExport::Never)?;
            Arc::new(LimitingAdaptor::new(Arc::new(pool), maximum, ASYNC_UNIT)?)
        }
    };
    let chain = Chain::tracking(ordinal, resource);
    if let Some(path) = &options.log_file {
        chain.tracker.log.start(LogTarget::File(file_for(path, ordinal)), true)?;
    }
    Ok(chain)
}

/// `log.csv` becomes `log.dev0.csv`.
fn file_for(path: &Path, ordinal: u32) -> PathBuf {
    let mut extension = std::ffi::OsString::from(format!("dev{ordinal}"));
    if let Some(old) = path.extension() {
        extension.extend([".".as_ref(), old]);
    }
    path.with_extension(extension)
}
