//! Aligns blocks to more than 256 bytes, as GPUDirect Storage needs.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::placement::ALIGNMENT;
use crate::{Error, MemoryResource, Resource, Result, Stream};

pub struct AlignedAdaptor {
    upstream: Resource,
    alignment: u64,
    threshold: u64,
    /// The upstream's address of each block that does not start there.
    padded: Mutex<HashMap<u64, u64>>,
}

impl AlignedAdaptor {
    /// Blocks of less than `threshold` bytes pass unchanged.
    pub fn new(upstream: Resource, alignment: u64, threshold: u64) -> Result<Self> {
        if !alignment.is_power_of_two() {
            return Err(Error::InvalidArgument(format!(
                "the alignment must be a power of two, not {alignment}"
            )));
        }
        Ok(Self { upstream, alignment: alignment.max(ALIGNMENT), threshold, padded: Mutex::default() })
    }

    /// Whole units, so that a transfer of whole units stays in the block, and room to move the start. `None` for a
    /// block that passes unchanged.
    fn padded_size(&self, size: u64) -> Option<u64> {
        let whole = size.checked_next_multiple_of(self.alignment).unwrap_or(u64::MAX);
        (size >= self.threshold.max(1) && self.alignment > ALIGNMENT)
            .then(|| whole.saturating_add(self.alignment - ALIGNMENT))
    }
}

impl MemoryResource for AlignedAdaptor {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        let start = self.upstream.allocate(self.padded_size(size).unwrap_or(size), stream)?;
        let address = self.padded_size(size).map_or(start, |_| start.next_multiple_of(self.alignment));
        if address != start {
            self.padded.lock().insert(address, start);
        }
        Ok(address)
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        let Some(padded_size) = self.padded_size(size) else {
            return self.upstream.deallocate(address, size, stream);
        };
        let start = self.padded.lock().remove(&address).unwrap_or(address);
        self.upstream.deallocate(start, padded_size, stream)
    }

    // Not `wraps_upstream!`, since the layers below see other blocks than those above.
    fn upstream(&self) -> Option<&Resource> {
        Some(&self.upstream)
    }
}
