//! Recognizing the columns of tables among a pool's requests.
//!
//! A table's columns live and die together, so keeping them apart by size would leave each table's end in a chunk of
//! every band. Columns of one type have the same size, and the next table has another number of rows. So tables show as
//! sizes of several bands that are live many times over, and then asked for no more.

use super::band::{BANDS, Band, Column, Request};
use crate::placement::Extent;

/// Smaller blocks strand little wherever they are.
const SMALLEST_COLUMN: u64 = 16 << 10;
/// How many requests back a size counts as repeated.
const WINDOW: usize = 32;
/// Fewer repeats in the window may be chance.
const FEWEST_REPEATS: usize = WINDOW / 3;
/// For how many requests the end of a repeated size counts as a sign of tables.
const MEMORY: u64 = 256;
/// Repeated sizes in so many bands are taken for tables even if the number of rows never changes.
const MANY_BANDS: usize = 5;

#[derive(Default)]
pub(super) struct Tables {
    requests: u64,
    /// The latest requests, in a ring. The size of one that has been freed is 0.
    sizes: [u64; WINDOW],
    /// For each: how often its size had come before.
    earlier: [u8; WINDOW],
    /// For each: where it ends, if it was placed as a column.
    ends_at: [Option<u64>; WINDOW],
    /// How often each of the latest sizes that left the window had been repeated, in a ring.
    ended: [u8; 8],
    ended_count: usize,
    /// For each band: up to which request it counts as having a repeated size, and as having had one that ended.
    repeats_until: [u64; BANDS],
    ended_until: [u64; BANDS],
}

impl Tables {
    /// Notes a request, and tells whether it seems to be a column.
    pub fn classify(&mut self, Request { size, band, .. }: Request, chunk: u64) -> Option<Column> {
        if size < SMALLEST_COLUMN || band == Band::LARGE {
            return None;
        }
        self.requests += 1;
        let (now, slot) = (self.requests, self.requests as usize % WINDOW);
        let latest = (0..WINDOW).filter(|&at| self.sizes[at] == size).max_by_key(|&at| self.earlier[at]);
        let (earlier, follows) =
            latest.map_or((0, None), |at| (self.earlier[at].saturating_add(1), self.ends_at[at]));
        self.ends_at[slot] = None;
        let oldest = (
            std::mem::replace(&mut self.sizes[slot], size),
            std::mem::replace(&mut self.earlier[slot], earlier),
        );
        if oldest.0 > 0 && !self.sizes.contains(&oldest.0) {
            self.ended_count += 1;
            self.ended[self.ended_count % self.ended.len()] = oldest.1;
            if oldest.1 > 0 {
                self.ended_until[Band::of(oldest.0, chunk).index()] = now + MEMORY;
            }
        }
        if earlier > 0 {
            self.repeats_until[band.index()] = now + WINDOW as u64;
        }
        let bands = |until: &[u64; BANDS]| until.iter().filter(|&&until| until > now).count();
        let are_tables = self.earlier.iter().filter(|&&earlier| earlier > 0).count() >= FEWEST_REPEATS
            && (bands(&self.ended_until) >= 2 || bands(&self.repeats_until) >= MANY_BANDS);
        // Room that stayed empty would go to a later table, so this expects as few as any size has had of late.
        are_tables.then(|| Column {
            siblings: if earlier == 0 { self.ended.into_iter().min().unwrap_or(0) } else { 0 },
            follows,
        })
    }

    pub fn note_placed(&mut self, column: Extent) {
        let slot = self.requests as usize % WINDOW;
        self.ends_at[slot] = (self.sizes[slot] == column.len()).then_some(column.end);
    }

    /// A size that comes again after it was freed is that of a temporary.
    pub fn note_free(&mut self, size: u64) {
        for (other, earlier) in
            self.sizes.iter_mut().zip(&mut self.earlier).filter(|(other, _)| **other == size)
        {
            (*other, *earlier) = (0, 0);
        }
    }
}
