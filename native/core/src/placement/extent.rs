//! Ranges of addresses.

/// Every address is a multiple of this, and pools consume memory in multiples of it.
pub const ALIGNMENT: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Start = 0,
    End = 1,
}

/// The addresses `start..end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extent {
    pub start: u64,
    pub end: u64,
}

impl Extent {
    pub const fn at(start: u64, len: u64) -> Self {
        Self { start, end: start + len }
    }

    pub const fn len(self) -> u64 {
        self.end - self.start
    }

    pub const fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// At most the first `len` bytes.
    pub fn head(self, len: u64) -> Self {
        Self::at(self.start, len.min(self.len()))
    }

    /// At most the last `len` bytes.
    pub fn tail(self, len: u64) -> Self {
        Self { start: self.end - len.min(self.len()), end: self.end }
    }

    pub fn cut(self, len: u64, side: Side) -> Self {
        if side == Side::Start { self.head(len) } else { self.tail(len) }
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        Self::non_empty(self.start.max(other.start), self.end.min(other.end))
    }

    /// What is left on either side of `inner`.
    pub fn without(self, inner: Self) -> impl Iterator<Item = Self> {
        let below = Self::non_empty(self.start, inner.start.min(self.end));
        below.into_iter().chain(Self::non_empty(inner.end.max(self.start), self.end))
    }

    /// The chunks that lie wholly inside. `chunk` is a power of two, here and below.
    pub fn whole_chunks(self, chunk: u64) -> Option<Self> {
        Self::non_empty((self.start + chunk - 1) & !(chunk - 1), self.end & !(chunk - 1))
    }

    /// The chunks that hold any part of this.
    pub fn touched_chunks(self, chunk: u64) -> Self {
        Self { start: self.start & !(chunk - 1), end: (self.end + chunk - 1) & !(chunk - 1) }
    }

    pub fn chunk_starts(self, chunk: u64) -> impl Iterator<Item = u64> {
        (self.start..self.end).step_by(chunk as usize)
    }

    fn non_empty(start: u64, end: u64) -> Option<Self> {
        (start < end).then_some(Self { start, end })
    }
}

pub fn total_len(extents: impl IntoIterator<Item = Extent>) -> u64 {
    extents.into_iter().map(Extent::len).sum()
}

/// The first `extents` up to `len` bytes in all. Of the last one, only its tail may be taken.
pub fn take_bytes(extents: impl IntoIterator<Item = Extent>, mut len: u64) -> Vec<Extent> {
    let take = |extent: Extent| {
        let part = extent.tail(len);
        len -= part.len();
        (!part.is_empty()).then_some(part)
    };
    extents.into_iter().map_while(take).collect()
}

/// Sorts extents and joins those that overlap or touch, except at `seams`.
pub fn coalesce(mut extents: Vec<Extent>, seams: &[u64]) -> Vec<Extent> {
    // The stable sort is the one that is quick on sorted runs.
    extents.sort();
    extents.dedup_by(|next, run| {
        let joins = run.end > next.start || run.end == next.start && !seams.contains(&run.end);
        if joins {
            run.end = run.end.max(next.end);
        }
        joins
    });
    extents
}
