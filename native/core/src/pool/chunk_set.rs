//! A set of chunks, as a sparse bitmap over their addresses.

use rustc_hash::FxHashMap;

use crate::placement::Extent;

pub(super) struct ChunkSet {
    chunk_bits: u32,
    /// Each word is for 64 chunks in a row.
    words: FxHashMap<u64, u64>,
    len: u64,
}

impl ChunkSet {
    pub fn new(chunk: u64) -> Self {
        Self { chunk_bits: chunk.ilog2(), words: FxHashMap::default(), len: 0 }
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Adds every chunk that `extent` touches.
    #[inline]
    pub fn add(&mut self, extent: Extent) {
        let (mut next, last) = (extent.start >> self.chunk_bits, (extent.end - 1) >> self.chunk_bits);
        while next <= last {
            let last_in_word = last.min(next | 63);
            let touched = u64::MAX >> (63 - (last_in_word - next)) << (next % 64);
            let word = self.words.entry(next / 64).or_default();
            if touched & !*word != 0 {
                self.len += u64::from((touched & !*word).count_ones());
                *word |= touched;
            }
            next = last_in_word + 1;
        }
    }

    /// The parts of `extent` that lie in chunks of this set.
    pub fn parts_of(&self, extent: Extent) -> impl Iterator<Item = Extent> {
        let chunk = 1 << self.chunk_bits;
        let is_member = |&start: &u64| {
            let index = start >> self.chunk_bits;
            self.words.get(&(index / 64)).is_some_and(|word| word >> (index % 64) & 1 == 1)
        };
        let members = extent.touched_chunks(chunk).chunk_starts(chunk).filter(is_member);
        members.filter_map(move |start| Extent::at(start, chunk).overlap(extent))
    }

    pub fn touches(&self, extent: Extent) -> bool {
        self.parts_of(extent).next().is_some()
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.len = 0;
    }
}
