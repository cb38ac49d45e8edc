//! Which of a pool's free memory has been idle for long enough to go back. Pure arithmetic over periodic looks at it.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::chunk_set::ChunkSet;
use super::options::DECAY;
use crate::placement::Extent;

/// To unmap and release one chunk, on a slow machine.
const RELEASE_TIME: Duration = Duration::from_micros(50);
/// How long a job counts as one that comes back for its memory, after it last did.
const MEMORY_OF_REGROWTH: Duration = Duration::from_secs(60);

/// What one look found.
pub(super) struct Look {
    pub now: Instant,
    /// The free chunks or regions.
    pub units: Vec<Extent>,
    /// The chunks that were handed out since the last look.
    pub used: ChunkSet,
    pub growths: u64,
}

#[derive(Default)]
pub(super) struct Idleness {
    /// When each free unit was first seen so, by its address.
    since: FxHashMap<u64, Instant>,
    growths: u64,
    last_use: Option<Instant>,
    last_release: Option<Instant>,
    last_regrowth: Option<Instant>,
}

fn is_within(time: Option<Instant>, span: Duration, now: Instant) -> bool {
    time.is_some_and(|time| now - time < span)
}

impl Idleness {
    /// The units that should go now, so as to be gone `delay` after their last use. A busy job that has had to take its
    /// memory back before may keep up to `working_set` bytes for as long as a pool does by default.
    pub fn due(
        &mut self,
        Look { now, units, used, growths }: Look,
        delay: Duration,
        working_set: u64,
    ) -> Vec<Extent> {
        if used.len() > 0 {
            self.last_use = Some(now);
        }
        if std::mem::replace(&mut self.growths, growths) != growths
            && is_within(self.last_release, DECAY, now)
        {
            self.last_regrowth = Some(now);
        }
        let since =
            |unit: Extent| self.since.get(&unit.start).filter(|_| !used.touches(unit)).map_or(now, |&it| it);
        let mut ages: Vec<(Duration, Extent)> =
            units.into_iter().map(|unit| (now - since(unit), unit)).collect();
        self.since = ages.iter().map(|&(age, unit)| (unit.start, now - age)).collect();

        let start_at = delay.saturating_sub(RELEASE_TIME * ages.len() as u32).max(delay / 8);
        let is_steady =
            is_within(self.last_use, delay, now) && is_within(self.last_regrowth, MEMORY_OF_REGROWTH, now);
        let mut kept = if is_steady { working_set } else { 0 };
        ages.sort_unstable();
        ages.retain(|&(age, unit)| {
            let stays = age < DECAY && unit.len() <= kept;
            kept -= if stays { unit.len() } else { 0 };
            !stays && age >= start_at && !age.is_zero()
        });
        ages.into_iter().rev().map(|(_, unit)| unit).collect()
    }

    pub fn forget_units(&mut self) {
        self.since = FxHashMap::default();
    }

    pub fn note_release(&mut self, now: Instant) {
        self.last_release = Some(now);
    }
}
