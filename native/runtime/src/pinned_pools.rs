//! Pinned pools that users hold by number, and the fallbacks behind them. Callers hold raw pointers, so every free is
//! checked.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::{Mutex, RwLock};
use rmm_core::backend::MemoryKind;
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::resources::DirectResource;
use rmm_core::{Device, Error, Resource, Result, Stream};

const DEFAULT_POOL_MAXIMUM: u64 = 64 << 20;

static POOLS: RwLock<BTreeMap<u64, Resource>> = RwLock::new(BTreeMap::new());
static LIVE: Mutex<BTreeMap<u64, Block>> = Mutex::new(BTreeMap::new());
static PREFERRED: AtomicU64 = AtomicU64::new(0);
/// The default pool, if any, and then the driver. Empty until configured or used.
static DEFAULTS: Mutex<Vec<Resource>> = Mutex::new(Vec::new());

/// The pool that it was asked of, if not the fallback; its size; and its source, which outlives a release.
type Block = (Option<u64>, u64, Resource);
type FindDevice<'a> = &'a dyn Fn() -> Result<&'static Arc<Device>>;

pub fn create(device: &Arc<Device>, initial_size: u64, maximum_size: u64, threads: u32) -> Result<u64> {
    let pool = pooled(direct(device, threads), initial_size, maximum_size)?;
    // Random, so that neither a made-up number nor one from another class loader names a pool.
    let number = RandomState::new().hash_one(Arc::as_ptr(&pool)) >> 2 | 1 << 61;
    POOLS.write().insert(number, pool);
    Ok(number)
}

/// Its memory lives until its last block is freed.
pub fn release(number: u64) -> Result<()> {
    let pool = POOLS.write().remove(&number).ok_or_else(|| unknown(number))?;
    let _ = PREFERRED.compare_exchange(number, 0, SeqCst, SeqCst);
    pool.close()
}

/// `None` if the pool is exhausted.
pub fn allocate(number: u64, size: u64) -> Result<Option<u64>> {
    match allocate_from(&find(number)?, Some(number), size) {
        Err(Error::OutOfMemory(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Makes a pool, or with 0 none, the first that the fallback tries. Returns the previous one.
pub fn prefer(number: u64) -> Result<u64> {
    let pools = POOLS.read();
    (number == 0 || pools.contains_key(&number))
        .then(|| PREFERRED.swap(number, SeqCst))
        .ok_or_else(|| unknown(number))
}

/// Returns false if the default pool has been configured or used already.
pub fn configure_default(initial_size: u64, maximum_size: u64, device: FindDevice<'_>) -> Result<bool> {
    let mut defaults = DEFAULTS.lock();
    let is_first = defaults.is_empty();
    if is_first {
        let driver = direct(device()?, 1);
        let pool = (maximum_size > 0).then(|| pooled(driver.clone(), initial_size, maximum_size));
        defaults.extend(pool.transpose()?.into_iter().chain([driver]));
    }
    Ok(is_first)
}

pub fn allocate_with_fallback(size: u64, device: FindDevice<'_>) -> Result<u64> {
    match find(PREFERRED.load(SeqCst)).and_then(|pool| allocate_from(&pool, None, size)) {
        _ if size == 0 => return Ok(0),
        Err(Error::OutOfMemory(_) | Error::Closed(_)) => configure_default(0, DEFAULT_POOL_MAXIMUM, device)?,
        outcome => return outcome,
    };
    let defaults = DEFAULTS.lock().clone();
    match (allocate_from(&defaults[0], None, size), defaults.get(1)) {
        (Err(Error::OutOfMemory(_)), Some(driver)) => allocate_from(driver, None, size),
        (outcome, _) => outcome,
    }
}

fn allocate_from(source: &Resource, number: Option<u64>, size: u64) -> Result<u64> {
    let address = source.allocate(size, Stream::LEGACY)?;
    LIVE.lock().extend((size > 0).then(|| (address, (number, size, source.clone()))));
    Ok(address)
}

/// Changes nothing unless `address` is a live block of exactly `size` bytes, from that pool or else the fallback.
pub fn free(number: Option<u64>, address: u64, size: u64) -> Result<()> {
    let mut live = LIVE.lock();
    let problem = match live.get(&address).filter(|block| block.0 == number).cloned() {
        None if (address, size) == (0, 0) => return Ok(()),
        None => number
            .map(find)
            .transpose()
            .map(|_| format!("{address:#x} is not a live block of this pinned pool"))?,
        Some((_, known, _)) if known != size => {
            format!("pinned block {address:#x} has {known} bytes but was freed as {size}")
        }
        Some((.., source)) => {
            // Removed first: once the block is free, another thread may be given the same address.
            live.remove(&address);
            drop(live);
            return source.deallocate(address, size, Stream::LEGACY);
        }
    };
    Err(Error::InvalidArgument(problem))
}

fn direct(device: &Arc<Device>, threads: u32) -> Resource {
    Arc::new(DirectResource::new(device.clone(), MemoryKind::Pinned { threads }))
}

fn pooled(upstream: Resource, initial_size: u64, maximum_size: u64) -> Result<Resource> {
    let options = PoolOptions { stream_ordered: false, ..PoolOptions::new(initial_size, maximum_size) };
    Ok(Arc::new(Pool::new(upstream, options)?))
}

fn find(number: u64) -> Result<Resource> {
    POOLS.read().get(&number).cloned().ok_or_else(|| unknown(number))
}

fn unknown(number: u64) -> Error {
    Error::Closed(format!("{number:#x} is not the handle of an open pinned pool"))
}
