//! The pinned regions under an overflow pool. Each is charged to the process's account until it has been unpinned.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::Mutex;

use crate::backend::{MemoryKind, PointerKind};
use crate::device::{LONGEST_WAIT, POLL_INTERVAL};
use crate::error::Bytes;
use crate::host_account::HostAccount;
use crate::{Device, Error, Fault, MemoryResource, Result, Stream};

/// A request waits for its region, so several threads prepare that.
const KIND: MemoryKind = MemoryKind::Pinned { threads: 8 };

pub(super) struct Source {
    device: Arc<Device>,
    account: Arc<HostAccount>,
    /// The size that a user gave, which takes the place of the process's share.
    ceiling: Option<u64>,
    /// What the pools have, or are pinning. A claim is checked and counted under this lock.
    held: Mutex<u64>,
    /// With the regions that they have given up, and that wait to be unpinned.
    pinned: Arc<AtomicU64>,
}

impl Source {
    pub fn new(device: Arc<Device>, account: Arc<HostAccount>, ceiling: Option<u64>) -> Self {
        Self { device, account, ceiling, held: 0.into(), pinned: Arc::default() }
    }

    pub fn pinned_bytes(&self) -> u64 {
        self.pinned.load(SeqCst)
    }

    /// The most that it may hold beside what others of the process have.
    pub fn limit(&self) -> u64 {
        let (_, limit, taken) = self.standing(self.account.budget.share(), self.account.claimed.load(SeqCst));
        let own = self.pinned_bytes();
        limit
            .saturating_sub(taken.saturating_sub(own))
            .min(own.saturating_add(self.account.budget.headroom()))
    }

    /// The name of what limits it, its size, and how much of that is taken.
    fn standing(&self, share: u64, claimed: u64) -> (&'static str, u64, u64) {
        match self.ceiling {
            Some(ceiling) => ("its limit", ceiling, self.pinned_bytes()),
            None => {
                ("the budget of pinned memory", share, claimed.saturating_sub(self.account.idle_yielding()))
            }
        }
    }

    fn claim(&self, size: u64) -> Result<()> {
        let HostAccount { budget, claimed, .. } = &*self.account;
        let (share, headroom) = (budget.share(), budget.headroom());
        let (mut held, mut cause) = (self.held.lock(), String::new());
        let outcome = claimed.fetch_update(SeqCst, SeqCst, |claimed| {
            let (name, limit, taken) = self.standing(share, claimed);
            cause = match () {
                () if size > limit.saturating_sub(taken) => {
                    format!("{name} is {}, with {} taken", Bytes(limit), Bytes(taken))
                }
                () if size > headroom => format!("the host has only {} to spare", Bytes(headroom)),
                () => return Some(claimed + size),
            };
            None
        });
        outcome.map_err(|_| Error::OutOfMemory(cause))?;
        *held += size;
        self.pinned.fetch_add(size, SeqCst);
        Ok(())
    }

    fn has_regions_leaving(&self) -> bool {
        let held = self.held.lock();
        self.pinned_bytes() > *held
    }

    /// Waits for the regions that are on their way out, unless a graph capture holds them up. Returns whether any went.
    fn settle(&self) -> bool {
        let (started, before) = (Instant::now(), self.pinned_bytes());
        while self.has_regions_leaving()
            && started.elapsed() < LONGEST_WAIT
            && matches!(self.device.is_capture_under_way(), Ok(false))
        {
            std::thread::sleep(POLL_INTERVAL);
        }
        self.pinned_bytes() < before
    }

    /// Returns what ends the claim, once the memory is no longer pinned.
    fn give_up(&self, size: u64) -> impl Fn() + Send + use<> {
        let (account, pinned) = (self.account.clone(), self.pinned.clone());
        *self.held.lock() -= size;
        move || {
            account.claimed.fetch_sub(size, SeqCst);
            pinned.fetch_sub(size, SeqCst);
        }
    }

    fn pin(&self, size: u64) -> Result<u64> {
        let backend = self.device.backend();
        let address = backend.allocate(KIND, size).map_err(|error| match error {
            Error::Device { fault: Fault::Code(_) | Fault::InvalidValue, message } => {
                Error::Unsupported(message)
            }
            other => other,
        })?;
        let reach = backend.describe(address).and_then(|found| {
            match found.kind == PointerKind::Pinned && found.device_address != address {
                true => Err(Error::Unsupported("kernels cannot use pinned memory at its own address".into())),
                false => Ok(address),
            }
        });
        reach.or_else(|error| self.device.free_host_memory(KIND, address, size, || ()).and(Err(error)))
    }
}

impl MemoryResource for Source {
    fn allocate(&self, size: u64, _: Stream) -> Result<u64> {
        self.claim(size).or_else(|refusal| if self.settle() { self.claim(size) } else { Err(refusal) })?;
        self.pin(size).inspect_err(|_| self.give_up(size)())
    }

    fn deallocate(&self, address: u64, size: u64, _: Stream) -> Result<()> {
        self.device.free_host_memory(KIND, address, size, self.give_up(size))
    }

    fn device(&self) -> &Arc<Device> {
        &self.device
    }
}
