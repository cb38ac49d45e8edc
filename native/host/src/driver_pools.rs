//! The bytes that a driver's own pools would hold. Each of their blocks is a plain allocation.

use std::collections::HashMap;

use rmm_core::backend::PoolHandle;
use rmm_core::placement::Extent;

#[derive(Default)]
pub struct DriverPools {
    made: u64,
    pools: HashMap<u64, DriverPool>,
    /// The pool and the size of each block, by its address.
    blocks: HashMap<u64, (u64, u64)>,
}

struct DriverPool {
    device: u32,
    release_threshold: u64,
    live: u64,
    idle: u64,
}

impl DriverPools {
    pub fn create(&mut self, device: u32, release_threshold: u64) -> PoolHandle {
        self.made += 1;
        self.pools.insert(self.made, DriverPool { device, release_threshold, live: 0, idle: 0 });
        PoolHandle(self.made)
    }

    pub fn destroy(&mut self, pool: PoolHandle) {
        self.pools.remove(&pool.0);
    }

    pub fn add_block(&mut self, pool: PoolHandle, block: Extent) {
        self.blocks.insert(block.start, (pool.0, block.len()));
        self.pools.entry(pool.0).and_modify(|pool| pool.live += block.len());
    }

    /// Any other address is ignored.
    pub fn remove_block(&mut self, address: u64) {
        let Some((pool, size)) = self.blocks.remove(&address) else { return };
        self.pools.entry(pool).and_modify(|pool| {
            pool.live -= size;
            pool.idle = (pool.idle + size).min(pool.release_threshold.saturating_sub(pool.live));
        });
    }

    pub fn size(&self, pool: PoolHandle) -> u64 {
        self.pools.get(&pool.0).map_or(0, |pool| pool.live + pool.idle)
    }

    pub fn take_idle(&mut self, pool: PoolHandle, size: u64) {
        self.pools.entry(pool.0).and_modify(|pool| pool.idle = pool.idle.saturating_sub(size));
    }

    /// Returns how much went.
    pub fn trim(&mut self, pool: PoolHandle, keep: u64) -> u64 {
        let before = self.size(pool);
        self.take_idle(pool, before.saturating_sub(keep));
        before - self.size(pool)
    }

    pub fn idle_bytes(&self, device: u32) -> u64 {
        self.pools.values().filter(|pool| pool.device == device).map(|pool| pool.idle).sum()
    }

    pub fn release_idle(&mut self, device: u32) {
        self.pools.values_mut().filter(|pool| pool.device == device).for_each(|pool| pool.idle = 0);
    }
}
