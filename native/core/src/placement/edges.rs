//! The two ends of each slot's extent, with an index from address to slot.
//!
//! A chained table threaded through the edges themselves. hashbrown took twice as long here: an edge is
//! looked up right after it is written, which stalls its vector loads on the byte just stored.

use super::extent::{Extent, Side};

/// Slot 0 is never used, so that edge 0 can end a chain and still be read.
const NONE: u32 = 0;
const FIRST_BUCKETS: usize = 256;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Edge {
    /// The address, with the side in its lowest bit.
    key: u64,
    next: u32,
}

const UNSET: Edge = Edge { key: u64::MAX, next: NONE };

/// Edge `2 * slot + side` is indexed from `set` until `unset`.
pub(super) struct Edges {
    edges: Vec<Edge>,
    buckets: Vec<u32>,
    hash_shift: u32,
}

impl Default for Edges {
    fn default() -> Self {
        Self {
            edges: vec![UNSET; 2],
            buckets: vec![NONE; FIRST_BUCKETS],
            hash_shift: 64 - FIRST_BUCKETS.ilog2(),
        }
    }
}

impl Edges {
    pub fn slots(&self) -> usize {
        self.edges.len() / 2
    }

    #[cold]
    pub fn add_slot(&mut self) {
        self.edges.extend([UNSET; 2]);
        // Each collision is a mispredicted branch, so a table is kept sparse until its size matters.
        let buckets_per_edge = if self.edges.len() < 4096 { 8 } else { 2 };
        if self.edges.len() * buckets_per_edge > self.buckets.len() {
            let indexed: Vec<usize> = self.indexed().collect();
            self.buckets = vec![NONE; 2 * self.buckets.len()];
            self.hash_shift -= 1;
            indexed.into_iter().for_each(|edge| self.link(edge, self.edges[edge].key));
        }
    }

    #[inline]
    pub fn extent(&self, slot: usize) -> Extent {
        let pair = &self.edges[2 * slot..2 * slot + 2];
        Extent { start: pair[0].key, end: pair[1].key - 1 }
    }

    #[inline]
    pub fn find(&self, address: u64, side: Side) -> Option<usize> {
        let key = address | side as u64;
        let mut edge = self.buckets[self.bucket(key)];
        loop {
            let found = self.edges[edge as usize];
            if found.key == key {
                return Some(edge as usize / 2);
            }
            edge = found.next;
            if edge == NONE {
                return None;
            }
        }
    }

    #[inline]
    pub fn set(&mut self, slot: usize, side: Side, address: u64) {
        self.link(2 * slot + side as usize, address | side as u64);
    }

    /// The address stays readable through [`Self::extent`].
    #[inline]
    pub fn unset(&mut self, slot: usize, side: Side) {
        let edge = (2 * slot + side as usize) as u32;
        let Edge { key, next } = self.edges[edge as usize];
        let bucket = self.bucket(key);
        let mut before = self.buckets[bucket];
        if before == edge {
            self.buckets[bucket] = next;
            return;
        }
        while self.edges[before as usize].next != edge {
            assert!(before != NONE, "the edge is indexed");
            before = self.edges[before as usize].next;
        }
        self.edges[before as usize].next = next;
    }

    pub fn indexed(&self) -> impl Iterator<Item = usize> {
        let present = |edge: u32| (edge != NONE).then_some(edge as usize);
        let chain = move |&head: &u32| {
            std::iter::successors(present(head), move |&edge| present(self.edges[edge].next))
        };
        self.buckets.iter().flat_map(chain)
    }

    #[inline]
    fn link(&mut self, edge: usize, key: u64) {
        let bucket = self.bucket(key);
        let next = std::mem::replace(&mut self.buckets[bucket], edge as u32);
        self.edges[edge] = Edge { key, next };
    }

    #[inline]
    fn bucket(&self, key: u64) -> usize {
        (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> self.hash_shift) as usize
    }
}
