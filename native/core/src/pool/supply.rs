//! The device's memory as a pool of chunks may draw on it.

use std::sync::Arc;

use super::options::PoolOptions;
use super::parking::Parking;
use crate::backend::MemoryInfo;
use crate::error::Bytes;
use crate::{Device, Error, Result};

pub(super) struct Supply {
    device: Arc<Device>,
    /// The initial size, in whole chunks.
    pub reserve: u64,
    headroom: u64,
    /// For a pool that lends its memory.
    pub parking: Option<Parking>,
}

impl Supply {
    pub fn new(device: &Arc<Device>, options: &PoolOptions, chunk: u64) -> Self {
        Self {
            device: device.clone(),
            reserve: options.initial_size.next_multiple_of(chunk),
            headroom: options.device_headroom,
            parking: options.lends.then(|| Parking::new(device.clone(), options.initial_size)),
        }
    }

    /// Makes sure that the device has `len` bytes, in whole chunks, for a pool that holds `held`.
    pub fn secure(&mut self, held: u64, len: u64) -> Result<()> {
        let is_reserved = held + len <= self.reserve;
        let headroom = if is_reserved { 0 } else { self.headroom };
        let Some(parking) = &mut self.parking else { return self.require_free(len, headroom) };
        parking.unpark_to(self.reserve.saturating_sub(held + len))?;
        loop {
            let refusal = match self.require_free(len, headroom) {
                Err(refusal @ Error::OutOfMemory(_)) => refusal,
                outcome => return outcome,
            };
            // Others have taken memory that the reserve counts on.
            match self.parking.as_mut().filter(|parking| parking.bytes() > 0) {
                Some(parking) => _ = parking.unpark(len)?,
                None if is_reserved => return self.claim_from_other_pools(len).map_err(|_| refusal),
                None => return Err(refusal),
            }
        }
    }

    /// What is idle in the driver's pools counts as used, until a request is about to fail.
    fn claim_from_other_pools(&self, len: u64) -> Result<()> {
        let memory = self.device.backend().virtual_memory().expect("the pool remaps");
        memory.destroy_chunk(memory.create_chunk(len)?)
    }

    pub fn require_free(&self, len: u64, headroom: u64) -> Result<()> {
        let backend = self.device.backend();
        let MemoryInfo { free, total } = backend.memory_info()?;
        if len.saturating_add(headroom) <= if backend.understates_free_memory() { total } else { free } {
            return Ok(());
        }
        let kept =
            if headroom > 0 { format!(", of which {} stay free", Bytes(headroom)) } else { String::new() };
        Err(Error::OutOfMemory(format!("{} are needed, device free {}{kept}", Bytes(len), Bytes(free))))
    }
}
