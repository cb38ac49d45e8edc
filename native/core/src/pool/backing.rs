//! Where a pool's memory comes from: contiguous regions of any upstream resource, or chunks that can be moved.

use std::any::Any;

use super::depot::Layout;
use super::free_space::FreeSpace;
use super::options::PoolOptions;
use crate::Result;
use crate::placement::Extent;

pub(super) trait Backing: Any + Send {
    /// The scale of the size bands.
    fn grain(&self) -> u64;
    fn held(&self) -> u64;
    /// The bytes that it may still grow by.
    fn headroom(&self) -> u64;
    fn layout(&self) -> Layout;
    fn set_maximum(&mut self, maximum: u64);
    /// Every address that the pool may hand out.
    fn usable(&self) -> Vec<Extent>;

    /// How much to grow by for a request, if the upstream can give more than that. `room` would be in proportion.
    fn growth_step(&self, options: &PoolOptions, request: u64, room: u64) -> u64;
    /// The least growth that could help when `space` is all free memory and has no room for `size`; 0 if none.
    /// With `true`, unused regions should be given back instead, and the search repeated.
    fn last_growth_for(&self, space: &FreeSpace, size: u64) -> (u64, bool);
    /// Returns at least `size` bytes that nothing is using.
    fn grow(&mut self, size: u64) -> Result<Extent>;

    /// The wholly free units of `space` that can go while `keep` bytes stay.
    fn unused(&self, space: &FreeSpace, keep: u64) -> Vec<Extent>;
    /// Whether a unit may go unasked, once the work at its present address has finished.
    fn may_detach(&self, unit: Extent) -> bool;
    /// Says that all work has finished that was queued before the backing was locked.
    fn note_all_work_done(&mut self) {}
    /// Takes units that no work uses out of the pool's size. It calls nothing outside the pool;
    /// [`Self::release_detached`] does.
    fn detach(&mut self, unused: &[Extent], keep: u64);
    fn release_detached(&mut self) -> Result<()>;
    /// No queued work may still use the pool's memory.
    fn release_everything(&mut self) -> Result<()>;
    fn is_released(&self) -> bool;

    /// `size`, if the pool may grow by that much.
    fn growth_for(&self, size: u64) -> Option<u64> {
        (size <= self.headroom()).then_some(size)
    }
}
