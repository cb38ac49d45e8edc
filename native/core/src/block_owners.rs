//! Which pool each block is of, and its size. A pool keeps no such record, so a wrong free would corrupt it.

use crate::live_blocks::LiveBlocks;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ownership {
    /// Any number that names a pool.
    pub pool: u64,
    pub size: u64,
}

#[derive(Default)]
pub struct BlockOwners(LiveBlocks<Ownership>);

impl BlockOwners {
    #[inline]
    pub fn add(&self, address: u64, ownership: Ownership) {
        self.0.insert(address, ownership);
    }

    pub fn find(&self, address: u64) -> Option<Ownership> {
        self.0.edit(address, |ownership| *ownership)
    }

    /// Forgets a block that is about to be freed. It changes nothing unless the block is live, and is as claimed.
    #[inline]
    pub fn remove(&self, address: u64, claimed: Ownership) -> Result<()> {
        match self.0.remove_if(address, |&actual| if actual == claimed { Ok(()) } else { Err(actual) }) {
            Some(Ok(_)) => Ok(()),
            found => Err(wrong_free(address, claimed, found.and_then(Result::err))),
        }
    }
}

#[cold]
fn wrong_free(address: u64, claimed: Ownership, actual: Option<Ownership>) -> Error {
    let cause = match actual {
        None => "it was freed already, or never came from this pool".to_owned(),
        Some(actual) if actual.pool != claimed.pool => format!("that block is of pool {:#x}", actual.pool),
        Some(actual) => format!("that block has {} bytes", actual.size),
    };
    Error::InvalidArgument(format!(
        "the pool has no block of {} bytes at {address:#x}: {cause}",
        claimed.size
    ))
}
