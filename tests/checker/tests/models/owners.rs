//! Three threads free the block of one of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rmm_core::block_owners::{BlockOwners, Ownership};

use super::explore::{explore, race};

#[test]
fn of_racing_frees_exactly_one_is_accepted() {
    const BLOCK: Ownership = Ownership { pool: 1, size: 256 };
    explore(2, || {
        let shared = Arc::new((BlockOwners::default(), AtomicU64::new(0)));
        race(&shared, 3, |(owners, accepted), thread, start| {
            if thread == 0 {
                owners.add(4096, BLOCK);
            }
            start();
            accepted.fetch_add(owners.remove(4096, BLOCK).is_ok().into(), Relaxed);
        });
        assert_eq!(shared.1.load(Relaxed), 1);
    });
}
