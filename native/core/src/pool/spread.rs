//! How many chunks a lane's memory touches.
//!
//! Another thread can fence a per-thread or foreign stream only by fencing the whole device, which a stalled stream holds
//! up. Scattered over an idle pool, a few small blocks in such a lane would make every large request wait for that.

use rustc_hash::FxHashMap;

use crate::placement::Extent;

/// The chunks of all that the lane has held since it was last empty.
pub(super) struct Spread {
    chunk_bits: u32,
    /// A sparse bitmap: each word is for 64 chunks in a row.
    words: FxHashMap<u64, u64>,
    pub chunks: u64,
}

impl Spread {
    pub fn new(chunk: u64) -> Self {
        Self { chunk_bits: chunk.ilog2(), words: FxHashMap::default(), chunks: 0 }
    }

    #[inline]
    pub fn add(&mut self, extent: Extent) {
        let (mut next, last) = (extent.start >> self.chunk_bits, (extent.end - 1) >> self.chunk_bits);
        while next <= last {
            let last_in_word = last.min(next | 63);
            let touched = u64::MAX >> (63 - (last_in_word - next)) << (next % 64);
            let word = self.words.entry(next / 64).or_default();
            if touched & !*word != 0 {
                self.chunks += u64::from((touched & !*word).count_ones());
                *word |= touched;
            }
            next = last_in_word + 1;
        }
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.chunks = 0;
    }
}
