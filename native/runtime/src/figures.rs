//! Every figure of a chain, with the one name that it has as a gauge and in Java, C and Python. `docs/figures.md` says
//! what each means.

use std::ffi::CStr;

use rmm_core::adaptors::{LimitingAdaptor, TrackingAdaptor};
use rmm_core::snapshot::Snapshot;
use rmm_core::{Error, Resource, Result, chain};

use crate::gate::GRAPHS;

type Table<Source> = &'static [(&'static CStr, fn(&Source) -> u64)];

const OF_POOL: Table<Snapshot> = &[
    (c"poolMaximumBytes", |pool| pool.maximum_bytes),
    (c"poolMappedBytes", |pool| pool.mapped_bytes),
    (c"poolLiveBytes", |pool| pool.live_bytes),
    (c"poolFreeBytes", |pool| pool.free_bytes),
    (c"poolLargestFreeBytes", |pool| pool.largest_free_block),
    (c"poolChunkBytes", |pool| pool.chunk_bytes),
    (c"poolLanes", |pool| pool.lanes),
    (c"poolRefills", |pool| pool.counters.refills),
    (c"poolGrowths", |pool| pool.counters.growths),
    (c"poolCrossStreamWaits", |pool| pool.counters.cross_stream_waits),
    (c"poolDrains", |pool| pool.counters.drains),
    (c"poolRemaps", |pool| pool.counters.remaps),
    (c"poolRemappedBytes", |pool| pool.counters.remapped_bytes),
    (c"poolRemapNanos", |pool| pool.counters.remap_time.as_nanos() as u64),
    (c"poolRemapMillis", |pool| pool.counters.remap_time.as_millis() as u64),
];

const OF_CHAIN: Table<Resource> = &[
    (c"poolSizeBytes", |top| {
        let limit = || chain::find(top).map_or(0, |limiter: &LimitingAdaptor| limiter.limit);
        top.snapshot().map_or_else(limit, |pool| pool.maximum_bytes)
    }),
    (c"poolAllocatedBytes", |top| chain::find(top).map_or(0, TrackingAdaptor::total)),
    (c"poolPeakBytes", |top| chain::find(top).map_or(0, TrackingAdaptor::peak)),
    (c"poolGraphBytes", |top| {
        let kept_from =
            |tracker: &TrackingAdaptor| GRAPHS.kept_bytes(|maker| chain::passes_through(maker, tracker));
        chain::find(top).map_or(0, kept_from)
    }),
];

pub fn names() -> impl Iterator<Item = &'static CStr> {
    OF_POOL.iter().map(|figure| figure.0).chain(OF_CHAIN.iter().map(|figure| figure.0))
}

/// A figure reads 0 while there is no chain, or the chain lacks its layer.
pub fn read(top: Option<&Resource>, name: &[u8]) -> Result<u64> {
    match (find(OF_POOL, name), find(OF_CHAIN, name)) {
        (Some(read), _) => Ok(top.and_then(|top| top.snapshot()).map_or(0, |pool| read(&pool))),
        (_, Some(read)) => Ok(top.map_or(0, read)),
        _ => Err(Error::InvalidArgument(format!(
            "there is no figure '{}'; choose among {:?}",
            String::from_utf8_lossy(name),
            Vec::from_iter(names())
        ))),
    }
}

/// The figures of the chain's pool, all of one moment. They are the first of [`names`].
pub fn snapshot(top: &Resource) -> Option<Vec<u64>> {
    top.snapshot().map(|pool| OF_POOL.iter().map(|(_, read)| read(&pool)).collect())
}

fn find<Source>(table: Table<Source>, name: &[u8]) -> Option<fn(&Source) -> u64> {
    table.iter().find(|figure| figure.0.to_bytes() == name).map(|figure| figure.1)
}
