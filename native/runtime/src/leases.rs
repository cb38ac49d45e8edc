//! How native clients hold on to a chain. Each thread counts references to a lease of its own, so that a block costs
//! no write that threads share.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use rmm_core::Resource;
use rmm_core::sync::{BriefLock, PerThread};

/// The lease that a thread used last, with the ordinal of its device.
type Recent = Option<(u32, Arc<Lease>)>;

static RECENT: LazyLock<PerThread<BriefLock<Recent>>> = LazyLock::new(PerThread::default);
static COUNT: AtomicU64 = AtomicU64::new(0);

/// Blocks a shutdown, from before an allocation starts until its free has finished.
pub struct Lease {
    pub chain: Resource,
    /// Last, so that it is dropped after the chain.
    _counted: Counted,
}

struct Counted;

impl Drop for Counted {
    fn drop(&mut self) {
        COUNT.fetch_sub(1, SeqCst);
    }
}

#[inline]
pub fn recent(ordinal: u32) -> Option<Arc<Lease>> {
    RECENT.mine().lock().as_ref().filter(|(device, _)| *device == ordinal).map(|(_, lease)| lease.clone())
}

/// The caller holds the lock on what is installed, so no change can miss the new lease.
pub fn grant(ordinal: u32, chain: Resource) -> Arc<Lease> {
    COUNT.fetch_add(1, SeqCst);
    let lease = Arc::new(Lease { chain, _counted: Counted });
    *RECENT.mine().lock() = Some((ordinal, lease.clone()));
    lease
}

/// Makes each thread's next allocation look its chain up again.
pub fn forget_recent() {
    for recent in RECENT.iter() {
        let _dropped_after_the_lock = recent.lock().take();
    }
}

/// Whether any block is live, or any call is under way.
pub fn any_in_use() -> bool {
    forget_recent();
    COUNT.load(SeqCst) > 0
}
