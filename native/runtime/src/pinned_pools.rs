//! Pinned pools that users hold by number, and the chain of fallbacks behind them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rmm_core::resources::PinnedResource;
use rmm_core::{Device, Error, Result};

const DEFAULT_POOL_MAXIMUM: u64 = 64 << 20;

struct Entry {
    pool: Arc<PinnedResource>,
    /// A released pool stays listed until its last block is freed.
    released: bool,
}

static POOLS: RwLock<BTreeMap<u64, Entry>> = RwLock::new(BTreeMap::new());

static FALLBACK: Mutex<Fallback> =
    Mutex::new(Fallback { preferred: 0, defaults: None, owners: BTreeMap::new() });

struct Fallback {
    /// The number of the pool to try first, or 0.
    preferred: u64,
    /// The default pool, if any, and then the driver. `None` until configured or used.
    defaults: Option<Vec<Arc<PinnedResource>>>,
    /// Which of them made each live block.
    owners: BTreeMap<u64, Arc<PinnedResource>>,
}

pub fn create(device: &Arc<Device>, initial_size: u64, maximum_size: u64, threads: u32) -> Result<u64> {
    let pool = Arc::new(PinnedResource::pooled(device.clone(), initial_size, maximum_size, threads)?);
    // Random, so that neither a made-up number nor one from another class loader names a pool.
    let number = RandomState::new().hash_one(Arc::as_ptr(&pool)) >> 2 | 1 << 61;
    POOLS.write().insert(number, Entry { pool, released: false });
    Ok(number)
}

fn find(number: u64, even_if_released: bool) -> Result<(Arc<PinnedResource>, bool)> {
    match POOLS.read().get(&number) {
        Some(entry) if even_if_released || !entry.released => Ok((entry.pool.clone(), entry.released)),
        _ => Err(unknown(number)),
    }
}

fn unknown(number: u64) -> Error {
    Error::Closed(format!("{number:#x} is not the handle of an open pinned pool"))
}

/// `None` if the pool is exhausted.
pub fn allocate(number: u64, size: u64) -> Result<Option<u64>> {
    find(number, false)?.0.try_allocate(size)
}

pub fn free(number: u64, address: u64, size: u64) -> Result<()> {
    let (pool, released) = find(number, true)?;
    let outcome = pool.free(address, size);
    if released {
        forget_finished();
    }
    outcome
}

pub fn release(number: u64) -> Result<()> {
    let pool = match POOLS.write().get_mut(&number) {
        Some(entry) if !entry.released => {
            entry.released = true;
            entry.pool.clone()
        }
        _ => return Err(unknown(number)),
    };
    let mut fallback = FALLBACK.lock();
    if fallback.preferred == number {
        fallback.preferred = 0;
    }
    drop(fallback);
    let outcome = pool.close();
    forget_finished();
    outcome
}

fn forget_finished() {
    POOLS.write().retain(|_, entry| !(entry.released && entry.pool.is_released()));
}

/// Makes a pool, or with 0 none, the first that the fallback tries. Returns the previous one.
pub fn prefer(number: u64) -> Result<u64> {
    let mut fallback = FALLBACK.lock();
    if number != 0 {
        find(number, false)?;
    }
    Ok(std::mem::replace(&mut fallback.preferred, number))
}

/// Returns false if the default pool has been configured or used already.
pub fn configure_default(size: u64, device: impl FnOnce() -> Result<&'static Arc<Device>>) -> Result<bool> {
    let mut fallback = FALLBACK.lock();
    if fallback.defaults.is_some() {
        return Ok(false);
    }
    fallback.defaults = Some(make_defaults(device()?, size, size)?);
    Ok(true)
}

fn make_defaults(
    device: &Arc<Device>,
    initial_size: u64,
    maximum_size: u64,
) -> Result<Vec<Arc<PinnedResource>>> {
    let pool =
        (maximum_size > 0).then(|| PinnedResource::pooled(device.clone(), initial_size, maximum_size, 1));
    Ok(pool.transpose()?.into_iter().chain([PinnedResource::direct(device.clone())]).map(Arc::new).collect())
}

/// `device` is asked only if the default pool has yet to be made.
pub fn allocate_with_fallback(
    size: u64,
    device: impl FnOnce() -> Result<&'static Arc<Device>>,
) -> Result<u64> {
    if size == 0 {
        return Ok(0);
    }
    let preferred = FALLBACK.lock().preferred;
    if let Ok((pool, _)) = find(preferred, false) {
        match allocate_and_record(&pool, size) {
            Err(Error::OutOfMemory(_) | Error::Closed(_)) => {}
            outcome => return outcome,
        }
    }
    let mut fallback = FALLBACK.lock();
    let defaults = match &fallback.defaults {
        Some(defaults) => defaults.clone(),
        None => fallback.defaults.insert(make_defaults(device()?, 0, DEFAULT_POOL_MAXIMUM)?).clone(),
    };
    drop(fallback);
    let mut outcome = allocate_and_record(&defaults[0], size);
    for next in &defaults[1..] {
        if outcome.as_ref().is_err_and(Error::is_out_of_memory) {
            outcome = allocate_and_record(next, size);
        }
    }
    outcome
}

fn allocate_and_record(source: &Arc<PinnedResource>, size: u64) -> Result<u64> {
    let address = source.allocate(size)?;
    FALLBACK.lock().owners.insert(address, source.clone());
    Ok(address)
}

pub fn free_with_fallback(address: u64, size: u64) -> Result<()> {
    if (address, size) == (0, 0) {
        return Ok(());
    }
    // Removed first: once the block is free, another thread may be given the same address.
    let owner = FALLBACK.lock().owners.remove(&address).ok_or_else(|| {
        Error::InvalidArgument(format!("{address:#x} is not a live block of the fallback pinned pool"))
    })?;
    let outcome = owner.free(address, size);
    if let Err(Error::InvalidArgument(_)) = outcome {
        FALLBACK.lock().owners.insert(address, owner);
    }
    forget_finished();
    outcome
}
