//! Reservations, chunks and mappings, with the driver's rules that the host backend does not enforce.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::CUmemAllocationProp;
use parking_lot::Mutex;
use rmm_core::backend::{Backend, ChunkHandle, VirtualMemory};

use crate::codes::{INVALID_VALUE, NOT_SUPPORTED, Outcome, UNKNOWN, require};
use crate::context::{current_device, host};
use crate::control::{CONTROL, Feature, Held};
use crate::device::check_usage;

struct Mapping {
    end: u64,
    chunk: u64,
    /// One bit for each device that has access.
    devices: u32,
}

static MAPPED: Mutex<BTreeMap<u64, Mapping>> = Mutex::new(BTreeMap::new());
static RDMA_CHUNKS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

/// Chunks belong to the device, so any context will do.
static MEMORY: OnceLock<Arc<dyn Backend>> = OnceLock::new();

fn memory() -> Outcome<&'static dyn VirtualMemory> {
    MEMORY
        .get_or_init(host)
        .virtual_memory()
        .filter(|_| CONTROL.has(Feature::VirtualMemory))
        .ok_or(NOT_SUPPORTED)
}

pub fn granularity() -> Outcome<u64> {
    Ok(memory()?.granularity())
}

pub fn reserve(size: u64, alignment: u64) -> Outcome<u64> {
    let alignment = alignment.max(memory()?.granularity());
    Ok(memory()?.reserve(size, alignment).inspect(|_| Held::Reservations.gain())?)
}

pub fn unreserve(address: u64, size: u64) -> Outcome {
    require(MAPPED.lock().range(address..address + size).next().is_none(), INVALID_VALUE)?;
    Ok(memory()?.unreserve(address, size).map(|()| Held::Reservations.lose())?)
}

pub fn create_chunk(size: u64, properties: &CUmemAllocationProp) -> Outcome<u64> {
    let rdma = properties.allocFlags.gpuDirectRDMACapable != 0;
    require(size.is_multiple_of(memory()?.granularity()), INVALID_VALUE)?;
    require(!rdma || CONTROL.has(Feature::Rdma), INVALID_VALUE)?;
    CONTROL.note_made(check_usage(properties.allocFlags.usage)?);
    let ChunkHandle(chunk) = memory()?.create_chunk(size)?;
    Held::Chunks.gain();
    if rdma {
        RDMA_CHUNKS.lock().insert(chunk);
        Held::RdmaChunks.gain();
    }
    Ok(chunk)
}

pub fn destroy_chunk(chunk: u64) -> Outcome {
    memory()?.destroy_chunk(ChunkHandle(chunk))?;
    Held::Chunks.lose();
    if RDMA_CHUNKS.lock().remove(&chunk) {
        Held::RdmaChunks.lose();
    }
    Ok(())
}

pub fn map(address: u64, size: u64, chunk: u64) -> Outcome {
    memory()?.map(address, size, ChunkHandle(chunk))?;
    MAPPED.lock().insert(address, Mapping { end: address + size, chunk, devices: 0 });
    Held::Mappings.gain();
    Ok(())
}

pub fn enable(address: u64, size: u64, device: i32) -> Outcome {
    let chunk = MAPPED.lock().get(&address).ok_or(INVALID_VALUE)?.chunk;
    require(CONTROL.has(Feature::AccessToRdmaChunks) || !RDMA_CHUNKS.lock().contains(&chunk), UNKNOWN)?;
    MAPPED.lock().range_mut(address..address + size).for_each(|(_, mapping)| mapping.devices |= 1 << device);
    Ok(memory()?.enable(address, size)?)
}

/// Refuses work that a real device would fault on.
pub fn check_access(address: u64) -> Outcome {
    let mapped = MAPPED.lock();
    let mapping = mapped.range(..=address).next_back().filter(|(_, mapping)| address < mapping.end);
    require(mapping.is_none_or(|(_, mapping)| mapping.devices & (1 << current_device()) != 0), INVALID_VALUE)
}

pub fn unmap(address: u64, size: u64) -> Outcome {
    memory()?.unmap(address, size)?;
    let mut mapped = MAPPED.lock();
    for start in mapped.range(address..address + size).map(|(&start, _)| start).collect::<Vec<_>>() {
        mapped.remove(&start);
        Held::Mappings.lose();
    }
    Ok(())
}
