//! Which chunks a lane's latest frees touch.
//!
//! Another thread can fence a per-thread or foreign stream only by fencing the whole device, which a stalled stream
//! holds up. Scattered over an idle pool, a few small blocks in such a lane would make every large request wait for
//! that. So the lane's own thread records a fence, the *mark*, whenever its frees since the last one touch too many
//! chunks.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::pending::Batch;
use crate::Stream;
use crate::placement::Extent;

pub(super) struct Spread {
    chunk_bits: u32,
    /// A sparse bitmap: each word is for 64 chunks in a row.
    words: FxHashMap<u64, u64>,
    chunks: u64,
    /// It has no extents, and is behind all frees that the bitmap does not show.
    mark: Option<Arc<Batch>>,
}

impl Spread {
    pub fn new(chunk: u64) -> Self {
        Self { chunk_bits: chunk.ilog2(), words: FxHashMap::default(), chunks: 0, mark: None }
    }

    /// Returns a new mark if more than `most` chunks are touched now. The caller should poll it once it has unlocked.
    #[inline]
    pub fn add(&mut self, freed: Extent, stream: Stream, most: u64) -> Option<Arc<Batch>> {
        let (mut next, last) = (freed.start >> self.chunk_bits, (freed.end - 1) >> self.chunk_bits);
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
        (self.chunks > most).then(|| self.new_mark(stream))
    }

    /// For all that an emptied lane held: a batch behind the mark, and the parts that need a later fence.
    pub fn split(&mut self, extents: Vec<Extent>) -> (Option<Arc<Batch>>, Vec<Extent>) {
        let split = match self.mark.take() {
            Some(mark) if !mark.has_passed() && !mark.is_fenced() => (None, extents),
            mark => {
                let latest = extents.iter().flat_map(|&extent| self.touched_parts(extent)).collect();
                (mark.and_then(|mark| mark.with_extents(extents)), latest)
            }
        };
        self.clear();
        split
    }

    fn touched_parts(&self, extent: Extent) -> impl Iterator<Item = Extent> {
        let chunk = 1 << self.chunk_bits;
        let is_touched = |&start: &u64| {
            let index = start >> self.chunk_bits;
            self.words.get(&(index / 64)).is_some_and(|word| word >> (index % 64) & 1 == 1)
        };
        let touched = extent.touched_chunks(chunk).chunk_starts(chunk).filter(is_touched);
        touched.filter_map(move |start| Extent::at(start, chunk).overlap(extent))
    }

    #[cold]
    fn new_mark(&mut self, stream: Stream) -> Arc<Batch> {
        self.clear();
        self.mark.insert(Batch::new(stream, Vec::new())).clone()
    }

    fn clear(&mut self) {
        self.words.clear();
        self.chunks = 0;
    }
}
