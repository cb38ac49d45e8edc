//! Allocations, the driver's pools and registered host memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cudarc::driver::sys::{CUmemAllocationHandleType as HandleType, CUmemPoolProps};
use parking_lot::Mutex;
use rmm_core::backend::{Location, MemoryKind, PointerInfo, PointerKind, StreamHandle};
use rmm_core::placement::Extent;

use crate::codes::{
    HOST_MEMORY_ALREADY_REGISTERED, HOST_MEMORY_NOT_REGISTERED, INVALID_DEVICE, INVALID_VALUE, NOT_SUPPORTED,
    Outcome, require,
};
use crate::context::host;
use crate::control::{CONTROL, Feature, Held};
use crate::device::check_usage;

static POOLS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
/// The end of each range, by its start.
static REGISTERED: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

pub fn allocate(kind: MemoryKind, size: u64) -> Outcome<u64> {
    require(size > 0, INVALID_VALUE)?;
    require(kind != MemoryKind::Managed || CONTROL.has(Feature::ManagedMemory), NOT_SUPPORTED)?;
    Ok(host().allocate(kind, size).inspect(|_| Held::Allocations.gain())?)
}

/// The host backend knows each block's kind, and keeps its bytes for the work that is queued.
pub fn free_without_waiting(address: u64) -> Outcome {
    Ok(host().free(MemoryKind::Device, address, 0).map(|()| Held::Allocations.lose())?)
}

pub fn free(address: u64) -> Outcome {
    host().synchronize_device()?;
    free_without_waiting(address)
}

/// A pool keeps no memory in reserve: each block is an allocation of its own.
pub fn create_pool(properties: &CUmemPoolProps) -> Outcome<u64> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let fabric = properties.handleTypes == HandleType::CU_MEM_HANDLE_TYPE_FABRIC;
    require(CONTROL.has(Feature::MemoryPools), NOT_SUPPORTED)?;
    require(!fabric || CONTROL.has(Feature::FabricHandles), NOT_SUPPORTED)?;
    CONTROL.note_made(check_usage(properties.usage)?);
    let pool = NEXT.fetch_add(1, Relaxed);
    POOLS.lock().insert(pool);
    Held::Pools.gain();
    Ok(pool)
}

pub fn check_pool(pool: u64) -> Outcome {
    require(POOLS.lock().contains(&pool), INVALID_VALUE)
}

pub fn destroy_pool(pool: u64) -> Outcome {
    require(POOLS.lock().remove(&pool), INVALID_VALUE).map(|()| Held::Pools.lose())
}

pub fn register(address: u64, size: u64) -> Outcome {
    let mut registered = REGISTERED.lock();
    let overlaps = registered.range(..address + size).next_back().is_some_and(|(_, &end)| end > address);
    require(!overlaps, HOST_MEMORY_ALREADY_REGISTERED)?;
    registered.insert(address, address + size);
    Held::Registrations.gain();
    Ok(())
}

pub fn unregister(address: u64) -> Outcome {
    REGISTERED.lock().remove(&address).map(|_| Held::Registrations.lose()).ok_or(HOST_MEMORY_NOT_REGISTERED)
}

/// The host backend takes registered memory for pageable, which it copies to but does not fill.
pub fn fill(target: u64, value: u8, size: u64, stream: StreamHandle) -> Outcome {
    let end = REGISTERED.lock().range(..=target).next_back().map_or(0, |(_, &end)| end);
    if target.saturating_add(size) > end {
        return Ok(host().fill(target, value, size, stream)?);
    }
    let bytes = vec![value; size as usize];
    Ok(host().copy(target, bytes.as_ptr() as u64, size, stream)?)
}

/// Answers the six attributes that the backend asks for, in its order.
pub fn describe(address: u64, places: &mut [&mut u64; 6]) -> Outcome {
    let mut info = host().describe(address)?;
    if let Some((&start, &end)) =
        REGISTERED.lock().range(..=address).next_back().filter(|(_, end)| address < **end)
    {
        info = PointerInfo {
            kind: PointerKind::Pinned,
            extent: Extent { start, end },
            device_address: address,
            ..info
        };
    }
    let (memory_type, managed) = ((info.kind as u64).min(2), (info.kind == PointerKind::Managed).into());
    let answers = [memory_type, managed, info.extent.start, info.extent.len(), 0, info.device_address];
    places.iter_mut().zip(answers).for_each(|(place, answer)| **place = answer);
    Ok(())
}

pub fn prefetch(address: u64, size: u64, to: i32, stream: StreamHandle) -> Outcome {
    require(CONTROL.has(Feature::ConcurrentManagedAccess), INVALID_DEVICE)?;
    Ok(host().prefetch(
        Extent::at(address, size),
        if to < 0 { Location::Host } else { Location::Here },
        stream,
    )?)
}

pub fn last_prefetch(address: u64) -> Outcome<i32> {
    Ok(host()
        .describe(address)?
        .prefetched_to
        .map_or(-2, |place| if place == Location::Host { -1 } else { 0 }))
}
