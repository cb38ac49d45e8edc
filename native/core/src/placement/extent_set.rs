//! A set of free extents that coalesces on insertion and finds a good fit in constant time.

use hashbrown::HashTable;

use super::Extent;
use super::bins::{Bins, bin_of};

const START: usize = 0;
const END: usize = 1;

/// How much of a bin, whose extents differ in length by up to 3%, a search reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Constant time. It may miss an extent that only just fits.
    Quick,
    /// Finds a fit whenever there is one.
    Thorough,
}

/// Only free memory has records, so a block may be returned to any set and a live one costs nothing.
/// Lengths are multiples of 256.
pub struct ExtentSet {
    /// Start and end of the extent in each slot.
    bounds: Vec<[u64; 2]>,
    vacant_slots: Vec<u32>,
    by_size: Bins,
    /// `2 * slot + side` for both ends of every extent, hashed by address.
    by_edge: HashTable<u32>,
    /// Addresses where two separate allocations meet. No extent spans one.
    seams: Vec<u64>,
    bytes: u64,
}

impl Default for ExtentSet {
    fn default() -> Self {
        Self {
            bounds: Vec::new(),
            vacant_slots: Vec::new(),
            by_size: Bins::new(),
            by_edge: HashTable::new(),
            seams: Vec::new(),
            bytes: 0,
        }
    }
}

#[inline]
fn hash(address: u64) -> u64 {
    let product = u128::from(address) * 0x9E37_79B9_7F4A_7C15;
    product as u64 ^ (product >> 64) as u64
}

