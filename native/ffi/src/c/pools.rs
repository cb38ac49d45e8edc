//! Independent pools, which share nothing with the installed chains. Their clients remember each block's size.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::RwLock;
use rmm_core::error::unless_exiting;
use rmm_core::placement::{ALIGNMENT, Extent};
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::snapshot::Snapshot;
use rmm_core::{Error, MemoryResource, Result, Stream};

use super::boundary::{after_the_block_is_gone, is_bad_argument};
use super::{allocation, environment, streams};
use crate::process::{other_contexts, runtime};

struct Entry {
    handle: u64,
    pool: Pool,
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

pub fn create(ordinal: u32, options: PoolOptions) -> Result<u64> {
    // Never reused, and far from small numbers, so that a stale or made-up handle names no pool.
    static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1 << 60);
    let pool = Pool::new(runtime::get()?.plain_memory(ordinal)?, options)?;
    let handle = NEXT_HANDLE.fetch_add(1, Ordering::Relaxed);
    let entry = Entry { handle, pool, destroyed: false.into() };
    POOLS.write().insert(handle, Arc::new(entry));
    Ok(handle)
}

pub fn destroy(handle: u64) -> Result<()> {
    let entry = find_open(handle)?;
    // Closed first: a pool that counts as destroyed and holds nothing is forgotten, so it must not grow again.
    let outcome = entry.pool.close();
    if entry.destroyed.swap(true, Ordering::AcqRel) {
        return Err(unknown(handle));
    }
    POOLS.write().retain(|_, entry| !entry.is_finished());
    unless_exiting(outcome)
}

#[inline]
pub fn allocate(handle: u64, size: u64, stream: u64) -> Result<u64> {
    environment::require_no_fork()?;
    with(handle, |known| {
        let pool = &known.entry.pool;
        if size == 0 {
            return Ok(0);
        }
        if let Some(own) = streams::per_thread_unchecked(stream)
            && let Some(address) = pool.allocate_from_lane(size, own)
        {
            return Ok(address);
        }
        let undo = |address, idle| pool.deallocate(address, size, idle);
        allocation::allocate_from(pool, size, stream, undo).map(|(address, _)| address)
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
        let pool = &known.entry.pool;
        if streams::per_thread_unchecked(stream).is_some_and(|own| pool.free_to_lane(address, size, own)) {
            return Ok(());
        }
        let stream = streams::identify_for_free(pool.device(), stream);
        if stream.as_ref().is_err_and(is_bad_argument) {
            return stream.map(drop);
        }
        let ordered_on = *stream.as_ref().unwrap_or(&Stream::UNKNOWN);
        let taken_back = other_contexts::take_back(pool, ordered_on);
        after_the_block_is_gone(
            pool.deallocate(address, size, ordered_on).and(taken_back).and(stream.map(drop)),
        )
    })
}

pub fn trim(handle: u64, keep: u64) -> Result<u64> {
    Ok(find_open(handle)?.pool.trim(keep)?.unwrap_or(0))
}

pub fn snapshot(handle: u64) -> Result<Snapshot> {
    Ok(find_open(handle)?.pool.snapshot().unwrap_or_default())
}

impl Entry {
    fn is_destroyed(&self) -> bool {
        self.destroyed.load(Ordering::Acquire)
    }

    fn is_finished(&self) -> bool {
        self.is_destroyed() && self.pool.snapshot().is_some_and(|state| state.mapped_bytes == 0)
    }
}

impl Known {
    /// cuDF frees to whichever resource is current, so a block of another allocator can arrive here.
    #[inline]
    fn covers(&mut self, address: u64, size: u64) -> bool {
        let holds =
            |range: &Extent| (range.start..range.end).contains(&address) && size <= range.end - address;
        self.ranges.iter().any(holds) || {
            self.ranges = self.entry.pool.address_ranges();
            self.ranges.iter().any(holds)
        }
    }
}

/// A pool over plain memory runs no callback, so `action` cannot come back here while `KNOWN` is borrowed.
#[inline]
fn with<T>(handle: u64, action: impl Fn(&mut Known) -> Result<T>) -> Result<T> {
    let outcome = KNOWN.try_with(|known| {
        known.borrow_mut().iter_mut().find(|known| known.entry.handle == handle).map(&action)
    });
    outcome.ok().flatten().unwrap_or_else(|| with_unknown(handle, &action))
}

#[cold]
fn with_unknown<T>(handle: u64, action: &dyn Fn(&mut Known) -> Result<T>) -> Result<T> {
    let mut new = Known { entry: find(handle)?, ranges: Vec::new() };
    let outcome = action(&mut new);
    // A free may come from a destructor of the thread, after the list has been destroyed.
    let _ = KNOWN.try_with(|known| {
        let mut known = known.borrow_mut();
        known.retain(|known| !known.entry.is_destroyed());
        known.push(new);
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
