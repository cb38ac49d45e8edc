//! Each device's current resource: the one that Java has published, or else our own.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use parking_lot::RwLock;
use rmm_core::adaptors::TrackingAdaptor;
use rmm_core::backend::MemoryKind;
use rmm_core::resources::DirectResource;
use rmm_core::{Error, MemoryResource, Result};

use super::blocks::{Claim, outstanding};
use super::environment;
use super::standalone::{self, Options};
use crate::runtime;

static STATE: RwLock<State> =
    RwLock::new(State { owner: Owner::Nobody, chains: BTreeMap::new(), closing: false });

pub struct Chain {
    pub ordinal: u32,
    pub entry: Arc<dyn MemoryResource>,
    /// `entry` without the event handlers on its outside.
    pub without_handlers: Arc<dyn MemoryResource>,
    pub tracker: Arc<TrackingAdaptor>,
}

impl Chain {
    pub fn tracking(ordinal: u32, resource: Arc<dyn MemoryResource>) -> Self {
        let tracker = Arc::new(TrackingAdaptor::new(resource));
        Self { ordinal, entry: tracker.clone(), without_handlers: tracker.clone(), tracker }
    }
}

enum Owner {
    Nobody,
    /// A device gets its resource at its first use.
    Standalone(Options),
    Java,
}

struct State {
    owner: Owner,
    chains: BTreeMap<u32, Arc<Chain>>,
    /// Java is shutting down, and has yet to see whether anything blocks that.
    closing: bool,
}

/// Without a choice, switches the thread to the device that Java has adopted, as Java's own calls do.
pub fn choose_device(choice: Option<u32>) -> Result<u32> {
    let runtime = environment::started_runtime()?;
    if choice.is_none() && runtime.adopted().is_some() {
        runtime::current_device()?;
    }
    let ordinal = choice.map_or_else(|| runtime.current_ordinal(), Ok)?;
    runtime.device(ordinal.into()).map(|_| ordinal)
}

pub fn installed(ordinal: u32) -> Option<Arc<Chain>> {
    STATE.read().chains.get(&ordinal).cloned()
}

/// Also true of plain memory that stands in for a missing resource.
pub fn is_current(chain: &Arc<Chain>) -> bool {
    installed(chain.ordinal).is_none_or(|current| Arc::ptr_eq(&current, chain))
}

pub fn is_initialized() -> bool {
    !STATE.read().chains.is_empty()
}

/// Returns the resource to allocate from. The claim is made under the lock, so no shutdown can miss it.
pub(super) fn claim(ordinal: u32) -> Result<(Arc<Chain>, Claim)> {
    loop {
        let state = STATE.read();
        if state.closing {
            return Err(Error::Closed("RMM is being shut down".into()));
        }
        if let Some(chain) = state.chains.get(&ordinal) {
            return Ok((chain.clone(), Claim::new()));
        }
        if matches!(state.owner, Owner::Java) {
            let device = runtime::get()?.device(ordinal.into())?.clone();
            let plain = Arc::new(DirectResource::new(device, MemoryKind::Device));
            return Ok((Arc::new(Chain::tracking(ordinal, plain)), Claim::new()));
        }
        drop(state);
        build_if_missing(ordinal)?;
    }
}

#[cold]
fn build_if_missing(ordinal: u32) -> Result<()> {
    let mut state = STATE.write();
    let options = match &state.owner {
        Owner::Java => return Ok(()),
        Owner::Nobody => environment::options()?,
        Owner::Standalone(options) => options.clone(),
    };
    build_into(&mut state.chains, &options, ordinal)?;
    state.owner = Owner::Standalone(options);
    Ok(())
}

fn build_into(chains: &mut BTreeMap<u32, Arc<Chain>>, options: &Options, ordinal: u32) -> Result<()> {
    if let Entry::Vacant(slot) = chains.entry(ordinal) {
        slot.insert(Arc::new(standalone::build(options, ordinal)?));
    }
    Ok(())
}

/// Builds the resources of `ordinals` now. With `replace`, those there are go first, unless they are in use.
pub fn initialize(options: Option<Options>, ordinals: &[u32], replace: bool) -> Result<()> {
    let mut state = STATE.write();
    state.require_no_java()?;
    let options = options.map_or_else(environment::options, Ok)?;
    options.validate()?;
    if replace {
        // The old options stay until the end, so that a failure does not lift their limit.
        state.release_all()?;
    } else if !state.chains.is_empty() {
        return Err(Error::Closed("it is initialized already, perhaps by an earlier allocation".into()));
    }
    let mut built = BTreeMap::new();
    ordinals.iter().try_for_each(|&ordinal| build_into(&mut built, &options, ordinal))?;
    (state.chains, state.owner) = (built, Owner::Standalone(options));
    Ok(())
}

pub fn shut_down() -> Result<()> {
    environment::require_no_fork()?;
    let mut state = STATE.write();
    state.require_no_java()?;
    state.release_all()?;
    state.owner = Owner::Nobody;
    Ok(())
}

/// Earlier blocks still return to the resources that made them.
pub fn publish_from_java(chains: Vec<Chain>) {
    let chains = chains.into_iter().map(|chain| (chain.ordinal, Arc::new(chain))).collect();
    let mut state = STATE.write();
    state.owner = Owner::Java;
    let previous = std::mem::replace(&mut state.chains, chains);
    // Dropping a resource may call into Java.
    drop(state);
    drop(previous);
}

pub fn set_closing(closing: bool) {
    STATE.write().closing = closing;
}

impl State {
    fn require_no_java(&self) -> Result<()> {
        match self.owner {
            Owner::Java => {
                Err(Error::Closed("in a JVM, ai.rapids.cudf.Rmm initializes and shuts down".into()))
            }
            _ => Ok(()),
        }
    }

    fn release_all(&mut self) -> Result<()> {
        if let Some(blocker) = outstanding() {
            return Err(Error::Closed(format!("the pool is in use: {blocker}")));
        }
        self.chains.clear();
        Ok(())
    }
}
