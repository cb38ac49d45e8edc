//! Placement against models that are too simple to be wrong.
#![cfg(not(loom))]

use proptest::prelude::*;
use rmm_core::backend::Location;
use rmm_core::placement::planner::plan;
use rmm_core::placement::window::{Block, Need, Window};
use rmm_core::placement::{Effort, Extent, ExtentSet, Side, coalesce, total_len};
use rmm_core::resources::split_for_headroom;

const UNIT: u64 = 256;

/// The maximal runs of cells that hold `wanted`, one cell being one unit.
fn runs<T: PartialEq>(cells: &[T], wanted: T, seams: &[u64]) -> Vec<Extent> {
    let matching = cells.iter().enumerate().filter(|(_, cell)| **cell == wanted);
    coalesce(matching.map(|(index, _)| Extent::at(index as u64 * UNIT, UNIT)).collect(), seams)
}

fn cells_of(extent: Extent) -> std::ops::Range<usize> {
    (extent.start / UNIT) as usize..(extent.end / UNIT) as usize
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cell {
    Live,
    Free,
    Unmapped,
}

const CELLS_PER_CHUNK: usize = 4;

fn layout() -> impl Strategy<Value = Vec<Cell>> {
    let partial = prop::array::uniform4(prop_oneof![Just(Cell::Live), Just(Cell::Free)]);
    let chunk = prop_oneof![Just([Cell::Unmapped; 4]), Just([Cell::Free; 4]), partial];
    prop::collection::vec(chunk, 1..24).prop_map(|chunks| chunks.concat())
}

/// Tries every window, and returns the fewest moves that any needs.
fn fewest_moves(cells: &[Cell], len: usize) -> Option<usize> {
    let chunks: Vec<&[Cell]> = cells.chunks(CELLS_PER_CHUNK).collect();
    let all = |chunks: &[&[Cell]], kind| {
        chunks.iter().filter(|chunk| chunk.iter().all(|&cell| cell == kind)).count()
    };
    let windows = cells.windows(len).enumerate().filter(|(_, window)| !window.contains(&Cell::Live));
    windows
        .filter_map(|(start, _)| {
            let touched = &chunks[start / CELLS_PER_CHUNK..(start + len).div_ceil(CELLS_PER_CHUNK)];
            let moves = all(touched, Cell::Unmapped);
            (moves <= all(&chunks, Cell::Free) - all(touched, Cell::Free)).then_some(moves)
        })
        .min()
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_extent_set_matches_a_bitmap(steps in prop::collection::vec((any::<bool>(), 1..300u64), 1..200)) {
        let seams = [1000 * UNIT];
        let mut free = vec![true; 3000];
        let mut set = ExtentSet::default();
        set.set_seams(&seams);
        for run in runs(&free, true, &seams) {
            set.insert(run);
        }
        let mut live: Vec<Extent> = Vec::new();
        for (allocate, number) in steps {
            let size = number * UNIT;
            let tightest = runs(&free, true, &seams).into_iter().map(Extent::len).filter(|&len| len >= size).min();
            prop_assert_eq!(set.find(0, size, Effort::Thorough).map(Extent::len), tightest);
            if !allocate && !live.is_empty() {
                let block = live.swap_remove(number as usize % live.len());
                free[cells_of(block)].fill(true);
                set.insert(block);
            } else if let Some(start) = set.take(size, if number % 2 == 0 { Side::Start } else { Side::End }) {
                let block = Extent::at(start, size);
                prop_assert!(free[cells_of(block)].iter().all(|&cell| cell));
                free[cells_of(block)].fill(false);
                live.push(block);
            } else {
                prop_assert!(set.largest(Effort::Thorough).is_none_or(|largest| largest.len() <= size + size / 32));
            }
            set.validate();
            let mut members: Vec<Extent> = set.iter().collect();
            members.sort();
            prop_assert_eq!(members, runs(&free, true, &seams));
        }
    }

    #[test]
    fn lists_share_one_address_space(steps in prop::collection::vec((0..200usize, 0..3usize, 0..3usize), 1..300)) {
        // The list of each free cell.
        let mut cells: Vec<Option<usize>> = vec![None; 200];
        let mut set = ExtentSet::<3>::default();
        let members = |cells: &[Option<usize>]| runs(&cells.iter().map(Option::is_some).collect::<Vec<_>>(), true, &[]);
        for (cell, below, above) in steps {
            let part = Extent::at(cell as u64 * UNIT, UNIT);
            if let Some(member) = members(&cells).into_iter().find(|member| member.overlap(part).is_some()) {
                set.carve_into(member, part, below, above);
                cells_of(member).for_each(|at| cells[at] = (at != cell).then_some(if at < cell { below } else { above }));
            } else {
                let merged = set.insert_into(part, |_| below);
                cells[cells_of(merged)].fill(Some(below));
            }
            set.validate();
            for list in 0..3 {
                let mut listed: Vec<Extent> = set.longest_first(list).collect();
                listed.sort();
                prop_assert_eq!(listed, runs(&cells, Some(list), &[]));
            }
            for member in members(&cells) {
                prop_assert_eq!((set.starting_at(member.start), set.ending_at(member.end)), (Some(member), Some(member)));
            }
        }
    }

    #[test]
    fn a_plan_is_valid_and_needs_the_fewest_moves(mut cells in layout(), len in 1..40usize) {
        let chunk = CELLS_PER_CHUNK as u64 * UNIT;
        let planned = plan(&runs(&cells, Cell::Free, &[]), &runs(&cells, Cell::Unmapped, &[]), chunk, len as u64 * UNIT);
        let moves = planned.as_ref().map(|plan| (total_len(plan.targets.clone()) / chunk) as usize);
        prop_assert_eq!(moves, fewest_moves(&cells, len));
        if let Some(plan) = planned {
            prop_assert_eq!(total_len(plan.sources.clone()), total_len(plan.targets.clone()));
            for (extents, from, to) in [(plan.sources, Cell::Free, Cell::Live), (plan.targets, Cell::Unmapped, Cell::Free)] {
                for extent in extents {
                    prop_assert_eq!(extent.whole_chunks(chunk), Some(extent));
                    prop_assert!(cells[cells_of(extent)].iter().all(|&cell| cell == from));
                    cells[cells_of(extent)].fill(to);
                }
            }
            prop_assert_eq!(&cells[cells_of(plan.window)], &vec![Cell::Free; len]);
        }
    }
}

#[test]
fn the_device_gets_what_leaves_the_headroom_free() {
    let split = |free| split_for_headroom(Extent::at(0, 1024), free, 500).collect::<Vec<_>>();
    assert_eq!(split(5000), [(Extent::at(0, 1024), Location::Here)]);
    assert_eq!(split(800), [(Extent::at(0, 256), Location::Here), (Extent::at(256, 768), Location::Host)]);
    assert_eq!(split(100), [(Extent::at(0, 1024), Location::Host)]);
}

/// A window's gain is what freeing its members really gives, whatever lies around its seed.
#[test]
fn a_window_of_idle_blocks_frees_what_it_says() {
    const CHUNK: u64 = 4 * UNIT;
    let mut random = fastrand::Rng::with_seed(1);
    let mut gains = 0;
    for _ in 0..5000 {
        let (mut cells, mut blocks) = (Vec::new(), Vec::new());
        for age in 0..20 {
            let (address, units, kind) = (cells.len() as u64 * UNIT, random.u64(1..5), random.u8(0..6));
            cells.extend((0..units).map(|_| if kind == 0 { Cell::Free } else { Cell::Live }));
            blocks.extend((kind > 1).then(|| Block { address, size: units * UNIT - 7, priority: 0, age }));
        }
        let holes = runs(&cells, Cell::Free, &[]);
        let hole = |edge, above| {
            holes
                .iter()
                .find(|hole| edge == if above { hole.start } else { hole.end })
                .map_or(0, |it| it.len())
        };
        let (size, chunk) = (random.u64(5..16) * UNIT, if random.bool() { CHUNK } else { 0 });
        let (seed, room) = (random.usize(..blocks.len()), random.u64(4..30) * UNIT);
        let window = Window::around(seed, &blocks, Need { size, chunk, budget: size, room }, &hole);

        let leaving = &blocks[window.members.clone()];
        assert!(window.members.contains(&seed) && leaving.iter().map(|it| it.size).sum::<u64>() <= room);
        leaving.iter().for_each(|it| cells[cells_of(Extent::at(it.address, it.size + 7))].fill(Cell::Free));
        let after = runs(&cells, Cell::Free, &[]);
        let made = after.iter().find(|run| (run.start..run.end).contains(&blocks[seed].address)).unwrap();
        let whole = |free: &[Extent]| total_len(free.iter().filter_map(|run| run.whole_chunks(CHUNK)));
        let freed_chunks = if chunk > 0 { whole(&after) - whole(&holes) } else { 0 };
        assert_eq!(window.gain(), if made.len() >= size { size } else { freed_chunks });
        gains += u32::from(window.gain() > 0);
    }
    assert!(gains > 2500, "{gains}");
}
