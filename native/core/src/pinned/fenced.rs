//! Freed blocks that queued work may still use. The host cannot be made to wait behind a stream, so they are set aside.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::device::Fence;
use crate::placement::{Extent, total_len};

#[derive(Default)]
pub(super) struct Fenced(Mutex<VecDeque<(Fence, Extent)>>);

impl Fenced {
    pub fn add(&self, fence: Fence, block: Extent) {
        self.0.lock().push_back((fence, block));
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn bytes(&self) -> u64 {
        total_len(self.0.lock().iter().map(|&(_, block)| block))
    }

    /// Hands over the blocks whose work is done, until it has met `patience` others. Those go to the back, so that a
    /// stalled stream hides nothing. It keeps the lock, so that no block is ever in neither place.
    pub fn collect(&self, mut patience: usize, mut take: impl FnMut(Extent)) {
        let mut queue = self.0.lock();
        for _ in 0..queue.len() {
            let Some((fence, block)) = queue.pop_front() else { return };
            if fence.is_passed().unwrap_or(false) {
                take(block);
                continue;
            }
            queue.push_back((fence, block));
            patience -= 1;
            if patience == 0 {
                return;
            }
        }
    }
}
