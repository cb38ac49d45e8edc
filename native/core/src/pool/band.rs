//! Size bands. A block that outlives its neighbours pins its whole chunk, and size is the best hint of lifetime that
//! an allocator gets, so small blocks are kept with blocks of about their own size.

use crate::Stream;
use crate::placement::{Extent, Side};

pub(super) const BANDS: usize = 12;

/// Band 1 is for blocks of one to two chunks. Each later one halves the size, and the last takes all that is smaller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Band(u8);

impl Band {
    /// Blocks of more than two chunks, which leave most of theirs free when they go.
    pub const LARGE: Self = Self(0);

    /// `chunk` is a power of two.
    #[inline]
    pub fn of(size: u64, chunk: u64) -> Self {
        let halvings = ((size - 1).leading_zeros() + 1).saturating_sub(chunk.leading_zeros());
        Self(halvings.min(BANDS as u32 - 1) as u8)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..BANDS as u8).map(Self)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Large and small blocks fill the pool from opposite ends, so that what is free stays in one piece.
    #[inline]
    pub fn side(self) -> Side {
        if self == Self::LARGE { Side::Start } else { Side::End }
    }

    /// A hole this long no longer belongs to the band: four of its largest blocks, or a chunk.
    pub fn longest_hole(self, chunk: u64) -> u64 {
        ((16 * chunk) >> self.0).max(chunk)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    /// Above 0, and rounded up to the alignment.
    pub size: u64,
    pub band: Band,
    pub stream: Stream,
    /// Whether it has waited for old addresses to become unused, which it does only once.
    pub has_waited: bool,
    pub column: Option<Column>,
}

/// Of a request that seems to be part of a table.
#[derive(Clone, Copy)]
pub(super) struct Column {
    /// How many more of its size to leave room for. Columns of one width then lie together, in case only they are kept.
    pub siblings: u8,
    /// The end of the latest column of its size.
    pub follows: Option<u64>,
}

impl Request {
    /// The band whose free memory it prefers. Columns of all widths share one, so that a table lies in one piece.
    pub fn place(self) -> Band {
        if self.column.is_some() { Band(1) } else { self.band }
    }

    /// With the room for its siblings.
    pub fn span(self) -> u64 {
        self.size * self.column.map_or(1, |column| 1 + u64::from(column.siblings))
    }

    #[inline]
    pub fn block_at(self, address: u64) -> Piece {
        Piece { extent: Extent::at(address, self.size), band: self.band }
    }
}

/// Memory, with the band that it belongs to.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub extent: Extent,
    pub band: Band,
}
