//! How full a pool gets after some of its tables or columns were dropped.
#![cfg(not(loom))]

mod rig;

use rig::Rig;
use rmm_core::pool::PoolOptions;
use rmm_core::{MemoryResource, Stream};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const WIDTHS: [u64; 6] = [1, 2, 4, 8, 16, 32];

/// Loads batches into 90% of a pool, frees the blocks that are not kept, and asks for large ones. Returns the lowest
/// percentage that is live at the first refusal, with small and with large chunks.
fn fill(batch: impl Fn(u64, &mut fastrand::Rng) -> Vec<(u64, bool)>) -> u64 {
    let percent = |size: u64| {
        let pool = Rig::pool_on(80 * GIB, 2 * MIB, PoolOptions::new(size, size)).resource;
        let (mut live, mut dropped, mut random) = (0, Vec::new(), fastrand::Rng::with_seed(1));
        for (len, is_kept) in (0..).flat_map(|index| batch(index, &mut random)) {
            if live + len > size / 10 * 9 {
                break;
            }
            let address = pool.allocate(len, Stream::LEGACY).unwrap();
            dropped.extend((!is_kept).then_some((address, len)));
            live += len;
        }
        for (address, len) in dropped {
            pool.deallocate(address, len, Stream::LEGACY).unwrap();
            live -= len;
        }
        while pool.allocate(32 * MIB, Stream::LEGACY).is_ok() {
            live += 32 * MIB;
        }
        live * 100 / size
    };
    percent(2 * GIB).min(percent(34 * GIB))
}

#[test]
fn dropped_tables_leave_whole_chunks() {
    let shapes: [(&[u64], usize, _); 5] = [
        (&WIDTHS, 30, 102_400..122_400),
        (&WIDTHS, 12, 100_000..300_000),
        (&WIDTHS, 30, 131_072..131_073),
        (&[4, 8, 8], 20, 300_000..400_000),
        (&[1, 4, 8, 16], 60, 40_000..60_000),
    ];
    for (widths, columns, rows) in shapes {
        let percent = fill(|index, random| {
            let rows = random.u64(rows.clone());
            widths.iter().cycle().take(columns).map(|width| (rows * width, index % 2 == 0)).collect()
        });
        assert!(percent >= 90, "{percent}% with {columns} columns of {widths:?}");
    }
}

#[test]
fn strings_and_masks_stay_with_their_table() {
    let percent = fill(|_, random| {
        let (rows, is_kept) = (random.u64(200_000..250_000), random.bool());
        let columns =
            |_| [4 * rows, rows / 8, 4 * rows + 4, random.u64(3 * rows..18 * rows), 8 * rows, 16 * rows];
        (0..4).flat_map(columns).map(|size| (size, is_kept)).collect()
    });
    assert!(percent >= 90, "{percent}%");
}

#[test]
fn dropped_widths_leave_whole_chunks_too() {
    let percent = fill(|_, random| {
        let rows = random.u64(102_400..122_400);
        WIDTHS.iter().cycle().take(30).map(|&width| (rows * width, width <= 4)).collect()
    });
    assert!(percent >= 87, "{percent}%");
}

#[test]
fn an_operations_temporaries_are_not_taken_for_a_table() {
    let by_rows = fill(|_, random| {
        let rows = random.u64(100_000..200_000);
        [16, 8, 4, 1].map(|width| (rows * width, width == 1)).into()
    });
    let fixed = fill(|_, _| [4 * MIB, 2 * MIB, MIB, MIB / 4].map(|size| (size, size < MIB)).into());
    assert!(by_rows >= 90 && fixed >= 90, "{by_rows}% and {fixed}%");
}
