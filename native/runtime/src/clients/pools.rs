//! Independent pools: chains that are not installed, and that their clients name by a handle.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use rmm_core::backend::PointerKind;
use rmm_core::block_owners::{BlockOwners, Ownership};
use rmm_core::error::unless_exiting;
use rmm_core::overflow::OverflowAdaptor;
use rmm_core::pool::Pool;
use rmm_core::{Error, Resource, Result, Stream, chain, hooks};

use super::allocation::{after_the_block_is_gone, allocate_from};
use super::blocks::BLOCKS;
use super::streams;
use crate::builder::Recipe;
use crate::watch::{self, Place};
use crate::{environment, gate, installed, runtime};

/// cuDF's tracker rounds sizes up to this, also those of the blocks that were allocated without it.
const TRACKER_UNIT: u64 = 512;

struct Entry {
    handle: u64,
    chain: Resource,
    destroyed: AtomicBool,
    /// Whether another library's failure handler lies above it, and decides when it overflows.
    has_outer_handler: AtomicBool,
}

static OWNERS: LazyLock<BlockOwners> = LazyLock::new(BlockOwners::default);
/// A destroyed pool stays listed until its last block has been freed.
static POOLS: RwLock<BTreeMap<u64, Arc<Entry>>> = RwLock::new(BTreeMap::new());

thread_local! {
    /// The pools that this thread has used, so that it neither reads `POOLS` nor counts a reference for each block.
    static KNOWN: RefCell<Vec<Arc<Entry>>> = const { RefCell::new(Vec::new()) };
    /// Whether an outer handler has given up on the request that this thread is about to repeat.
    static IS_GIVEN_UP: Cell<bool> = const { Cell::new(false) };
}

pub fn create(ordinal: u32, recipe: &Recipe) -> Result<u64> {
    // Never reused, and far from small numbers, so that a stale or made-up handle names no pool.
    static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1 << 60);
    let chain = recipe.build(runtime::get()?.device(ordinal.into())?)?.top();
    let handle = NEXT_HANDLE.fetch_add(1, Ordering::Relaxed);
    let entry = Entry { handle, chain, destroyed: false.into(), has_outer_handler: false.into() };
    POOLS.write().insert(handle, Arc::new(entry));
    Ok(handle)
}

pub fn destroy(handle: u64) -> Result<()> {
    let entry = find_open(handle)?;
    // Closed first: a pool that counts as destroyed and holds nothing is forgotten, so it must not grow again.
    let outcome = chain::layers(&entry.chain).try_for_each(|layer| layer.close());
    if entry.destroyed.swap(true, Ordering::AcqRel) {
        return Err(unknown(handle));
    }
    POOLS.write().retain(|_, entry| !entry.is_finished());
    unless_exiting(outcome)
}

#[inline]
pub fn allocate(handle: u64, size: u64, stream: u64) -> Result<u64> {
    environment::require_no_fork()?;
    with(handle, |entry| {
        if size == 0 {
            return Ok(0);
        }
        let attempt = || allocate_from(&entry.chain, size, stream);
        let has_outer_handler = entry.has_outer_handler.load(Ordering::Relaxed);
        let refused = |error| {
            watch::note_refusal(&entry.chain, &error);
            error
        };
        let (address, _) = match has_outer_handler && IS_GIVEN_UP.take() {
            true => hooks::as_last_resort(attempt).map_err(refused)?,
            false => match attempt() {
                Ok(block) => block,
                Err(refusal) if has_outer_handler => return Err(refused(refusal)),
                Err(refusal) => gate::last_resort(&entry.chain, refusal, attempt).map_err(refused)?,
            },
        };
        OWNERS.add(address, Ownership { pool: handle, size });
        watch::note_allocation(address, size, || entry.place_of(address));
        Ok(address)
    })
}

pub fn set_outer_handler(handle: u64, is_there: bool) -> Result<()> {
    find(handle).map(|entry| entry.has_outer_handler.store(is_there, Ordering::Relaxed))
}

/// For an outer handler: says whether this thread's next request is its last resort.
pub fn set_given_up(is_given_up: bool) {
    IS_GIVEN_UP.set(is_given_up);
}

/// Changes nothing unless `address` is a live block of that pool, and of that size.
#[inline]
pub fn free(handle: u64, address: u64, size: u64, stream: u64) -> Result<()> {
    // In a forked child the block is the parent's.
    if (address, size) == (0, 0) || environment::require_no_fork().is_err() {
        return Ok(());
    }
    let claim =
        || OWNERS.remove(address, Ownership { pool: handle, size }).map(|()| watch::note_free(address));
    with(handle, |entry| free_to(&entry.chain, address, size, stream, claim))
}

