//! The chain that is installed on each device, and the rules for changing it.
//!
//! Only the outermost layer is stored. The tracker and the event handler are found by walking down from it.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};

use parking_lot::{RwLock, RwLockReadGuard};
use rmm_core::adaptors::{EventAdaptor, TrackingAdaptor};
use rmm_core::error::unless_exiting;
use rmm_core::{Error, MemoryResource, Resource, Result, Stream, chain};

use super::leases;
use super::other_contexts;
use super::runtime::{self, ordinal_of};

static INSTALLED: RwLock<Installed> = RwLock::new(Installed::nothing(false));

/// The address of the one installed chain whose handler hears of frees, so that a free needs no lock to find out.
static OBSERVED_CHAIN: AtomicUsize = AtomicUsize::new(NONE);
const NONE: usize = 0;
const SEVERAL: usize = usize::MAX;

pub struct Installed {
    pub chains: BTreeMap<u32, Resource>,
    /// In a JVM only `Rmm` installs chains, and a device without one has plain memory.
    pub by_java: bool,
    /// While Java is shutting down, the chains that it began with.
    pub shutting_down: Option<Vec<Resource>>,
    /// The adaptors that [`Self::set_handler`] was given.
    registered: Vec<Weak<dyn MemoryResource>>,
}

pub fn read() -> RwLockReadGuard<'static, Installed> {
    INSTALLED.read()
}

pub fn get(ordinal: u32) -> Option<Resource> {
    read().chains.get(&ordinal).cloned()
}

pub fn is_installed(chain: &Resource) -> bool {
    read().chains.values().any(|installed| Arc::ptr_eq(installed, chain))
}

/// Every change goes through here. Earlier blocks still return to the chains that made them.
pub fn change<T>(edit: impl FnOnce(&mut Installed) -> T) -> T {
    // Dropping one of Java's chains may run its callbacks, so that waits until the lock is released.
    let _previous;
    let mut installed = INSTALLED.write();
    _previous = installed.by_java.then(|| installed.chains.clone());
    leases::forget_recent();
    let outcome = edit(&mut installed);
    let observed = installed.chains.values().filter(|chain| handlers(chain).any(EventAdaptor::observes));
    OBSERVED_CHAIN.store(observed.map(address_of).reduce(|_, _| SEVERAL).unwrap_or(NONE), Release);
    outcome
}

/// Gives a block back to the chain that made it. Handlers come and go while blocks are live, and the free is reported
/// to the one that is installed over the block's tracker by then.
#[inline]
pub fn free(source: &Resource, address: u64, size: u64, stream: Stream) -> Result<()> {
    let has_the_right_handler = match OBSERVED_CHAIN.load(Acquire) {
        NONE => !chain::downcast(source).is_some_and(EventAdaptor::observes),
        observed => observed == address_of(source),
    };
    unless_exiting(match has_the_right_handler && !other_contexts::are_known() {
        true => source.deallocate(address, size, stream),
        false => free_slowly(source, address, size, stream, has_the_right_handler),
    })
}

#[cold]
fn free_slowly(
    source: &Resource,
    address: u64,
    size: u64,
    stream: Stream,
    has_the_right_handler: bool,
) -> Result<()> {
    let taken_back = other_contexts::take_back(&**source, stream);
    let freed = match has_the_right_handler {
        true => source.deallocate(address, size, stream),
        false => free_and_report(source, address, size, stream),
    };
    freed.and(taken_back)
}

fn free_and_report(source: &Resource, address: u64, size: u64, stream: Stream) -> Result<()> {
    fn report(handlers: &[&EventAdaptor], size: u64, free: &dyn Fn() -> Result<()>) -> Result<()> {
        let Some((outermost, rest)) = handlers.split_first() else { return free() };
        outermost.report_free(size, || report(rest, size, free))
    }
    let Some(current) = get(ordinal_of(source.device())) else {
        return source.deallocate(address, size, stream);
    };
    let is_installed = |layer| chain::layers(&current).any(|installed| Arc::ptr_eq(installed, layer));
    // Handlers that were taken off a chain that is still in use hear no more.
    let below_old_handlers =
        chain::layers(source).find(|layer| is_installed(layer) || as_handler(layer).is_none());
    let source = below_old_handlers.filter(|layer| is_installed(layer)).unwrap_or(source);
    let bypassed: Vec<_> = handlers(&current).filter(|handler| handler.is_bypassed_by(source)).collect();
    report(&bypassed, size, &|| source.deallocate(address, size, stream))
}

