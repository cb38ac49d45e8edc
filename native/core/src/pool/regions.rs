//! A backing of contiguous allocations from an upstream resource.

use super::band::BANDS;
use super::depot::Layout;
use super::free_space::FreeSpace;
use crate::placement::{ALIGNMENT, Extent, total_len};
use crate::{Resource, Result, Stream};

pub(super) struct Regions {
    upstream: Resource,
    pub maximum: u64,
    pub held: Vec<Extent>,
    detached: Vec<Extent>,
}

impl Regions {
    pub fn new(upstream: Resource, maximum: u64) -> Self {
        Self { upstream, maximum, held: Vec::new(), detached: Vec::new() }
    }

    /// Nothing can be moved out of a small block's way here, so small pools get a finer grain.
    pub fn grain(&self) -> u64 {
        (self.maximum / 128).next_power_of_two().clamp(ALIGNMENT, 2 << 20)
    }

    pub fn size(&self) -> u64 {
        total_len(self.held.iter().copied())
    }

    pub fn grow(&mut self, size: u64) -> Result<Extent> {
        let stream = Stream::per_thread();
        let address = self.upstream.allocate(size, stream)?;
        // The region becomes idle memory, so the upstream's earlier users must be done with it.
        if self.upstream.is_stream_ordered()
            && let Err(error) =
                self.upstream.device().fence(stream).and_then(|fence| fence.block_until_passed())
        {
            self.upstream.deallocate(address, size, stream)?;
            return Err(error);
        }
        self.held.push(Extent::at(address, size));
        Ok(Extent::at(address, size))
    }

    /// Regions can lie back to back, but the driver refuses a copy that spans two allocations.
    pub fn layout(&self) -> Layout {
        let starts = self.held.iter().map(|region| region.start);
        let seams = starts.filter(|&start| self.held.iter().any(|region| region.end == start)).collect();
        Layout { maximum: self.maximum, held: self.size(), spare: 0, seams, ranges: self.held.clone() }
    }

    /// The regions that lie wholly in `space` and can go while `keep` bytes stay.
    pub fn unused(&self, space: &FreeSpace, keep: u64) -> Vec<Extent> {
        let mut excess = self.size().saturating_sub(keep);
        let can_go = |region: &Extent| {
            let goes = region.len() <= excess && space.set.contains(*region);
            excess -= if goes { region.len() } else { 0 };
            goes
        };
        self.held.iter().copied().filter(can_go).collect()
    }

    /// A pool that grew in steps can be left with one hole in each region, where a single region would have had their
    /// sum. If nothing else stands in a request's way, the pool grows past its maximum, which still limits what is live.
    pub fn last_growth_for(&self, space: &FreeSpace, size: u64) -> (u64, bool) {
        if !self.unused(space, 0).is_empty() {
            return (size, true);
        }
        let regions = self.held.len();
        let mut longest: Vec<u64> = (0..BANDS)
            .flat_map(|band| space.set.longest_first(band).take(regions))
            .map(Extent::len)
            .collect();
        longest.sort_unstable();
        let is_fragmented =
            space.set.bytes() - longest.iter().rev().take(regions).sum::<u64>() > self.grain();
        let is_one_piece = regions == 1 && self.size() >= self.maximum;
        let may_exceed = !is_fragmented && !is_one_piece && self.size() + size <= 2 * self.maximum;
        (if may_exceed || self.size() + size <= self.maximum { size } else { 0 }, false)
    }

    pub fn detach(&mut self, unused: &[Extent]) {
        self.held.retain(|region| !unused.contains(region));
        self.detached.extend(unused);
    }

    /// Tries every region, and reports the first failure.
    pub fn release_detached(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for region in self.detached.drain(..) {
            outcome = outcome.and(self.upstream.deallocate(region.start, region.len(), Stream::per_thread()));
        }
        outcome
    }

    pub fn release_everything(&mut self) -> Result<()> {
        self.detached.append(&mut self.held);
        self.release_detached()
    }
}
