//! Pinned pools that users hold by number, and the fallbacks behind them. Callers hold raw pointers, so every free is
//! checked.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rmm_core::backend::MemoryKind;
use rmm_core::pinned::{PinnedOptions, PinnedPool};
use rmm_core::resources::DirectResource;
use rmm_core::{Device, Error, MemoryResource, Resource, Result, Stream, chain};

use crate::gate;
use crate::host_budget::ACCOUNT;
use crate::watch::{self, Place};

const DEFAULT_POOL_MAXIMUM: u64 = 64 << 20;
const DEFAULT_POOL_REGION: u64 = 4 << 20;
/// One long-lived block keeps its whole region, so a pool without a size leaves smaller ones to the default pool.
const SMALL_BLOCK: u64 = 1 << 20;

static POOLS: RwLock<BTreeMap<u64, Arc<PinnedPool>>> = RwLock::new(BTreeMap::new());
static LIVE: Mutex<BTreeMap<u64, Block>> = Mutex::new(BTreeMap::new());
static PREFERRED: AtomicU64 = AtomicU64::new(0);
/// `None` until configured or used.
static DEFAULTS: Mutex<Option<Defaults>> = Mutex::new(None);

/// The pool that it was asked of, if not the fallback; its size; and its source, which outlives a release.
type Block = (Option<u64>, u64, Resource);
type FindDevice<'a> = &'a dyn Fn() -> Result<Arc<Device>>;
/// Says what work may still use a freed block.
pub type FindStream<'a> = &'a dyn Fn(&Arc<Device>) -> Result<Stream>;

#[derive(Clone)]
struct Defaults {
    pool: Option<Arc<PinnedPool>>,
    driver: Resource,
}

pub fn create(device: &Arc<Device>, options: PinnedOptions) -> Result<u64> {
    let pool = Arc::new(PinnedPool::new(device.clone(), ACCOUNT.clone(), options)?);
    // Random, so that neither a made-up number nor one from another class loader names a pool. No address is as high.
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

/// `None` if the request has to fall back to ordinary memory.
pub fn allocate(number: u64, size: u64) -> Result<Option<u64>> {
    let found = allocate_from(&find(number)?, Some(number), size)?;
    if found.is_none() {
        ACCOUNT.note_fallback(size);
    }
    Ok(found)
}

/// For a buffer that need not be pinned. `None` unless the pool has memory to spare.
pub fn allocate_if_idle(number: u64, size: u64) -> Result<Option<u64>> {
    let pool = find(number)?;
    Ok(pool.allocate_if_idle(size)?.map(|address| enter(address, (Some(number), size, pool))))
}

/// Makes a pool, or with 0 none, the first that the fallback tries. Returns the previous one.
pub fn prefer(number: u64) -> Result<u64> {
    let pools = POOLS.read();
    (number == 0 || pools.contains_key(&number))
        .then(|| PREFERRED.swap(number, SeqCst))
        .ok_or_else(|| unknown(number))
}

/// Returns false if the default pool has been configured or used already.
pub fn configure_default(size: u64, device: FindDevice<'_>) -> Result<bool> {
    let options = PinnedOptions { initial_size: size, ..PinnedOptions::new(Some(size), true) };
    defaults_with(options, device).map(|(_, is_new)| is_new)
}

/// From the preferred pool, else the default pool, else the driver.
pub fn allocate_with_fallback(size: u64, device: FindDevice<'_>) -> Result<u64> {
    match find(PREFERRED.load(SeqCst)).and_then(|pool| allocate_from(&pool, None, size)) {
        _ if size == 0 => return Ok(0),
        Ok(Some(address)) => return Ok(address),
        Ok(None) | Err(Error::Closed(_)) => {}
        Err(error) => return Err(error),
    }
    let Defaults { pool, driver } = defaults(device)?;
    if let Some(address) = pool.map_or(Ok(None), |pool| allocate_from(&pool, None, size))? {
        return Ok(address);
    }
    ACCOUNT.note_fallback(size);
    Ok(enter(driver.allocate(size, Stream::LEGACY)?, (None, size, driver)))
}

fn allocate_from(pool: &Arc<PinnedPool>, number: Option<u64>, size: u64) -> Result<Option<u64>> {
    let waits = pool.options().waits;
    if size < SMALL_BLOCK
        && pool.options().ceiling.is_none()
        && let Some(small) = defaults(&|| Ok(pool.device().clone()))?.pool
        && let Some(address) = if waits { small.try_allocate(size) } else { small.allocate_at_once(size) }?
    {
        return Ok(Some(enter(address, (number, size, small))));
    }
    Ok(pool.try_allocate(size)?.map(|address| enter(address, (number, size, pool.clone()))))
}

fn enter(address: u64, block: Block) -> u64 {
    let size = block.1;
    LIVE.lock().extend((size > 0).then_some((address, block)));
    watch::note_allocation(address, size, || Place::Pinned);
    address
}

/// Changes nothing unless `address` is a live block of exactly `size` bytes, from that pool or else the fallback.
/// Without a stream, the block is reused at once.
pub fn free(number: Option<u64>, address: u64, size: u64, stream: Option<FindStream<'_>>) -> Result<()> {
    // Not under the lock, since this asks the driver.
    let source = stream.and_then(|_| LIVE.lock().get(&address).map(|block| block.2.clone()));
    let stream = match stream.zip(source).map(|(find, source)| find(source.device())) {
        Some(Err(error)) if error.is_bad_argument() => return Err(error),
        found => stream.map(|_| found.and_then(Result::ok).unwrap_or(Stream::UNKNOWN)),
    };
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
            watch::note_free(address);
            return give_back(&source, address, size, stream);
        }
    };
    Err(Error::InvalidArgument(problem))
}

fn give_back(source: &Resource, address: u64, size: u64, stream: Option<Stream>) -> Result<()> {
    match (stream, chain::downcast::<PinnedPool>(source)) {
        (Some(stream), _) => gate::free(source, address, size, stream),
        (None, Some(pool)) => pool.free_now(address, size),
        (None, None) => source.deallocate(address, size, Stream::LEGACY),
    }
}

fn defaults(device: FindDevice<'_>) -> Result<Defaults> {
    let options = PinnedOptions::new(Some(DEFAULT_POOL_MAXIMUM), true);
    defaults_with(PinnedOptions { shortest_region: DEFAULT_POOL_REGION, ..options }, device)
        .map(|found| found.0)
}

/// Also returns whether this call made them.
fn defaults_with(options: PinnedOptions, device: FindDevice<'_>) -> Result<(Defaults, bool)> {
    let mut defaults = DEFAULTS.lock();
    if let Some(made) = &*defaults {
        return Ok((made.clone(), false));
    }
    // The driver is behind this pool, so no request has to wait for queued work.
    let (device, options) = (device()?, PinnedOptions { patience: Duration::ZERO, ..options });
    let pool = (options.ceiling > Some(0)).then(|| PinnedPool::new(device.clone(), ACCOUNT.clone(), options));
    let driver = Arc::new(DirectResource::new(device, MemoryKind::Pinned { threads: 1 }));
    Ok((defaults.insert(Defaults { pool: pool.transpose()?.map(Arc::new), driver }).clone(), true))
}

fn find(number: u64) -> Result<Arc<PinnedPool>> {
    POOLS.read().get(&number).cloned().ok_or_else(|| unknown(number))
}

fn unknown(number: u64) -> Error {
    Error::Closed(format!("{number:#x} is not the handle of an open pinned pool"))
}
