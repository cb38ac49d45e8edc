//! How many chunks a lane's memory may touch.
//!
//! Another thread can fence a per-thread or foreign stream only by fencing the whole device, which a stalled stream holds
//! up. Scattered over an idle pool, a few small blocks in such a lane would make every large request wait for that.

use rustc_hash::FxHashMap;

use crate::placement::Extent;

/// An upper bound, over all that the lane has held since it was last empty.
pub(super) struct Spread {
    chunk_bits: u32,
    /// By its first chunk, the most chunks that an extent has touched.
    spans: FxHashMap<u64, u64>,
    pub chunks: u64,
}

impl Spread {
    pub fn new(chunk: u64) -> Self {
        Self { chunk_bits: chunk.ilog2(), spans: FxHashMap::default(), chunks: 0 }
    }

    #[inline]
    pub fn add(&mut self, extent: Extent) {
        let first = extent.start >> self.chunk_bits;
        let span = ((extent.end - 1) >> self.chunk_bits) - first + 1;
        let known = self.spans.entry(first).or_default();
        if span > *known {
            self.chunks += span - std::mem::replace(known, span);
        }
    }

    pub fn clear(&mut self) {
        self.spans.clear();
        self.chunks = 0;
    }
}
