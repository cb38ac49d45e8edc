//! Decides which free chunks to move, and where, so that a request fits. A pure function.

use super::extent::{Extent, take_bytes};

#[derive(Debug, PartialEq, Eq)]
pub struct Plan {
    /// The addresses that will be free and mapped afterwards.
    pub window: Extent,
    /// Unmapped chunks under the window.
    pub targets: Vec<Extent>,
    /// As many wholly free chunks outside the window.
    pub sources: Vec<Extent>,
}

/// A free or unmapped stretch, with running totals of the stretches below it.
struct Stretch {
    extent: Extent,
    unmapped: bool,
    /// Stretches with the same number follow each other with nothing live in between.
    run: usize,
    unmapped_below: u64,
    movable_below: u64,
}

/// Finds the window of `size` bytes that needs the fewest moves, given coalesced `free` extents and
/// chunk-aligned `gaps` in the mapping. There is a plan whenever `free` holds `size` bytes of whole
/// chunks and some gap is that long.
pub fn plan(free: &[Extent], gaps: &[Extent], chunk: u64, size: u64) -> Option<Plan> {
    let (stretches, movable) = survey(free, gaps, chunk);
    // A best window can always slide until one of its ends meets the end of a stretch.
    let starts = stretches.iter().flat_map(|s| [Some(s.extent.start), s.extent.end.checked_sub(size)]);
    let (.., window) = starts
        .flatten()
        .filter_map(|start| {
            let window = Extent::at(start, size);
            let (moves, kept) = cost(&stretches, window, chunk)?;
            (moves + kept <= movable).then_some((moves, kept, window))
        })
        .min()?;

    let touched = window.touched_chunks(chunk);
    let targets: Vec<Extent> = gaps.iter().filter_map(|gap| gap.overlap(touched)).collect();
    let sources = pick_sources(free, touched, chunk, super::total_len(targets.iter().copied()));
    Some(Plan { window, targets, sources })
}

fn survey(free: &[Extent], gaps: &[Extent], chunk: u64) -> (Vec<Stretch>, u64) {
    let mut sorted: Vec<_> =
        free.iter().map(|&e| (e, false)).chain(gaps.iter().map(|&e| (e, true))).collect();
    sorted.sort_unstable();
    let (mut run, mut previous_end, mut unmapped_below, mut movable_below) = (0, 0, 0, 0);
    let mut stretches = Vec::with_capacity(sorted.len());
    for (extent, unmapped) in sorted {
        run += usize::from(extent.start != previous_end);
        previous_end = extent.end;
        stretches.push(Stretch { extent, unmapped, run, unmapped_below, movable_below });
        let total = if unmapped { &mut unmapped_below } else { &mut movable_below };
        *total += extent.whole_chunks(chunk).map_or(0, Extent::len);
    }
    (stretches, movable_below)
}

/// The bytes of unmapped and of wholly free chunks that `window` touches; `None` if it hits live data.
fn cost(stretches: &[Stretch], window: Extent, chunk: u64) -> Option<(u64, u64)> {
    let holding = |address: u64| {
        let stretch = stretches.get(stretches.partition_point(|s| s.extent.end <= address))?;
        (stretch.extent.start <= address).then_some(stretch)
    };
    let (first, last) = (holding(window.start)?, holding(window.end - 1)?);
    if first.run != last.run {
        return None;
    }
    let totals_below = |stretch: &Stretch, end: u64| {
        let whole = stretch.extent.whole_chunks(chunk).and_then(|e| e.overlap(Extent { start: 0, end }));
        let own = whole.map_or(0, Extent::len);
        let (unmapped, movable) = if stretch.unmapped { (own, 0) } else { (0, own) };
        (stretch.unmapped_below + unmapped, stretch.movable_below + movable)
    };
    let touched = window.touched_chunks(chunk);
    let (low, high) = (totals_below(first, touched.start), totals_below(last, touched.end));
    Some((high.0 - low.0, high.1 - low.1))
}

/// Empties the shortest extents first, which leaves long ones for later requests.
fn pick_sources(free: &[Extent], keep: Extent, chunk: u64, needed: u64) -> Vec<Extent> {
    let whole = free.iter().filter_map(|extent| extent.whole_chunks(chunk));
    let mut candidates: Vec<Extent> = whole.flat_map(|whole| whole.without(keep)).collect();
    candidates.sort_unstable_by_key(|&candidate| (candidate.len(), candidate));
    take_bytes(candidates, needed)
}
