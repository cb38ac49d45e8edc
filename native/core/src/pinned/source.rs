//! The regions under one pinned pool. Each is charged to the process's account until it has been unpinned.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::backend::MemoryKind;
use crate::device::POLL_INTERVAL;
use crate::error::Bytes;
use crate::host_account::HostAccount;
use crate::{Device, Error, MemoryResource, Result, Stream};

const MOST_SLACK: u64 = 1 << 30;

pub(super) struct Source {
    pub device: Arc<Device>,
    pub account: Arc<HostAccount>,
    pub kind: MemoryKind,
    /// The size that a user gave, which takes the place of the process's share.
    pub ceiling: Option<u64>,
    /// With the regions that the pool has given up, and that wait to be unpinned.
    pub pinned: Arc<AtomicU64>,
}

impl Source {
    /// The most that the pool may hold now, if it takes one of `parts` of the headroom. It is 0 while the host is short.
    pub fn allowance(&self, parts: u64) -> u64 {
        let (budget, own) = (&self.account.budget, self.pinned.load(Relaxed));
        let of_others = || self.account.claimed.load(Relaxed).saturating_sub(own);
        let limit = self.ceiling.unwrap_or_else(|| budget.share().saturating_sub(of_others()));
        let headroom = budget.headroom();
        // Without some slack, the least change in the host's other memory would take all growth back.
        let slack = (own.saturating_add(headroom) / 8).min(MOST_SLACK);
        let step = (headroom / parts).min(headroom.saturating_sub(slack));
        if headroom == 0 { 0 } else { limit.min(own.saturating_add(step)) }
    }

    /// Waits until no more than `bytes` are pinned, and returns whether that came in time.
    pub fn settle(&self, bytes: u64, deadline: Instant) -> bool {
        while self.pinned.load(Relaxed) > bytes {
            if Instant::now() > deadline {
                return false;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        true
    }

    fn yielding_part(&self, size: u64) -> u64 {
        if self.ceiling.is_none() { size } else { 0 }
    }

    fn pin(&self, size: u64, claimed: u64) -> Result<u64> {
        let budget = &self.account.budget;
        let unclaimed = self.ceiling.map_or_else(|| budget.share().saturating_sub(claimed), |_| u64::MAX);
        match unclaimed.min(budget.headroom()) {
            room if size > room => {
                Err(Error::OutOfMemory(format!("the host has only {} to pin", Bytes(room))))
            }
            _ => self.device.backend().allocate(self.kind, size),
        }
    }
}

impl MemoryResource for Source {
    fn allocate(&self, size: u64, _: Stream) -> Result<u64> {
        let (account, started) = (&self.account, Instant::now());
        let pinned = self.pin(size, account.claimed.fetch_add(size, Relaxed));
        account.growth_nanos.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        if pinned.is_ok() {
            self.pinned.fetch_add(size, Relaxed);
            account.held.raise(size);
            account.yielding.fetch_add(self.yielding_part(size), Relaxed);
        } else {
            account.claimed.fetch_sub(size, Relaxed);
        }
        pinned
    }

    fn deallocate(&self, address: u64, size: u64, _: Stream) -> Result<()> {
        let (account, pinned, yielding) =
            (self.account.clone(), self.pinned.clone(), self.yielding_part(size));
        self.device.free_host_memory(self.kind, address, size, move || {
            account.held.lower(size);
            account.yielding.fetch_sub(yielding, Relaxed);
            account.claimed.fetch_sub(size, Relaxed);
            pinned.fetch_sub(size, Relaxed);
        })
    }

    fn device(&self) -> &Arc<Device> {
        &self.device
    }
}