impl Installed {
    pub const fn nothing(by_java: bool) -> Self {
        Self { chains: BTreeMap::new(), by_java, shutting_down: None, registered: Vec::new() }
    }

    /// While a shutdown is under way, allocations from installed chains fail.
    pub fn set_shutting_down(&mut self, under_way: bool) {
        let chains = self.shutting_down.take().unwrap_or_else(|| self.chains.values().cloned().collect());
        chains
            .iter()
            .filter_map(chain::find::<TrackingAdaptor>)
            .for_each(|it| it.set_shutting_down(under_way));
        self.shutting_down = under_way.then_some(chains);
    }

    /// Makes these the only chains. All threads then use the device of a single one.
    pub fn initialize(&mut self, chains: Vec<Resource>) -> Result<()> {
        runtime::get()?.adopt(chains.first().filter(|_| chains.len() == 1).map(|only| only.device()))?;
        self.chains = chains.into_iter().map(|chain| (ordinal_of(chain.device()), chain)).collect();
        Ok(())
    }

    /// Replaces the chain of the calling thread's device. The first chain, and the successor of a single one, may be on any device.
    pub fn set_current(&mut self, here: u32, chain: Option<Resource>) -> Result<()> {
        let runtime = runtime::get()?;
        match self.chains.keys().all(|&ordinal| ordinal == here && runtime.adopted() == Some(here)) {
            true => self.initialize(chain.into_iter().collect()),
            false => self.set(here, chain),
        }
    }

    /// No device stays adopted once another one gets a chain, or it loses its own.
    pub fn set(&mut self, ordinal: u32, chain: Option<Resource>) -> Result<()> {
        let (runtime, has_chain) = (runtime::get()?, chain.is_some());
        let previous = match chain.map(|chain| (ordinal_of(chain.device()), chain)) {
            Some((own, chain)) if own == ordinal => self.chains.insert(ordinal, chain),
            Some((own, _)) => {
                return Err(Error::InvalidArgument(format!(
                    "the resource is on device {own}, not {ordinal}"
                )));
            }
            None => self.chains.remove(&ordinal),
        };
        let is_adopted = runtime.adopted() == Some(ordinal);
        if previous.is_some() != has_chain && has_chain != is_adopted { runtime.adopt(None) } else { Ok(()) }
    }

    /// `adaptor` is an event adaptor over its device's installed chain.
    pub fn set_handler(&mut self, adaptor: Resource) -> Result<()> {
        let ordinal = ordinal_of(adaptor.device());
        if self.handler(ordinal).is_some() {
            return Err(Error::Closed("Another event handler is already set".into()));
        }
        self.registered.retain(|earlier| earlier.strong_count() > 0);
        self.registered.push(Arc::downgrade(&adaptor));
        self.set(ordinal, Some(adaptor))
    }

    /// Its layer stays in the chain, and only forwards from now on.
    pub fn clear_handler(&mut self, ordinal: u32) -> Result<()> {
        self.handler(ordinal).map_or(Ok(()), EventAdaptor::close)
    }

    /// An adaptor that a user built under a pool hears of that pool's regions only, and is not the device's handler.
    fn handler(&self, ordinal: u32) -> Option<&EventAdaptor> {
        let top = self.chains.get(&ordinal)?;
        let is_registered =
            |layer: &&Resource| self.registered.iter().any(|it| it.as_ptr().addr() == address_of(layer));
        handlers(top).chain(chain::layers(top).filter(is_registered).filter_map(as_handler)).next()
    }
}

/// Those that the chain's blocks pass through.
fn handlers(chain: &Resource) -> impl Iterator<Item = &EventAdaptor> {
    chain::path_of_a_block(chain).filter_map(as_handler)
}

fn as_handler(layer: &Resource) -> Option<&EventAdaptor> {
    chain::downcast::<EventAdaptor>(layer).filter(|adaptor| adaptor.has_handler())
}

#[inline]
fn address_of(chain: &Resource) -> usize {
    Arc::as_ptr(chain).addr()
}