/// Frees a block of any independent pool, or a whole allocation of the driver.
pub fn free_to_owner(address: u64, size: u64, stream: u64) -> Result<()> {
    let runtime = environment::started_runtime()?;
    let fits = |own: u64| own.div_ceil(TRACKER_UNIT) == size.div_ceil(TRACKER_UNIT);
    if let Some(block) = OWNERS.find(address) {
        return free(block.pool, address, if fits(block.size) { block.size } else { size }, stream);
    }
    let found = runtime.device(runtime.current_ordinal()?.into())?.backend().describe(address)?;
    let is_whole = found.extent.start == address && fits(found.extent.len());
    if !matches!(found.kind, PointerKind::Device | PointerKind::Managed) || !is_whole || is_ours(address) {
        return Err(Error::InvalidArgument(format!(
            "the {size} bytes at {address:#x} are neither a live block of an independent pool nor a whole allocation \
             of the driver: they were freed already, or are part of another allocator's memory"
        )));
    }
    free_to(&runtime.plain_memory(found.device)?, address, size, stream, || Ok(()))
}

/// Nothing changes if the stream is bad, or `claim` fails.
#[inline(always)]
fn free_to(
    chain: &Resource,
    address: u64,
    size: u64,
    stream: u64,
    claim: impl Fn() -> Result<()>,
) -> Result<()> {
    after_the_block_is_gone(match streams::identify(chain.device(), stream) {
        Ok(stream) => {
            claim()?;
            gate::free(chain, address, size, stream)
        }
        Err(error) if error.is_bad_argument() => return Err(error),
        Err(error) => {
            claim()?;
            gate::free(chain, address, size, Stream::UNKNOWN).and(Err(error))
        }
    })
}

/// A contiguous pool's region is a whole allocation of the driver too, and so is a block of a chain without a pool.
fn is_ours(address: u64) -> bool {
    let mut chains: Vec<Resource> = POOLS.read().values().map(|entry| entry.chain.clone()).collect();
    chains.extend(installed::read().chains.values().cloned());
    let mut ranges = chains.iter().filter_map(chain::find).flat_map(Pool::address_ranges);
    ranges.any(|range| (range.start..range.end).contains(&address)) || BLOCKS.edit(address, |_| ()).is_some()
}

/// For all that an open pool has in common with any other chain.
pub fn chain_of(handle: u64) -> Result<Resource> {
    find_open(handle).map(|entry| entry.chain.clone())
}

impl Entry {
    fn is_destroyed(&self) -> bool {
        self.destroyed.load(Ordering::Acquire)
    }

    fn place_of(&self, address: u64) -> Place {
        let is_on_host = chain::find(&self.chain).is_some_and(|it: &OverflowAdaptor| it.is_on_host(address));
        if is_on_host { Place::Overflow } else { Place::Device }
    }

    fn is_finished(&self) -> bool {
        self.is_destroyed()
            && self.chain.snapshot().is_some_and(|state| state.mapped_bytes == 0)
            && chain::find(&self.chain).is_none_or(OverflowAdaptor::is_empty)
    }
}

/// A failure handler comes back here while `KNOWN` is borrowed, and then cannot add to it.
#[inline(always)]
fn with<T: Default>(handle: u64, action: impl Fn(&Entry) -> Result<T>) -> Result<T> {
    // The error travels apart, since copying a whole `Result` stalls on the stores that made it.
    let mut failure = None;
    let value = KNOWN.try_with(|known| {
        let known = known.try_borrow().ok()?;
        let outcome = action(known.iter().find(|entry| entry.handle == handle)?);
        Some(outcome.map_err(|error| failure = Some(error)).unwrap_or_default())
    });
    let Ok(Some(value)) = value else { return with_unknown(handle, &action) };
    failure.map_or(Ok(value), Err)
}

#[cold]
fn with_unknown<T>(handle: u64, action: &dyn Fn(&Entry) -> Result<T>) -> Result<T> {
    let entry = find(handle)?;
    let outcome = action(&entry);
    // A free may come from a destructor of the thread, after the list has been destroyed.
    let _ = KNOWN.try_with(|known| {
        if let Ok(mut known) = known.try_borrow_mut() {
            known.retain(|known| !known.is_destroyed() && known.handle != handle);
            known.push(entry);
        }
    });
    outcome
}

fn find_open(handle: u64) -> Result<Arc<Entry>> {
    environment::require_no_fork()?;
    Some(find(handle)?).filter(|entry| !entry.is_destroyed()).ok_or_else(|| unknown(handle))
}

fn find(handle: u64) -> Result<Arc<Entry>> {
    POOLS.read().get(&handle).cloned().ok_or_else(|| unknown(handle))
}

fn unknown(handle: u64) -> Error {
    Error::Closed(format!("{handle:#x} is not the handle of a pool, or that pool has been destroyed"))
}
