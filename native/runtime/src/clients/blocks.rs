//! The live blocks that native clients have from the installed chains.

use std::sync::{Arc, LazyLock};

use rmm_core::live_blocks::LiveBlocks;
use rmm_core::{Error, Stream};

use crate::leases::{self, Lease};
use crate::runtime::ordinal_of;

pub(super) static BLOCKS: LazyLock<LiveBlocks<Block>> = LazyLock::new(LiveBlocks::default);

pub(super) struct Block {
    pub size: u64,
    /// That of the allocation.
    pub stream: Stream,
    pub users: Users,
    pub lease: Arc<Lease>,
}

/// The streams whose work may use a block.
#[derive(Clone, Copy)]
pub(super) enum Users {
    ItsOwn,
    ThisDevice,
    AllDevices,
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
    let mut sizes = Vec::new();
    BLOCKS.for_each(|block| sizes.extend(counts(block).then_some(block.size)));
    sizes
}

pub(super) fn unknown(address: u64) -> Error {
    Error::InvalidArgument(match address {
        0 => "the pointer is null".into(),
        _ => format!(
            "{address:#x} is not a live block: it was freed already, or never came from rmm_rs_allocate"
        ),
    })
}
