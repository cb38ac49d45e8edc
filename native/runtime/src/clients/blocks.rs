//! The live blocks of native clients, by address.
//!
//! A block starts in the table of the thread that allocated it, which costs no write that threads share. Once another
//! thread has had to search for one, that table's blocks move to the shards, where any thread finds them by address.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rmm_core::sync::{BriefLock, PerThread};
use rmm_core::{Error, Result, Stream};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::leases::{self, Lease};
use crate::runtime::ordinal_of;

/// How many of a thread's next blocks then go straight to the shards. It spreads the cost of one search over as many.
const SHARED_PER_SEARCH: u32 = 1 << 14;
/// A search also empties the tables of up to this many blocks, which would not repay a search each.
const FEW_BLOCKS: usize = 256;

type Blocks = FxHashMap<u64, Block>;

#[derive(Default)]
struct Table {
    blocks: Blocks,
    left_to_share: u32,
}

// Lock order: `MOVING`, a table, a shard.
static MOVING: Mutex<()> = Mutex::new(());
static TABLES: LazyLock<PerThread<BriefLock<Table>>> = LazyLock::new(PerThread::default);
static SHARDS: LazyLock<[BriefLock<Blocks>; 32]> = LazyLock::new(Default::default);

pub(super) struct Block {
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
    let sizes = sizes(|_| true);
    let (count, bytes, largest) = (sizes.len(), sizes.iter().sum::<u64>(), sizes.iter().max().unwrap_or(&0));
    Some(match count {
        0 => "a native library's call has not returned".into(),
        _ => format!(
            "native libraries hold {count} block(s) of {bytes} bytes in all; the largest has {largest}"
        ),
    })
}

pub fn bytes_on(ordinal: u32) -> u64 {
    sizes(|block| ordinal_of(block.lease.chain.device()) == ordinal).iter().sum()
}

fn sizes(counts: impl Fn(&Block) -> bool) -> Vec<u64> {
    let (_still, mut sizes) = (MOVING.lock(), Vec::new());
    let mut add = |blocks: &Blocks| sizes.extend(blocks.values().filter(|it| counts(it)).map(|it| it.size));
    TABLES.iter().for_each(|table| add(&table.lock().blocks));
    SHARDS.iter().for_each(|shard| add(&shard.lock()));
    sizes
}

#[inline]
pub(super) fn insert(address: u64, block: Block) {
    let mut table = TABLES.mine().lock();
    if table.left_to_share == 0 {
        table.blocks.insert(address, block);
    } else {
        table.left_to_share -= 1;
        shard_of(address).lock().insert(address, block);
    }
}

pub(super) fn edit(address: u64, action: impl Fn(&mut Block)) -> Result<()> {
    find(address, |blocks| blocks.get_mut(&address).map(&action)).ok_or_else(|| unknown(address))
}

#[inline]
pub(super) fn remove(address: u64) -> Option<Block> {
    find(address, |blocks| blocks.remove(&address))
}

#[inline]
fn find<T>(address: u64, look: impl Fn(&mut Blocks) -> Option<T>) -> Option<T> {
    let own = look(&mut TABLES.mine().lock().blocks);
    own.or_else(|| find_shared(address, &look))
}

#[cold]
fn find_shared<T>(address: u64, look: &dyn Fn(&mut Blocks) -> Option<T>) -> Option<T> {
    let in_shard = || look(&mut shard_of(address).lock());
    in_shard().or_else(|| {
        let _alone = MOVING.lock();
        in_shard().or_else(|| {
            TABLES.iter().for_each(|table| share(&mut table.lock(), address));
            in_shard()
        })
    })
}

fn share(table: &mut Table, sought: u64) {
    let has_it = table.blocks.contains_key(&sought);
    if has_it {
        table.left_to_share = SHARED_PER_SEARCH;
    }
    if has_it || table.blocks.len() <= FEW_BLOCKS {
        for (address, block) in std::mem::take(&mut table.blocks) {
            shard_of(address).lock().insert(address, block);
        }
    }
}

/// By bits that a shard's own map does not use.
fn shard_of(address: u64) -> &'static BriefLock<Blocks> {
    &SHARDS[(FxBuildHasher.hash_one(address) >> 40) as usize % SHARDS.len()]
}

pub(super) fn unknown(address: u64) -> Error {
    Error::InvalidArgument(match address {
        0 => "the pointer is null".into(),
        _ => format!(
            "{address:#x} is not a live block: it was freed already, or never came from rmm_rs_allocate"
        ),
    })
}
