//! A set of free extents that coalesces on insertion and finds a good fit in constant time.

use std::hint::select_unpredictable;

use super::bins::{Bins, bin_of};
use super::edges::Edges;
use super::extent::Extent;
use super::extent::Side::{self, End, Start};

/// How much of a bin, whose extents differ in length by up to 3%, a search reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Constant time. It may miss an extent that only just fits.
    Quick,
    /// Finds a fit whenever there is one.
    Thorough,
}

/// Only free memory has records, so a block may be returned to any set and a live one costs nothing.
/// Lengths are multiples of 256. Each member is in one of `LISTS` lists, which are searched apart but coalesce as one.
#[derive(Default)]
pub struct ExtentSet<const LISTS: usize = 1> {
    edges: Edges,
    by_size: Bins<LISTS>,
    vacant_slots: Vec<u32>,
    /// Addresses where two separate allocations meet. No extent spans one.
    seams: Vec<u64>,
    bytes: u64,
}

impl ExtentSet {
    /// Cuts `size` bytes off one end of a good fit.
    #[inline]
    pub fn take(&mut self, size: u64, side: Side) -> Option<u64> {
        let mut bin = self.by_size.occupied_from(bin_of(0, size))?;
        if self.edges.extent(self.by_size.first(bin)).len() < size {
            bin = self.by_size.occupied_from(bin + 1)?;
        }
        let slot = self.by_size.first(bin);
        let found = self.edges.extent(slot);
        self.by_size.unfile(slot);
        self.edges.unset(slot, side);
        let cut = select_unpredictable(side == Start, found.start + size, found.end - size);
        if found.len() == size {
            self.edges.unset(slot, if side == Start { End } else { Start });
            self.vacant_slots.push(slot as u32);
        } else {
            self.edges.set(slot, side, cut);
            self.by_size.file(slot, bin_of(0, found.len() - size));
        }
        self.bytes -= size;
        Some(select_unpredictable(side == Start, found.start, cut))
    }
}

