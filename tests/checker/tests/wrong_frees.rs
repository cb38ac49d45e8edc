//! Frees that do not match a live block, against the record that independent pools keep.
#![cfg(not(loom))]

mod rig;

use std::sync::Arc;

use rig::{CHUNK, Rig};
use rmm_checker::worker::Worker;
use rmm_core::block_owners::{BlockOwners, Ownership};
use rmm_core::placement::Extent;
use rmm_core::{Error, Stream};

#[test]
fn a_wrong_free_is_refused_and_leaves_both_pools_whole() {
    // Both checkers hand out the same addresses, as the driver does with those that a pool has given back.
    let pools = [Rig::pool(true, 0, 64 * CHUNK), Rig::pool(false, 0, 64 * CHUNK)];
    let (owners, workers) = (Arc::new(BlockOwners::default()), <[Worker; 3]>::default());
    let mut random = fastrand::Rng::with_seed(1);
    let (mut live, mut seen, mut refused) = (Vec::<(u64, Extent)>::new(), Vec::new(), 0);
    for _ in 0..5000 {
        let (worker, owners, pool) = (&workers[random.usize(..3)], owners.clone(), random.u64(..2));
        let candidates = if random.bool() { &live } else { &seen };
        if let Some(block) = random
            .bool()
            .then(|| pools[pool as usize].take(256 << random.u32(..9), Stream::LEGACY).ok())
            .flatten()
        {
            if live.iter().any(|(_, other)| other.start == block.start) {
                pools[pool as usize].free(block, Stream::LEGACY);
                continue;
            }
            worker.run(move || owners.add(block.start, Ownership { pool, size: block.len() }));
            live.push((pool, block));
            seen.push((pool, block));
        } else if let Some(&(own, block)) = random.choice(candidates) {
            let (pool, block) = match random.u32(..6) {
                0 => (1 - own, block),
                1 => (own, Extent::at(block.start, 2 * block.len())),
                2 => (own, Extent::at(block.start + 256, block.len())),
                _ => (own, block),
            };
            let outcome =
                worker.run(move || owners.remove(block.start, Ownership { pool, size: block.len() }));
            match (live.iter().position(|&it| it == (pool, block)), outcome) {
                (Some(index), Ok(())) => pools[pool as usize].free(live.swap_remove(index).1, Stream::LEGACY),
                (None, Err(Error::InvalidArgument(_))) => refused += 1,
                (index, outcome) => panic!("{block:x?} is at {index:?} among the live, but got {outcome:?}"),
            }
        }
        for (pool, rig) in (0..).zip(&pools) {
            rig.resource.validate(live.iter().filter(|it| it.0 == pool).map(|it| it.1));
        }
    }
    assert!(refused > 1000);
}
