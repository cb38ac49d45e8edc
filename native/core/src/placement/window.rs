//! Which idle blocks must leave together to bring a request closer to fitting.
//!
//! The pool can use a hole that is as long as the request, or any wholly free chunks. A *window* of idle blocks and
//! holes is grown around one block, its *seed*, until it is one of those. Anything else is live data, which ends it.

use std::ops::Range;

use super::{ALIGNMENT, Extent};

/// A live block that could leave.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    /// Lower values of these two leave first.
    pub priority: i64,
    pub age: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub size: u64,
    /// The size of the chunks to free, or 0 to make one long hole.
    pub chunk: u64,
    /// Once a window would cost more, it prefers short blocks to old ones.
    pub budget: u64,
    /// The most that can leave.
    pub room: u64,
}

#[derive(Clone)]
pub struct Window<'a> {
    pub members: Range<usize>,
    /// The blocks that it tried to take in. Those that are no members share a chunk with live data.
    pub tried: Range<usize>,
    /// The members, and the holes between and beside them.
    span: Extent,
    cost: u64,
    priority: i64,
    /// The bytes of the whole chunks in those holes.
    free_chunks: u64,
    blocks: &'a [Block],
    need: Need,
    hole: FreeBytes<'a>,
}

/// The free bytes above an address, or else below it.
type FreeBytes<'a> = &'a dyn Fn(u64, bool) -> u64;

impl Block {
    fn extent(self) -> Extent {
        Extent::at(self.address, self.size.next_multiple_of(ALIGNMENT))
    }
}

impl<'a> Window<'a> {
    /// `blocks` are in the order of their addresses.
    pub fn around(seed: usize, blocks: &'a [Block], need: Need, hole: FreeBytes<'a>) -> Self {
        let (Block { size: cost, priority, .. }, span) = (blocks[seed], blocks[seed].extent());
        let (members, tried) = (seed..seed + 1, seed..seed + 1);
        let mut window = Self { members, tried, span, cost, priority, free_chunks: 0, blocks, need, hole };
        if !window.is_long_enough() {
            [false, true].into_iter().for_each(|above| window.take_in_hole(above));
        }
        if need.chunk == 0 {
            while !window.is_long_enough() && window.extend(window.prefers_above()) {}
        } else if !window.is_long_enough() && 2 * window.gain() < cost {
            // A seed that frees most of its own size goes alone. Any other takes along what shares its chunks.
            window.extend_until(false, |now| now.start <= span.touched_chunks(need.chunk).start);
            window.extend_until(true, |now| now.end >= span.touched_chunks(need.chunk).end);
        }
        window
    }

    pub fn is_long_enough(&self) -> bool {
        self.span.len() >= self.need.size
    }

    /// The bytes that the members' leaving makes usable for the request.
    pub fn gain(&self) -> u64 {
        if self.is_long_enough() { self.need.size } else { self.whole_chunks(self.span) - self.free_chunks }
    }

    fn whole_chunks(&self, extent: Extent) -> u64 {
        (self.need.chunk > 0).then(|| extent.whole_chunks(self.need.chunk)).flatten().map_or(0, Extent::len)
    }

    fn touching(&self, above: bool) -> Option<Block> {
        let next =
            *self.blocks.get(if above { self.members.end } else { self.members.start.checked_sub(1)? })?;
        (if above { next.address == self.span.end } else { next.extent().end == self.span.start })
            .then_some(next)
    }

    fn next(&self, above: bool) -> Option<Block> {
        self.touching(above).filter(|next| next.size <= self.need.room.saturating_sub(self.cost))
    }

    fn prefers_above(&self) -> bool {
        let (Some(below), Some(above)) = (self.next(false), self.next(true)) else {
            return self.next(true).is_some();
        };
        let is_costly = self.cost + below.size.max(above.size) > self.need.budget;
        let rank = |it: Block| (it.priority.max(self.priority), if is_costly { it.size } else { it.age });
        rank(above) < rank(below)
    }

    /// Returns whether there was a block to take in.
    fn extend(&mut self, above: bool) -> bool {
        let Some(next) = self.next(above) else { return false };
        self.members = self.members.start - usize::from(!above)..self.members.end + usize::from(above);
        self.tried = self.tried.start.min(self.members.start)..self.tried.end.max(self.members.end);
        (self.cost, self.priority) = (self.cost + next.size, self.priority.max(next.priority));
        self.cover(next.extent());
        self.take_in_hole(above);
        true
    }

    /// It stays as it was if live data is in the way.
    fn extend_until(&mut self, above: bool, is_far_enough: impl Fn(Extent) -> bool) {
        let before = self.clone();
        while !is_far_enough(self.span) && self.extend(above) {}
        if !is_far_enough(self.span) {
            *self = Self { tried: self.tried.clone(), ..before };
        }
    }

    fn take_in_hole(&mut self, above: bool) {
        let edge = if above { self.span.end } else { self.span.start };
        let len = if self.touching(above).is_some() { 0 } else { (self.hole)(edge, above) };
        let hole = Extent::at(if above { edge } else { edge - len }, len);
        self.free_chunks += self.whole_chunks(hole);
        self.cover(hole);
    }

    fn cover(&mut self, extent: Extent) {
        self.span = Extent { start: self.span.start.min(extent.start), end: self.span.end.max(extent.end) };
    }
}
