//! Two-level segregated lists: slots filed by size, and the next occupied size in two bit scans.

use std::hint::select_unpredictable;

use super::extent::ALIGNMENT;

/// Each doubling of size is cut into `1 << STEP_BITS` bins.
const STEP_BITS: u32 = 5;
const WORDS: usize = 20;
/// Enough for any length below 2^52.
const BINS: usize = WORDS * 64;

/// Each list has its own run of bins.
#[inline]
pub(super) fn bin_of(list: usize, len: u64) -> usize {
    let units = len / ALIGNMENT;
    let shift = (units | 1 << STEP_BITS).ilog2() - STEP_BITS;
    list * BINS + ((u64::from(shift) << STEP_BITS) + (units >> shift)) as usize
}

#[derive(Clone, Copy)]
struct Link {
    previous: u32,
    next: u32,
}

#[derive(Clone, Copy)]
struct Occupancy {
    bins: [u64; WORDS],
    words: u64,
}

/// Link `b` heads bin `b`'s ring and link `HEADS + s` is slot `s`. With rings, filing and unfiling need
/// no branch, and mispredicted branches are most of an allocation's cost.
pub(super) struct Bins<const LISTS: usize> {
    links: Vec<Link>,
    occupied: [Occupancy; LISTS],
}

impl<const LISTS: usize> Default for Bins<LISTS> {
    /// Starts with slot 0, which is never used.
    fn default() -> Self {
        let links = (0..=Self::HEADS as u32).map(|head| Link { previous: head, next: head }).collect();
        Self { links, occupied: [Occupancy { bins: [0; WORDS], words: 0 }; LISTS] }
    }
}

impl<const LISTS: usize> Bins<LISTS> {
    const HEADS: usize = LISTS * BINS;

    pub fn add_slot(&mut self) {
        self.links.push(Link { previous: 0, next: 0 });
    }

    #[inline]
    pub fn file(&mut self, slot: usize, bin: usize) {
        let (links, link) = (self.links.as_mut_slice(), Self::HEADS + slot);
        let next = std::mem::replace(&mut links[bin].next, link as u32);
        links[link] = Link { previous: bin as u32, next };
        links[next as usize].previous = link as u32;
        let (list, bin) = Self::split(bin);
        self.occupied[list].bins[bin / 64] |= 1 << (bin % 64);
        self.occupied[list].words |= 1 << (bin / 64);
    }

    #[inline]
    pub fn unfile(&mut self, slot: usize) {
        let links = self.links.as_mut_slice();
        let Link { previous, next } = links[Self::HEADS + slot];
        links[previous as usize].next = next;
        links[next as usize].previous = previous;
        // All that is left of an emptied ring is its head, which names the bin.
        let emptied = previous == next;
        let (list, bin) = Self::split(select_unpredictable(emptied, previous as usize, 0));
        let occupied = &mut self.occupied[list];
        occupied.bins[bin / 64] &= !(u64::from(emptied) << (bin % 64));
        occupied.words &= !(u64::from(occupied.bins[bin / 64] == 0) << (bin / 64));
    }

    /// The first occupied bin from `bin` up, in the same list.
    #[inline]
    pub fn occupied_from(&self, bin: usize) -> Option<usize> {
        let (list, bin) = Self::split(bin);
        let occupied = &self.occupied[list];
        let here = occupied.bins.get(bin / 64)? & u64::MAX << (bin % 64);
        if here != 0 {
            return Some(list * BINS + bin / 64 * 64 + here.trailing_zeros() as usize);
        }
        let word = (occupied.words & (u64::MAX - 1) << (bin / 64)).trailing_zeros() as usize;
        Some(list * BINS + word * 64 + occupied.bins.get(word)?.trailing_zeros() as usize)
    }

    /// Occupied bins from `bin` up, in the same list.
    pub fn ascending(&self, bin: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.occupied_from(bin), |bin| self.occupied_from(bin + 1))
    }

    /// A list's occupied bins, from the last down.
    pub fn descending(&self, list: usize) -> impl Iterator<Item = usize> {
        let occupied = &self.occupied[list];
        bits_descending(occupied.words).flat_map(move |word| {
            bits_descending(occupied.bins[word]).map(move |bit| list * BINS + word * 64 + bit)
        })
    }

    /// The newest slot of an occupied bin.
    #[inline]
    pub fn first(&self, bin: usize) -> usize {
        self.links[bin].next as usize - Self::HEADS
    }

    pub fn slots(&self, bin: usize) -> impl Iterator<Item = usize> {
        let after = |link: usize| (self.links[link].next as usize).checked_sub(Self::HEADS);
        std::iter::successors(after(bin), move |slot| after(Self::HEADS + slot))
    }

    pub fn validate(&self) {
        for (list, occupied) in self.occupied.iter().enumerate() {
            for bin in 0..BINS {
                let (marked, head) = (occupied.bins[bin / 64] >> (bin % 64) & 1 == 1, list * BINS + bin);
                assert_eq!(marked, self.links[head].next as usize != head, "bin {head} is marked wrongly");
            }
            for (index, &word) in occupied.bins.iter().enumerate() {
                assert_eq!(word != 0, occupied.words >> index & 1 == 1, "word {index} is marked wrongly");
            }
        }
    }

    #[inline]
    fn split(bin: usize) -> (usize, usize) {
        if LISTS == 1 { (0, bin) } else { (bin / BINS, bin % BINS) }
    }
}

fn bits_descending(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = word.checked_ilog2()?;
        word ^= 1 << bit;
        Some(bit as usize)
    })
}