impl<const LISTS: usize> ExtentSet<LISTS> {
    pub fn set_seams(&mut self, seams: &[u64]) {
        seams.clone_into(&mut self.seams);
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn count(&self) -> usize {
        self.edges.slots() - 1 - self.vacant_slots.len()
    }

    /// Adds a non-empty extent and returns what it has become part of, which is in list 0.
    #[inline]
    pub fn insert(&mut self, extent: Extent) -> Extent {
        self.insert_into(extent, |_| 0)
    }

    /// Like [`Self::insert`], but `list` chooses where the merged extent goes.
    #[inline]
    pub fn insert_into(&mut self, extent: Extent, list: impl FnOnce(Extent) -> usize) -> Extent {
        self.bytes += extent.len();
        let below = self.detach_neighbour(extent.start, End);
        let above = self.detach_neighbour(extent.end, Start);
        let slot = below.or(above).unwrap_or_else(|| self.vacant_slot());
        match (below, above) {
            (Some(_), Some(above)) => {
                self.edges.unset(above, End);
                self.edges.set(slot, End, self.edges.extent(above).end);
                self.vacant_slots.push(above as u32);
            }
            (Some(_), None) => self.edges.set(slot, End, extent.end),
            (None, Some(_)) => self.edges.set(slot, Start, extent.start),
            (None, None) => {
                self.edges.set(slot, Start, extent.start);
                self.edges.set(slot, End, extent.end);
            }
        }
        let merged = self.edges.extent(slot);
        self.by_size.file(slot, bin_of(list(merged), merged.len()));
        merged
    }

    /// Removes a member, exactly as a query returned it.
    pub fn remove(&mut self, member: Extent) {
        let slot = self.edges.find(member.start, Start).expect("the extent is a member");
        self.by_size.unfile(slot);
        self.edges.unset(slot, Start);
        self.edges.unset(slot, End);
        self.vacant_slots.push(slot as u32);
        self.bytes -= member.len();
    }

    /// Removes `part` of a member. The rest goes to list 0.
    pub fn carve(&mut self, member: Extent, part: Extent) {
        self.carve_into(member, part, 0, 0);
    }

    /// Like [`Self::carve`], but the rests go to the lists `below` and `above`.
    pub fn carve_into(&mut self, member: Extent, part: Extent, below: usize, above: usize) {
        if part == member {
            return self.remove(member);
        }
        let mut slot = self.edges.find(member.start, Start).expect("the extent is a member");
        self.by_size.unfile(slot);
        self.bytes -= part.len();
        if part.start > member.start {
            self.edges.unset(slot, End);
            self.edges.set(slot, End, part.start);
            self.by_size.file(slot, bin_of(below, part.start - member.start));
            if part.end == member.end {
                return;
            }
            slot = self.vacant_slot();
            self.edges.set(slot, End, member.end);
        } else {
            self.edges.unset(slot, Start);
        }
        self.edges.set(slot, Start, part.end);
        self.by_size.file(slot, bin_of(above, member.end - part.end));
    }

    /// Removes `part` of whichever member holds it. That takes a search unless they share an end.
    pub fn carve_out(&mut self, part: Extent) {
        let member = self
            .starting_at(part.start)
            .or_else(|| self.ending_at(part.end))
            .or_else(|| self.iter_from(part.len()).find(|member| member.overlap(part).is_some()));
        self.carve(member.expect("the part is in the set"), part);
    }

    /// The tightest extent of at least `size` bytes that this much effort finds in a list.
    pub fn find(&self, list: usize, size: u64, effort: Effort) -> Option<Extent> {
        self.by_size.ascending(bin_of(list, size)).find_map(|bin| {
            self.sample(bin, effort).filter(|extent| extent.len() >= size).min_by_key(|extent| extent.len())
        })
    }

    pub fn largest(&self, effort: Effort) -> Option<Extent> {
        let last_bins = (0..LISTS).filter_map(|list| self.by_size.descending(list).next());
        last_bins.flat_map(|bin| self.sample(bin, effort)).max_by_key(|extent| extent.len())
    }

    pub fn starting_at(&self, address: u64) -> Option<Extent> {
        self.edges.find(address, Start).map(|slot| self.edges.extent(slot))
    }

    pub fn ending_at(&self, address: u64) -> Option<Extent> {
        self.edges.find(address, End).map(|slot| self.edges.extent(slot))
    }

    pub fn contains(&self, extent: Extent) -> bool {
        self.starting_at(extent.start) == Some(extent)
    }

    /// A list's members from roughly `size` bytes up, in roughly ascending length.
    pub fn shortest_first(&self, list: usize, size: u64) -> impl Iterator<Item = Extent> {
        self.by_size.ascending(bin_of(list, size)).flat_map(|bin| self.sample(bin, Effort::Thorough))
    }

    /// A list's members in roughly descending length.
    pub fn longest_first(&self, list: usize) -> impl Iterator<Item = Extent> {
        self.by_size.descending(list).flat_map(|bin| self.sample(bin, Effort::Thorough))
    }

    /// Members from roughly `size` bytes up, the last list first.
    pub fn iter_from(&self, size: u64) -> impl Iterator<Item = Extent> {
        (0..LISTS).rev().flat_map(move |list| self.shortest_first(list, size))
    }

    pub fn iter(&self) -> impl Iterator<Item = Extent> {
        self.iter_from(0)
    }

    /// Recomputes everything that is cached, and panics on a difference.
    pub fn validate(&self) {
        self.by_size.validate();
        for (list, bin) in
            (0..LISTS).flat_map(|list| self.by_size.descending(list).map(move |bin| (list, bin)))
        {
            for slot in self.by_size.slots(bin) {
                let extent = self.edges.extent(slot);
                assert!(
                    !extent.is_empty() && bin_of(list, extent.len()) == bin,
                    "{extent:?} is in bin {bin}"
                );
                assert_eq!(self.edges.find(extent.start, Start), Some(slot));
                assert_eq!(self.edges.find(extent.end, End), Some(slot));
                assert_eq!(self.neighbour(extent.end, Start), None, "{extent:?} is not coalesced");
                assert!(!self.seams.iter().any(|&seam| extent.start < seam && seam < extent.end));
            }
        }
        assert_eq!(self.iter().count(), self.count());
        assert_eq!(self.edges.indexed().count(), 2 * self.count());
        assert_eq!(super::total_len(self.iter()), self.bytes);
    }

    fn sample(&self, bin: usize, effort: Effort) -> impl Iterator<Item = Extent> {
        let most = if effort == Effort::Quick { 8 } else { usize::MAX };
        self.by_size.slots(bin).take(most).map(|slot| self.edges.extent(slot))
    }

    #[inline]
    fn vacant_slot(&mut self) -> usize {
        self.vacant_slots.pop().map(|slot| slot as usize).unwrap_or_else(|| {
            self.edges.add_slot();
            self.by_size.add_slot();
            self.edges.slots() - 1
        })
    }

    #[inline]
    fn neighbour(&self, address: u64, side: Side) -> Option<usize> {
        self.edges.find(address, side).filter(|_| self.seams.is_empty() || !self.seams.contains(&address))
    }

    /// Unfiles the neighbour and unsets the edge that is about to be merged away.
    #[inline(always)]
    fn detach_neighbour(&mut self, address: u64, side: Side) -> Option<usize> {
        let slot = self.neighbour(address, side)?;
        self.edges.unset(slot, side);
        self.by_size.unfile(slot);
        Some(slot)
    }
}
