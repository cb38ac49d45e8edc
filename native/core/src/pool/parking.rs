//! Memory that a pool keeps from other processes while it does not use it, in the driver's own pools. The driver gives
//! the idle memory of those to any request in this process that would otherwise fail.

use std::sync::Arc;

use crate::backend::{PoolExport, PoolHandle};
use crate::{Device, Error, Result, Stream};

/// To add to one of the driver's pools is to allocate all of it, which for that moment nobody else can have. So the
/// memory is spread over about this many.
const PARCELS: u64 = 16;
/// The driver's pools grow and shrink in these steps.
const STEP: u64 = 32 << 20;

pub(super) struct Parking {
    device: Arc<Device>,
    /// What the pool and its parked memory should add up to.
    reserve: u64,
    /// Made at first use. Nothing else may hold it up.
    stream: Option<Stream>,
    /// With the bytes that each had when last asked. The driver may have taken them since.
    parcels: Vec<(PoolHandle, u64)>,
}

impl Parking {
    pub fn new(device: Arc<Device>, reserve: u64) -> Self {
        Self { device, reserve, stream: None, parcels: Vec::new() }
    }

    pub fn bytes(&self) -> u64 {
        self.parcels.iter().map(|&(_, bytes)| bytes).sum()
    }

    pub fn refresh(&mut self) -> Result<()> {
        let backend = self.device.backend();
        let mut parcels = self.parcels.iter_mut().filter(|(_, bytes)| *bytes > 0);
        parcels.try_for_each(|(pool, bytes)| backend.pool_size(*pool).map(|size| *bytes = size))
    }

    /// Parks about `bytes` of the device's free memory, but fills at most one parcel, and leaves room in the reserve
    /// for the `held` bytes of the pool. Returns how much it parked, which is nothing on a driver without pools of its
    /// own.
    pub fn park_some(&mut self, bytes: u64, held: u64) -> Result<u64> {
        match self.refresh().and_then(|()| self.fill_a_parcel(bytes, held)) {
            Err(Error::OutOfMemory(_) | Error::Unsupported(_)) => Ok(0),
            outcome => outcome,
        }
    }

    fn fill_a_parcel(&mut self, bytes: u64, held: u64) -> Result<u64> {
        let backend = self.device.backend();
        let full = (self.reserve / PARCELS).next_multiple_of(STEP).max(STEP);
        let index = self.parcels.iter().position(|&(_, bytes)| bytes < full).unwrap_or(self.parcels.len());
        let before = self.parcels.get(index).map_or(0, |&(_, bytes)| bytes);
        // A request that does not fit would make the driver release all that is parked.
        let room = self
            .reserve
            .saturating_sub(held + self.bytes())
            .min(backend.memory_info()?.free.saturating_sub(STEP));
        let added = bytes.next_multiple_of(STEP).min(full - before).min(room / STEP * STEP);
        if added == 0 {
            return Ok(0);
        }
        if index == self.parcels.len() {
            self.parcels.push((backend.create_pool(u64::MAX, PoolExport::Never)?, 0));
        }
        let pool = self.parcels[index].0;
        let stream = self.stream.map_or_else(|| self.device.create_stream(true), Ok)?;
        self.device.on(*self.stream.insert(stream), |stream| {
            backend.pool_free(backend.pool_allocate(pool, before + added, stream)?, stream)?;
            backend.synchronize_stream(stream)
        })?;
        self.parcels[index].1 = backend.pool_size(pool)?;
        Ok(self.parcels[index].1.saturating_sub(before))
    }

    /// Returns about `bytes` to the device, and returns how much went.
    pub fn unpark(&mut self, bytes: u64) -> Result<u64> {
        self.unpark_to(self.bytes().saturating_sub(bytes))
    }

    /// Returns memory to the device until at most `keep` bytes are parked, and returns how much went.
    pub fn unpark_to(&mut self, keep: u64) -> Result<u64> {
        let (mut excess, mut released) = (self.bytes().saturating_sub(keep).next_multiple_of(STEP), 0);
        for (pool, bytes) in self.parcels.iter_mut().rev().filter(|(_, bytes)| *bytes > 0) {
            if excess == 0 {
                break;
            }
            let part = excess.min(*bytes);
            released += self.device.backend().trim_pool(*pool, *bytes - part)?;
            (*bytes, excess) = (*bytes - part, excess - part);
        }
        Ok(released)
    }

    /// The device has been synchronized.
    pub fn release(&mut self) -> Result<()> {
        while let Some(&(pool, _)) = self.parcels.last() {
            self.device.backend().destroy_pool(pool)?;
            self.parcels.pop();
        }
        self.stream.take().map_or(Ok(()), |stream| self.device.close_stream(stream.id))
    }

    pub fn is_released(&self) -> bool {
        self.parcels.is_empty()
    }
}
