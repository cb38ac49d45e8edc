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
    pub age: i64,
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

pub struct Window {
    pub members: Range<usize>,
    /// The members, and the blocks that were left out since live data shares their chunk.
    pub tried: Range<usize>,
    /// The bytes that the members' leaving makes usable for the request.
    pub gain: u64,
    pub is_long_enough: bool,
}

/// `blocks` are in the order of their addresses. `hole` gives the free bytes above an address, or below it.
pub fn grow(blocks: &[Block], seed: usize, need: Need, hole: &dyn Fn(u64, bool) -> u64) -> Window {
    let Block { size: cost, priority, .. } = blocks[seed];
    let (members, span) = (seed..seed + 1, blocks[seed].extent());
    let mut run = Run { blocks, need, hole, members, span, cost, priority, free_chunks: 0 };
    let mut tried = run.members.clone();
    if !run.is_long_enough() {
        run.take_in_hole(false);
        run.take_in_hole(true);
    }
    if need.chunk == 0 {
        while let Some(above) = run.better_side().filter(|_| !run.is_long_enough()) {
            run.extend(above);
        }
    } else if !run.is_long_enough() && 2 * run.gain() < run.cost {
        // A seed that frees most of its own size goes alone. Any other takes along what shares its chunks.
        let chunks = span.touched_chunks(need.chunk);
        tried.start = run.extend_until(false, |span| span.start <= chunks.start).start;
        tried.end = run.extend_until(true, |span| span.end >= chunks.end).end;
    }
    let tried = tried.start.min(run.members.start)..tried.end.max(run.members.end);
    Window { tried, gain: run.gain(), is_long_enough: run.is_long_enough(), members: run.members }
}

impl Block {
    fn extent(self) -> Extent {
        Extent::at(self.address, self.size.next_multiple_of(ALIGNMENT))
    }
}

#[derive(Clone)]
struct Run<'a> {
    blocks: &'a [Block],
    need: Need,
    hole: &'a dyn Fn(u64, bool) -> u64,
    members: Range<usize>,
    /// The members, and the holes between and beside them.
    span: Extent,
    cost: u64,
    priority: i64,
    /// The bytes of the whole chunks in those holes.
    free_chunks: u64,
}

impl Run<'_> {
    fn is_long_enough(&self) -> bool {
        self.span.len() >= self.need.size
    }

    fn gain(&self) -> u64 {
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

    fn better_side(&self) -> Option<bool> {
        let (Some(below), Some(above)) = (self.next(false), self.next(true)) else {
            return [false, true].into_iter().find(|&above| self.next(above).is_some());
        };
        let is_costly = self.cost + below.size.max(above.size) > self.need.budget;
        let rank =
            |it: Block| (it.priority.max(self.priority), if is_costly { it.size as i64 } else { it.age });
        Some(rank(above) < rank(below))
    }

    /// Returns whether there was a block to take in.
    fn extend(&mut self, above: bool) -> bool {
        let Some(next) = self.next(above) else { return false };
        self.members = self.members.start - usize::from(!above)..self.members.end + usize::from(above);
        (self.cost, self.priority) = (self.cost + next.size, self.priority.max(next.priority));
        self.cover(next.extent());
        self.take_in_hole(above);
        true
    }

    /// Returns how far it got, but stays as it was if live data is in the way.
    fn extend_until(&mut self, above: bool, is_far_enough: impl Fn(Extent) -> bool) -> Range<usize> {
        let mut grown = self.clone();
        while !is_far_enough(grown.span) {
            if !grown.extend(above) {
                return grown.members;
            }
        }
        *self = grown;
        self.members.clone()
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
