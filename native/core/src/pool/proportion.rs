//! How much a growing pool may hold before it must reuse what it has, by moving chunks or emptying lanes.
//!
//! Reuse costs time whenever it is needed, and growth only once. So the margin starts narrow, and each reuse widens it.

/// The first margin is this fraction of the peak.
const MARGIN_SHARE: u64 = 64;
/// A remap widens the margin by this fraction of the bytes that it had to move.
const WIDENING_SHARE: u64 = 128;
/// Sixteen busy threads need about this much beside their live bytes.
const WIDEST: u64 = 2;

#[derive(Default)]
pub(super) struct Proportion {
    /// Of live and requested bytes, as seen when the pool had no fit.
    peak: u64,
    widening: u64,
}

impl Proportion {
    /// The bytes that the pool may hold freely, now that `needed` are to be live.
    pub fn allowance(&mut self, needed: u64) -> u64 {
        self.peak = self.peak.max(needed);
        self.peak + self.peak / MARGIN_SHARE + self.widening
    }

    pub fn note_remap(&mut self, bytes: u64) {
        self.widen(bytes / WIDENING_SHARE);
    }

    /// Threads queue at the depot after a drain, so a few of those must make room for all their lanes.
    pub fn note_drain(&mut self, bytes: u64) {
        self.widen(bytes / 2);
    }

    /// The pool has given memory back, so its old peak no longer counts.
    pub fn shrink_to(&mut self, held: u64) {
        self.peak = self.peak.min(held);
        self.widen(0);
    }

    fn widen(&mut self, bytes: u64) {
        self.widening = (self.widening + bytes).min(WIDEST * self.peak);
    }
}