impl ExtentSet {
    pub fn set_seams(&mut self, seams: &[u64]) {
        seams.clone_into(&mut self.seams);
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn count(&self) -> usize {
        self.bounds.len() - self.vacant_slots.len()
    }

    /// Cuts `size` bytes off the low end of a good fit.
    #[inline]
    pub fn take(&mut self, size: u64) -> Option<u64> {
        let mut bin = self.by_size.occupied_from(bin_of(size))?;
        if self.extent(self.by_size.first(bin)).len() < size {
            bin = self.by_size.occupied_from(bin + 1)?;
        }
        let slot = self.by_size.first(bin);
        let found = self.extent(slot);
        self.by_size.unfile(slot, bin);
        self.forget_edge(slot, START);
        if found.len() == size {
            self.forget_edge(slot, END);
            self.vacant_slots.push(slot as u32);
        } else {
            self.set_edge(slot, START, found.start + size);
            self.by_size.file(slot, bin_of(found.len() - size));
        }
        self.bytes -= size;
        Some(found.start)
    }

    /// Adds a non-empty extent and returns what it has become part of.
    #[inline]
    pub fn insert(&mut self, extent: Extent) -> Extent {
        self.bytes += extent.len();
        let below = self.detach_neighbour(extent.start, END);
        let above = self.detach_neighbour(extent.end, START);
        let slot = below.or(above).unwrap_or_else(|| self.vacant_slot());
        match (below, above) {
            (Some(_), Some(above)) => {
                self.forget_edge(above, END);
                self.set_edge(slot, END, self.bounds[above][END]);
                self.vacant_slots.push(above as u32);
            }
            (Some(_), None) => self.set_edge(slot, END, extent.end),
            (None, Some(_)) => self.set_edge(slot, START, extent.start),
            (None, None) => {
                self.set_edge(slot, START, extent.start);
                self.set_edge(slot, END, extent.end);
            }
        }
        let merged = self.extent(slot);
        self.by_size.file(slot, bin_of(merged.len()));
        merged
    }

    /// Removes a member, exactly as a query returned it.
    pub fn remove(&mut self, member: Extent) {
        let slot = self.slot_with_edge(member.start, START).expect("the extent is a member");
        self.by_size.unfile(slot, bin_of(member.len()));
        self.forget_edge(slot, START);
        self.forget_edge(slot, END);
        self.vacant_slots.push(slot as u32);
        self.bytes -= member.len();
    }

    /// Removes `part` of a member.
    pub fn carve(&mut self, member: Extent, part: Extent) {
        self.remove(member);
        for rest in member.without(part) {
            self.insert(rest);
        }
    }

    /// Removes `part` of whichever member holds it. That takes a search unless they share an end.
    pub fn carve_out(&mut self, part: Extent) {
        let sharing = self.slot_with_edge(part.start, START).or_else(|| self.slot_with_edge(part.end, END));
        let member = sharing
            .map(|slot| self.extent(slot))
            .or_else(|| self.iter_from(part.len()).find(|member| member.overlap(part).is_some()));
        self.carve(member.expect("the part is in the set"), part);
    }

    /// The tightest extent of at least `size` bytes that this much effort finds.
    pub fn find(&self, size: u64, effort: Effort) -> Option<Extent> {
        self.by_size.ascending(bin_of(size)).find_map(|bin| {
            self.sample(bin, effort).filter(|extent| extent.len() >= size).min_by_key(|extent| extent.len())
        })
    }

    pub fn largest(&self, effort: Effort) -> Option<Extent> {
        self.sample(self.by_size.last_occupied()?, effort).max_by_key(|extent| extent.len())
    }

    /// The member that an extent starting at `address` would merge with.
    pub fn neighbour_below(&self, address: u64) -> Option<Extent> {
        self.neighbour(address, END).map(|slot| self.extent(slot))
    }

    /// The member that an extent ending at `address` would merge with.
    pub fn neighbour_above(&self, address: u64) -> Option<Extent> {
        self.neighbour(address, START).map(|slot| self.extent(slot))
    }

    pub fn contains(&self, extent: Extent) -> bool {
        self.slot_with_edge(extent.start, START).is_some_and(|slot| self.extent(slot) == extent)
    }

    /// Members from roughly `size` bytes up, in roughly ascending length.
    pub fn iter_from(&self, size: u64) -> impl Iterator<Item = Extent> {
        self.by_size.ascending(bin_of(size)).flat_map(|bin| self.sample(bin, Effort::Thorough))
    }

    pub fn iter(&self) -> impl Iterator<Item = Extent> {
        self.iter_from(0)
    }

    /// Recomputes everything that is cached, and panics on a difference.
    pub fn validate(&self) {
        self.by_size.validate();
        for bin in self.by_size.ascending(0) {
            for slot in self.by_size.slots(bin) {
                let extent = self.extent(slot);
                assert!(!extent.is_empty() && bin_of(extent.len()) == bin, "{extent:?} is in bin {bin}");
                assert_eq!(self.slot_with_edge(extent.start, START), Some(slot));
                assert_eq!(self.slot_with_edge(extent.end, END), Some(slot));
                assert_eq!(self.neighbour_above(extent.end), None, "{extent:?} is not coalesced");
                assert!(!self.seams.iter().any(|&seam| extent.start < seam && seam < extent.end));
            }
        }
        assert_eq!(self.iter().count(), self.count());
        assert_eq!(self.by_edge.len(), 2 * self.count());
        assert_eq!(super::total_len(self.iter()), self.bytes);
    }

    fn sample(&self, bin: usize, effort: Effort) -> impl Iterator<Item = Extent> {
        let most = if effort == Effort::Quick { 8 } else { usize::MAX };
        self.by_size.slots(bin).take(most).map(|slot| self.extent(slot))
    }

    #[inline]
    fn extent(&self, slot: usize) -> Extent {
        let [start, end] = self.bounds[slot];
        Extent { start, end }
    }

    #[inline]
    fn vacant_slot(&mut self) -> usize {
        self.vacant_slots.pop().map(|slot| slot as usize).unwrap_or_else(|| {
            self.bounds.push([0; 2]);
            self.by_size.add_slot();
            self.bounds.len() - 1
        })
    }

    #[inline]
    fn slot_with_edge(&self, address: u64, side: usize) -> Option<usize> {
        let edges = self.bounds.as_flattened();
        let matches = |&edge: &u32| edge as usize % 2 == side && edges[edge as usize] == address;
        self.by_edge.find(hash(address), matches).map(|&edge| edge as usize / 2)
    }

    #[inline]
    fn neighbour(&self, address: u64, side: usize) -> Option<usize> {
        self.slot_with_edge(address, side).filter(|_| self.seams.is_empty() || !self.seams.contains(&address))
    }

    /// Unfiles the neighbour and forgets the edge that is about to be merged away.
    #[inline]
    fn detach_neighbour(&mut self, address: u64, side: usize) -> Option<usize> {
        let slot = self.neighbour(address, side)?;
        self.forget_edge(slot, side);
        self.by_size.unfile(slot, bin_of(self.extent(slot).len()));
        Some(slot)
    }

    #[inline]
    fn set_edge(&mut self, slot: usize, side: usize, address: u64) {
        self.bounds[slot][side] = address;
        let edges = self.bounds.as_flattened();
        self.by_edge
            .insert_unique(hash(address), (2 * slot + side) as u32, |&edge| hash(edges[edge as usize]));
    }

    #[inline]
    fn forget_edge(&mut self, slot: usize, side: usize) {
        let edge = (2 * slot + side) as u32;
        if let Ok(entry) = self.by_edge.find_entry(hash(self.bounds[slot][side]), |&other| other == edge) {
            entry.remove();
        }
    }
}
