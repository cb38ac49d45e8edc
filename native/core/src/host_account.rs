//! What the pinned pools and the overflow of a process hold together, and what they may.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub trait HostBudget: Send + Sync {
    /// The most that the process may hold for pools that were given no size.
    fn share(&self) -> u64;
    /// How much more memory the process can touch now, and stay clear of being killed. At 0 it is too close already.
    fn headroom(&self) -> u64;
}

/// A number of bytes, with the highest that it has been.
#[derive(Default)]
pub struct Level {
    now: AtomicU64,
    peak: AtomicU64,
}

impl Level {
    pub fn now(&self) -> u64 {
        self.now.load(Relaxed)
    }

    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    pub(crate) fn raise(&self, bytes: u64) {
        let now = self.now.fetch_add(bytes, Relaxed) + bytes;
        if now > self.peak() {
            self.peak.fetch_max(now, Relaxed);
        }
    }

    pub(crate) fn lower(&self, bytes: u64) {
        self.now.fetch_sub(bytes, Relaxed);
    }

    /// Returns the peak, and starts a new one.
    pub(crate) fn take_peak(&self) -> u64 {
        self.peak.swap(self.now(), Relaxed)
    }
}

pub struct HostAccount {
    pub budget: Box<dyn HostBudget>,
    /// This and the next four are of the pinned pools alone.
    pub held: Level,
    pub live: Level,
    pub fallbacks: AtomicU64,
    pub fallback_bytes: AtomicU64,
    pub growth_nanos: AtomicU64,
    /// What is held, overflow included, and what is being pinned.
    pub(crate) claimed: AtomicU64,
    /// The part of that in pinned pools without a size, which shrink when others claim more.
    pub(crate) yielding: AtomicU64,
}

impl HostAccount {
    pub fn new(budget: Box<dyn HostBudget>) -> Self {
        Self {
            budget,
            held: Level::default(),
            live: Level::default(),
            fallbacks: 0.into(),
            fallback_bytes: 0.into(),
            growth_nanos: 0.into(),
            claimed: 0.into(),
            yielding: 0.into(),
        }
    }

    /// The pinned memory that will make way for overflow.
    pub(crate) fn idle_yielding(&self) -> u64 {
        self.yielding.load(Relaxed).saturating_sub(self.live.now())
    }

    pub fn note_fallback(&self, size: u64) {
        self.fallbacks.fetch_add(1, Relaxed);
        // Nothing bounds the size of a request that is refused.
        let _ = self
            .fallback_bytes
            .fetch_update(Relaxed, Relaxed, |sum| Some(sum.saturating_add(size).min(i64::MAX as u64)));
    }
}
