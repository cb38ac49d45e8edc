//! The chains of a process without a JVM, where a device gets its own at its first use.

use std::collections::btree_map::Entry;
use std::path::PathBuf;
use std::sync::{Arc, Once};

use parking_lot::Mutex;
use rmm_core::adaptors::{LimitingAdaptor, TrackingAdaptor};
use rmm_core::backend::{MemoryKind, PoolExport};
use rmm_core::error::Bytes;
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::resources::{DirectResource, DriverPoolResource};
use rmm_core::{Error, Resource, Result};

use super::blocks;
use super::environment::{self, variable};
use crate::process::installed::{self, Installed};
use crate::process::settings::{choose, parse_size};
use crate::process::{logs, runtime};

/// What a device without a chain will get; `None` for what the environment says.
static OPTIONS: Mutex<Option<Options>> = Mutex::new(None);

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
    /// Otherwise the device's memory, or no limit for a managed pool.
    pub maximum_size: Option<u64>,
    pub log_file: Option<PathBuf>,
}

impl Options {
    /// A pool that nobody has sized starts empty, since the card may be shared.
    fn from_environment() -> Result<Self> {
        use MemoryKind::{Device, Managed};
        let modes = [
            ("pool", Mode::Pool(Device)),
            ("managed_pool", Mode::Pool(Managed)),
            ("async", Mode::Async),
            ("direct", Mode::Direct(Device)),
            ("managed", Mode::Direct(Managed)),
        ];
        Ok(Self {
            mode: variable("RMM_RS_MODE").parse(|text| choose(text, &modes))?.unwrap_or(Mode::Pool(Device)),
            initial_size: variable("RMM_RS_INITIAL_POOL_SIZE").parse(parse_size)?.or(Some(0)),
            maximum_size: variable("RMM_RS_MAXIMUM_POOL_SIZE").parse(parse_size)?,
            log_file: logs::file_from_environment(),
        })
    }

    /// Refuses what can be refused before the old resources go.
    fn validate(&self) -> Result<()> {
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

pub fn initialize(ordinal: u32) -> Result<()> {
    installed::change(|installed| {
        require_no_java(installed)?;
        if !installed.chains.is_empty() {
            return Err(Error::Closed("it is initialized already, perhaps by an earlier allocation".into()));
        }
        add_chains(installed, Options::from_environment()?, &[ordinal])
    })
}

pub fn reinitialize(options: Options, ordinals: &[u32]) -> Result<()> {
    installed::change(|installed| {
        options.validate()?;
        // The old options stay until the end, so that a failure does not lift their limit.
        release_all(installed)?;
        add_chains(installed, options, ordinals)
    })
}

#[cold]
pub fn build_if_missing(ordinal: u32) -> Result<()> {
    installed::change(|installed| {
        if installed.by_java {
            return Ok(());
        }
        let options = OPTIONS.lock().clone().map_or_else(Options::from_environment, Ok)?;
        add_chains(installed, options, &[ordinal])
    })
}

pub fn shut_down() -> Result<()> {
    environment::require_no_fork()?;
    installed::change(|installed| release_all(installed).map(|()| *OPTIONS.lock() = None))
}

fn require_no_java(installed: &Installed) -> Result<()> {
    match installed.by_java {
        true => Err(Error::Closed("in a JVM, ai.rapids.cudf.Rmm initializes and shuts down".into())),
        false => Ok(()),
    }
}

fn release_all(installed: &mut Installed) -> Result<()> {
    require_no_java(installed)?;
    if let Some(blocker) = blocks::outstanding() {
        return Err(Error::Closed(format!("the pool is in use: {blocker}")));
    }
    installed.chains.clear();
    Ok(())
}

/// Gives a chain to each of these devices that has none. A failure changes nothing.
fn add_chains(installed: &mut Installed, options: Options, ordinals: &[u32]) -> Result<()> {
    static FIRST_CHAIN: Once = Once::new();
    FIRST_CHAIN.call_once(environment::warn_if_in_a_jvm);
    options.validate()?;
    let mut chains = installed.chains.clone();
    for &ordinal in ordinals {
        if let Entry::Vacant(slot) = chains.entry(ordinal) {
            slot.insert(build(&options, ordinal)?);
        }
    }
    (installed.chains, *OPTIONS.lock()) = (chains, Some(options));
    Ok(())
}

/// The initial and the maximum size, with defaults for those that are not given.
pub fn pool_sizes(ordinal: u32, initial: Option<u64>, maximum: Option<u64>) -> Result<(u64, u64)> {
    let memory = runtime::get()?.device(ordinal.into())?.backend().memory_info()?;
    let maximum = maximum.unwrap_or(memory.total.max(initial.unwrap_or(0)));
    Ok((initial.unwrap_or(maximum.min(memory.free / 2)), maximum))
}

fn build(options: &Options, ordinal: u32) -> Result<Resource> {
    let device = runtime::get()?.device(ordinal.into())?.clone();
    let unlimited = matches!(options.mode, Mode::Pool(MemoryKind::Managed)).then_some(u64::MAX);
    let (initial, maximum) = pool_sizes(ordinal, options.initial_size, options.maximum_size.or(unlimited))?;
    let resource: Resource = match options.mode {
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
    let chain: Resource = Arc::new(TrackingAdaptor::new(resource));
    options.log_file.as_ref().map_or(Ok(()), |path| logs::start(&chain, path))?;
    Ok(chain)
}
