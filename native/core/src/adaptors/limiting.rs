//! Refuses allocations beyond a number of live bytes.

use crate::device::Helpers;
use crate::error::Bytes;
use crate::ledger::Ledger;
use crate::{Error, MemoryResource, Resource, Result, Stream};

pub struct LimitingAdaptor {
    upstream: Resource,
    ledger: Ledger,
    pub limit: u64,
    unit: u64,
}

impl LimitingAdaptor {
    /// Each block counts as its size rounded up to `unit`.
    pub fn new(upstream: Resource, limit: u64, unit: u64) -> Result<Self> {
        if unit == 0 {
            return Err(Error::InvalidArgument("the alignment of a limit must be positive, not 0".into()));
        }
        Ok(Self { upstream, ledger: Ledger::with_limit(limit), limit, unit })
    }

    pub fn counted_bytes(&self) -> u64 {
        self.ledger.live()
    }

    fn counted(&self, size: u64) -> u64 {
        size.checked_next_multiple_of(self.unit).unwrap_or(u64::MAX)
    }

    #[cold]
    fn refusal(&self, size: u64, live: u64) -> Error {
        Error::OutOfMemory(format!(
            "requested {}, but the pool is full; pool size {} is a limit, live {}, largest free block {}; {}",
            Bytes(size),
            Bytes(self.limit),
            Bytes(live),
            Bytes((self.limit - live) / self.unit * self.unit),
            self.device().describe_free_memory()
        ))
    }
}

impl MemoryResource for LimitingAdaptor {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        let counted = self.counted(size);
        let helpers = if counted <= self.limit { Helpers::Above } else { Helpers::Nobody };
        let probe = || (self.ledger.probe(counted).map_err(|live| self.refusal(size, live)), helpers);
        self.device().retry_with_idle_memory(std::ptr::from_ref(self).cast(), size, probe)?;
        // Charged only once it exists, or a request that the upstream refuses would crowd out others.
        let address = self.upstream.allocate(size, stream)?;
        match self.ledger.charge(counted) {
            Ok(_) => Ok(address),
            Err(live) => self.upstream.deallocate(address, size, stream).and(Err(self.refusal(size, live))),
        }
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        let outcome = self.upstream.deallocate(address, size, stream);
        self.ledger.refund(self.counted(size));
        outcome
    }

    super::wraps_upstream!();
}
