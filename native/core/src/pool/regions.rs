//! A backing of contiguous allocations from an upstream resource.

use super::backing::Backing;
use super::depot::Layout;
use super::free_space::FreeSpace;
use super::options::PoolOptions;
use crate::placement::{ALIGNMENT, Extent, total_len};
use crate::{Resource, Result, Stream};

/// A larger pool grows by an eighth.
const LARGEST_DOUBLING: u64 = 256 << 20;

pub(super) struct Regions {
    upstream: Resource,
    initial_size: u64,
    maximum: u64,
    held: Vec<Extent>,
    detached: Vec<Extent>,
}

impl Regions {
    pub fn new(upstream: Resource, options: &PoolOptions) -> Self {
        Self {
            upstream,
            initial_size: options.initial_size,
            maximum: options.maximum_size,
            held: Vec::new(),
            detached: Vec::new(),
        }
    }
}

impl Backing for Regions {
    /// Nothing can be moved out of a small block's way here, so small pools get a finer grain.
    fn grain(&self) -> u64 {
        (self.maximum / 128).next_power_of_two().clamp(ALIGNMENT, 2 << 20)
    }

    fn held(&self) -> u64 {
        total_len(self.held.iter().copied())
    }

    fn headroom(&self) -> u64 {
        self.maximum.saturating_sub(self.held())
    }

    fn set_maximum(&mut self, maximum: u64) {
        self.maximum = maximum;
    }

    fn usable(&self) -> Vec<Extent> {
        self.held.clone()
    }

    /// Regions never join, so they are few and hold whole requests, and a trimmed pool comes back in one piece.
    fn growth_step(&self, options: &PoolOptions, request: u64, _: u64) -> u64 {
        let (held, headroom) = (self.held(), self.headroom());
        // Blocks of one size fit any region, so there is no need to double.
        if options.least_growth > 0 {
            return (held / 4).next_multiple_of(options.unit).max(options.least_growth).min(headroom);
        }
        let step = held
            .min(LARGEST_DOUBLING)
            .max(held / 8)
            .max(options.initial_size.saturating_sub(held))
            .max(self.grain());
        if step < headroom { step / request * request } else { headroom }
    }

    fn grow(&mut self, size: u64) -> Result<Extent> {
        let (device, own) = (self.upstream.device(), Stream::per_thread(0));
        let stream = if device.is_capturing(own)? { device.idle_stream()? } else { own };
        let address = self.upstream.allocate(size, stream)?;
        // The region becomes idle memory, so the upstream's earlier users must be done with it.
        if self.upstream.is_stream_ordered()
            && let Err(error) = device.fence(stream).and_then(|fence| fence.block_until_passed())
        {
            self.upstream.deallocate(address, size, stream)?;
            return Err(error);
        }
        self.held.push(Extent::at(address, size));
        Ok(Extent::at(address, size))
    }

    /// Regions can lie back to back, but the driver refuses a copy that spans two allocations.
    fn layout(&self) -> Layout {
        let starts = self.held.iter().map(|region| region.start);
        let seams = starts.filter(|&start| self.held.iter().any(|region| region.end == start)).collect();
        Layout {
            maximum: self.maximum,
            held: self.held(),
            spare: 0,
            parked: 0,
            seams,
            ranges: self.held.clone(),
        }
    }

    fn unused(&self, space: &FreeSpace, keep: u64) -> Vec<Extent> {
        let mut excess = self.held().saturating_sub(keep);
        let can_go = |region: &Extent| {
            let goes = region.len() <= excess && space.set.contains(*region);
            excess -= if goes { region.len() } else { 0 };
            goes
        };
        // The latest first, since the initial region is the one to stay.
        self.held.iter().rev().copied().filter(can_go).collect()
    }

    /// Idle regions that are too short make room under the maximum for one that fits.
    fn last_growth_for(&self, space: &FreeSpace, size: u64) -> (u64, bool) {
        let idle = total_len(self.unused(space, 0));
        if size <= self.headroom() + idle { (size, idle > 0) } else { (0, false) }
    }

    fn may_detach(&self, unit: Extent) -> bool {
        // The oldest stay, as far as they make up the initial size.
        let place = self.held.iter().position(|&region| region == unit);
        place.is_some_and(|place| total_len(self.held[..=place].iter().copied()) > self.initial_size)
    }

    fn detach(&mut self, unused: &[Extent], _: u64) {
        self.held.retain(|region| !unused.contains(region));
        self.detached.extend(unused);
    }

    /// Tries every region, and reports the first failure.
    fn release_detached(&mut self) -> Result<()> {
        let free =
            |region: Extent| self.upstream.deallocate(region.start, region.len(), Stream::per_thread(0));
        self.detached.drain(..).map(free).fold(Ok(()), Result::and)
    }

    fn release_everything(&mut self) -> Result<()> {
        self.detached.append(&mut self.held);
        self.release_detached()
    }

    fn is_released(&self) -> bool {
        self.held.is_empty()
    }
}
