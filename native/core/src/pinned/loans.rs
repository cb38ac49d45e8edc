//! Blocks that have been lent to buffers that need no pinning. They use the pool, but are no reason for its size.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::placement::Extent;

#[derive(Default)]
pub(super) struct Loans {
    addresses: Mutex<FxHashSet<u64>>,
    bytes: AtomicU64,
}

impl Loans {
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn add(&self, block: Extent) {
        self.addresses.lock().insert(block.start);
        self.bytes.fetch_add(block.len(), Relaxed);
    }

    /// Returns whether the block was on loan.
    pub fn end(&self, block: Extent) -> bool {
        let was_lent = self.bytes() > 0 && self.addresses.lock().remove(&block.start);
        if was_lent {
            self.bytes.fetch_sub(block.len(), Relaxed);
        }
        was_lent
    }
}
