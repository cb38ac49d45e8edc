//! The live blocks of native clients, by address. Each is in the table of the thread that allocated it.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};

use rmm_core::sync::{BriefLock, PerThread};
use rmm_core::{Error, Result, Stream};
use rustc_hash::FxHashMap;

use crate::process::leases::{self, Lease};
use crate::process::runtime::ordinal_of;

type Blocks = FxHashMap<u64, Block>;

static TABLES: LazyLock<PerThread<BriefLock<Blocks>>> = LazyLock::new(PerThread::default);

pub struct Block {
    pub size: u64,
    /// The stream of the allocation; `None` once another has used the block.
    pub stream: Option<Stream>,
    pub lease: Arc<Lease>,
}

/// What keeps the resources in use, in words; `None` if nothing does.
pub fn outstanding() -> Option<String> {
    if !leases::any_in_use() {
        return None;
    }
    let (mut count, mut bytes, mut largest) = (0, 0, 0);
    for table in TABLES.iter() {
        for block in table.lock().values() {
            (count, bytes, largest) = (count + 1, bytes + block.size, block.size.max(largest));
        }
    }
    Some(match count {
        0 => "a native library's call has not returned".into(),
        _ => format!(
            "native libraries hold {count} block(s) of {bytes} bytes in all; the largest has {largest}"
        ),
    })
}

pub fn bytes_on(ordinal: u32) -> u64 {
    let is_there = |block: &&Block| ordinal_of(block.lease.chain.device()) == ordinal;
    TABLES
        .iter()
        .map(|table| table.lock().values().filter(is_there).map(|block| block.size).sum::<u64>())
        .sum()
}

#[inline]
pub fn insert(address: u64, block: Block) {
    TABLES.mine().lock().insert(address, block);
}

pub fn edit(address: u64, action: impl Fn(&mut Block)) -> Result<()> {
    search(|blocks| blocks.get_mut(&address).map(&action)).ok_or_else(|| unknown(address))
}

#[inline]
pub fn remove(address: u64) -> Option<Block> {
    search(|blocks| blocks.remove(&address))
}

#[inline]
fn search<T>(look: impl Fn(&mut Blocks) -> Option<T>) -> Option<T> {
    let own = look(&mut TABLES.mine().lock());
    own.or_else(|| search_other_threads(&look))
}

#[cold]
fn search_other_threads<T>(look: &dyn Fn(&mut Blocks) -> Option<T>) -> Option<T> {
    // A consumer usually frees for the same producer again.
    thread_local!(static LIKELIEST: Cell<Option<&'static BriefLock<Blocks>>> = const { Cell::new(None) });
    LIKELIEST
        .get()
        .into_iter()
        .chain(TABLES.iter())
        .find_map(|table| look(&mut table.lock()).inspect(|_| LIKELIEST.set(Some(table))))
}

pub fn unknown(address: u64) -> Error {
    Error::InvalidArgument(match address {
        0 => "the pointer is null".into(),
        _ => format!(
            "{address:#x} is not a live block: it was freed already, or never came from rmm_rs_allocate"
        ),
    })
}
