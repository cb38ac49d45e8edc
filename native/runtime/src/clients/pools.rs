//! Independent pools: chains that are not installed. Their clients remember each block's size.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::RwLock;
use rmm_core::error::unless_exiting;
use rmm_core::placement::{ALIGNMENT, Extent};
use rmm_core::pool::Pool;
use rmm_core::{Error, Resource, Result, Stream, chain};

use super::allocation::{after_the_block_is_gone, allocate_from};
use super::streams;
use crate::builder::Recipe;
use crate::{environment, other_contexts, runtime};

struct Entry {
    handle: u64,
    chain: Resource,
    destroyed: AtomicBool,
}

/// A thread's own view of a pool.
struct Known {
    entry: Arc<Entry>,
    /// The pool's address ranges, as this thread last read them.
    ranges: Vec<Extent>,
}

/// A destroyed pool stays listed until its last block has been freed.
static POOLS: RwLock<BTreeMap<u64, Arc<Entry>>> = RwLock::new(BTreeMap::new());

thread_local! {
    /// The pools that this thread has used, so that it neither reads `POOLS` nor counts a reference for each block.
    static KNOWN: RefCell<Vec<Known>> = const { RefCell::new(Vec::new()) };
}

pub fn create(ordinal: u32, recipe: &Recipe) -> Result<u64> {
    // Never reused, and far from small numbers, so that a stale or made-up handle names no pool.
    static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1 << 60);
    let chain = recipe.build(runtime::get()?.device(ordinal.into())?)?.top();
    let handle = NEXT_HANDLE.fetch_add(1, Ordering::Relaxed);
    POOLS.write().insert(handle, Arc::new(Entry { handle, chain, destroyed: false.into() }));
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
    with(handle, |known| match streams::per_thread_unchecked(stream) {
        _ if size == 0 => Ok(0),
        Some(own) => other_contexts::allocate(&known.entry.chain, size, own),
        None => allocate_from(&known.entry.chain, size, stream).map(|(address, _)| address),
    })
}

#[inline]
pub fn free(handle: u64, address: u64, size: u64, stream: u64) -> Result<()> {
    // In a forked child the block is the parent's.
    if (address, size) == (0, 0) || environment::require_no_fork().is_err() {
        return Ok(());
    }
    with(handle, |known| {
        if size == 0 || !address.is_multiple_of(ALIGNMENT) || !known.covers(address, size) {
            return Err(Error::InvalidArgument(format!(
                "the pool has no block of {size} bytes at {address:#x}"
            )));
        }
        let chain = &known.entry.chain;
        let identified = match streams::per_thread_unchecked(stream) {
            Some(own) => return after_the_block_is_gone(other_contexts::free(chain, address, size, own)),
            None => streams::identify_for_free(chain.device(), stream),
        };
        after_the_block_is_gone(match identified {
            Ok(stream) => other_contexts::free(chain, address, size, stream),
            Err(error) if error.is_bad_argument() => return Err(error),
            Err(error) => other_contexts::free(chain, address, size, Stream::UNKNOWN).and(Err(error)),
        })
    })
}

/// For all that an open pool has in common with any other chain.
pub fn chain_of(handle: u64) -> Result<Resource> {
    find_open(handle).map(|entry| entry.chain.clone())
}

impl Entry {
    fn is_destroyed(&self) -> bool {
        self.destroyed.load(Ordering::Acquire)
    }

    fn is_finished(&self) -> bool {
        self.is_destroyed() && self.chain.snapshot().is_some_and(|state| state.mapped_bytes == 0)
    }
}

impl Known {
    /// cuDF frees to whichever resource is current, so a block of another allocator can arrive here.
    #[inline]
    fn covers(&mut self, address: u64, size: u64) -> bool {
        let holds =
            |range: &Extent| (range.start..range.end).contains(&address) && size <= range.end - address;
        self.ranges.iter().any(holds) || {
            self.ranges = chain::find(&self.entry.chain).map(Pool::address_ranges).unwrap_or_default();
            self.ranges.iter().any(holds)
        }
    }
}

/// A failure handler comes back here while `KNOWN` is borrowed, and then does without.
#[inline(always)]
fn with<T: Default>(handle: u64, action: impl Fn(&mut Known) -> Result<T>) -> Result<T> {
    // The error travels apart, since copying a whole `Result` stalls on the stores that made it.
    let mut failure = None;
    let value = KNOWN.try_with(|known| {
        let mut known = known.try_borrow_mut().ok()?;
        let outcome = action(known.iter_mut().find(|known| known.entry.handle == handle)?);
        Some(outcome.map_err(|error| failure = Some(error)).unwrap_or_default())
    });
    let Ok(Some(value)) = value else { return with_unknown(handle, &action) };
    failure.map_or(Ok(value), Err)
}

#[cold]
fn with_unknown<T>(handle: u64, action: &dyn Fn(&mut Known) -> Result<T>) -> Result<T> {
    let mut new = Known { entry: find(handle)?, ranges: Vec::new() };
    // A thread that is new to the pool may be the first in a context of its own. Its request reports any failure.
    let _ = new.entry.chain.device().backend().finish_other_context();
    let outcome = action(&mut new);
    // A free may come from a destructor of the thread, after the list has been destroyed.
    let _ = KNOWN.try_with(|known| {
        if let Ok(mut known) = known.try_borrow_mut() {
            known.retain(|known| !known.entry.is_destroyed() && known.entry.handle != handle);
            known.push(new);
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
