//! Where a pool's memory comes from.

use super::chunks::Chunks;
use super::depot::Layout;
use super::free_space::FreeSpace;
use super::options::PoolOptions;
use super::regions::Regions;
use crate::backend::MemoryKind;
use crate::placement::Extent;
use crate::{Resource, Result};

pub(super) enum Backing {
    /// Contiguous allocations from any upstream resource.
    Regions(Regions),
    /// Physical chunks that can be moved to other addresses.
    Chunks(Box<Chunks>),
}

impl Backing {
    pub fn new(upstream: Resource, options: &PoolOptions) -> Result<Self> {
        if options.remap
            && upstream.direct_kind() == Some(MemoryKind::Device)
            && let Some(chunks) = Chunks::new(upstream.device(), options.maximum_size)?
        {
            return Ok(Self::Chunks(Box::new(chunks)));
        }
        Ok(Self::Regions(Regions::new(upstream, options.maximum_size)))
    }

    pub fn chunks(&mut self) -> Option<&mut Chunks> {
        match self {
            Self::Regions(_) => None,
            Self::Chunks(chunks) => Some(chunks),
        }
    }

    pub fn remaps(&self) -> bool {
        matches!(self, Self::Chunks(_))
    }

    /// The scale of the size bands.
    pub fn grain(&self) -> u64 {
        match self {
            Self::Regions(regions) => regions.grain(),
            Self::Chunks(chunks) => chunks.chunk_size(),
        }
    }

    pub fn held(&self) -> u64 {
        match self {
            Self::Regions(regions) => regions.size(),
            Self::Chunks(chunks) => chunks.held(),
        }
    }

    fn headroom(&self) -> u64 {
        match self {
            Self::Regions(regions) => regions.maximum.saturating_sub(regions.size()),
            Self::Chunks(chunks) => chunks.headroom(),
        }
    }

    /// `size`, if the pool may grow by that much.
    pub fn growth_for(&self, size: u64) -> Option<u64> {
        (size <= self.headroom()).then_some(size)
    }

    /// The least growth that could help when `space` is all free memory and has no room for `size`; 0 if none.
    /// With `true`, unused regions should be given back instead, and the search repeated.
    pub fn last_growth_for(&self, space: &FreeSpace, size: u64) -> (u64, bool) {
        match self {
            Self::Chunks(chunks) => (chunks.shortfall(space, size).min(chunks.headroom()), false),
            Self::Regions(regions) => regions.last_growth_for(space, size),
        }
    }

    /// Chunks join up whenever they are added, so small steps do. Regions never join, so they double in whole requests,
    /// and a trimmed pool comes back in one piece.
    pub fn growth_step(&self, options: &PoolOptions, request: u64) -> u64 {
        let (held, headroom) = (self.held(), self.headroom());
        match self {
            // Blocks of one size fit any region, so there is no need to double.
            Self::Regions(_) if options.least_growth > 0 => {
                (held / 4).next_multiple_of(options.unit).max(options.least_growth).min(headroom)
            }
            Self::Regions(regions) => {
                let step = held.max(options.initial_size.saturating_sub(held)).max(regions.grain());
                if step < headroom { step / request * request } else { headroom }
            }
            // Spare memory needs no securing, so the caller maps only its own.
            Self::Chunks(chunks) if chunks.spare() > 0 => 0,
            Self::Chunks(chunks) => (held / 8).max(8 * chunks.chunk_size()).min(headroom),
        }
    }

    /// Returns at least `size` bytes that nothing is using.
    pub fn grow(&mut self, size: u64) -> Result<Extent> {
        match self {
            Self::Regions(regions) => regions.grow(size),
            Self::Chunks(chunks) => chunks.grow(size),
        }
    }

    pub fn layout(&self) -> Layout {
        match self {
            Self::Regions(regions) => regions.layout(),
            Self::Chunks(chunks) => chunks.layout(),
        }
    }

    pub fn set_maximum(&mut self, maximum: u64) {
        match self {
            Self::Regions(regions) => regions.maximum = maximum,
            Self::Chunks(chunks) => chunks.maximum = maximum,
        }
    }

    /// The wholly free units of `space` that can go while `keep` bytes stay.
    pub fn unused(&self, space: &FreeSpace, keep: u64) -> Vec<Extent> {
        match self {
            Self::Regions(regions) => regions.unused(space, keep),
            Self::Chunks(chunks) => chunks.unused(space, keep),
        }
    }

    /// Takes what [`Self::unused`] returned out of the pool's size, once no queued work can use it.
    /// Calls nothing outside the pool; [`Self::release_detached`] does.
    pub fn detach(&mut self, unused: &[Extent], keep: u64) {
        match self {
            Self::Regions(regions) => regions.detach(unused),
            Self::Chunks(chunks) => chunks.detach(unused, keep),
        }
    }

    pub fn release_detached(&mut self) -> Result<()> {
        match self {
            Self::Regions(regions) => regions.release_detached(),
            Self::Chunks(chunks) => chunks.clean_up(),
        }
    }

    /// No queued work may still use the pool's memory.
    pub fn release_everything(&mut self) -> Result<()> {
        match self {
            Self::Regions(regions) => regions.release_everything(),
            Self::Chunks(chunks) => chunks.release_everything(),
        }
    }

    pub fn is_released(&self) -> bool {
        match self {
            Self::Regions(regions) => regions.size() == 0,
            Self::Chunks(chunks) => chunks.is_released(),
        }
    }

    /// Every address that the pool may hand out.
    pub fn usable(&self) -> Vec<Extent> {
        match self {
            Self::Regions(regions) => regions.held.clone(),
            Self::Chunks(chunks) => chunks.usable(),
        }
    }
}
