//! What the pool could do if some live blocks were freed. A spill store chooses its victims by this.

use super::Pool;
use super::lane::Lane;
use crate::placement::planner::plan;
use crate::placement::{Extent, coalesce};

impl Pool {
    /// The free bytes that start at `address`, or that end there, whoever keeps them.
    pub fn free_bytes_beside(&self, address: u64, above: bool) -> u64 {
        let depot = self.store.depot.lock();
        let next = |edge| match above {
            true => depot.space().set.starting_at(edge),
            false => depot.space().set.ending_at(edge),
        };
        self.with_lanes(|lanes| {
            let sets: Vec<_> = lanes.filter(|lane| lane.bytes() > 0).flat_map(Lane::sets).collect();
            let in_lane = |edge| {
                sets.iter().find_map(|set| if above { set.starting_at(edge) } else { set.ending_at(edge) })
            };
            let mut edge = address;
            while let Some(free) = next(edge).or_else(|| in_lane(edge)) {
                edge = if above { free.end } else { free.start };
            }
            edge.abs_diff(address)
        })
    }

    /// Where a remap would put a block of `size` bytes once the `leaving` blocks are free. It looks at every hole.
    pub fn window_if_freed(&self, mut leaving: Vec<Extent>, size: u64) -> Option<Extent> {
        let gaps: Vec<Extent> =
            self.with_backing(|backing| Some(backing.chunks()?.gaps().iter().collect()))??;
        let depot = self.store.depot.lock();
        leaving.extend(depot.space().set.iter());
        self.with_lanes(|lanes| leaving.extend(lanes.flat_map(Lane::sets).flat_map(|set| set.iter())));
        drop(depot);
        // Another thread may have remapped since the gaps were read.
        let free = coalesce(leaving, &[]);
        let is_unmapped = |gap: &Extent| {
            let next = free.get(free.partition_point(|hole| hole.end <= gap.start));
            next.is_none_or(|hole| hole.start >= gap.end)
        };
        let gaps: Vec<Extent> = gaps.into_iter().filter(is_unmapped).collect();
        plan(&free, &gaps, self.chunk, size).map(|plan| plan.window)
    }
}
