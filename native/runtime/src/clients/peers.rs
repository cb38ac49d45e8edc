//! Freeing a block that other devices' streams have used.

use rmm_core::{Result, Stream};

use super::blocks::Block;
use crate::{gate, runtime};

/// Orders the free after the work of every device in use. The block is gone even if this fails.
pub(super) fn free(address: u64, block: Block) -> Result<()> {
    let device = block.lease.chain.device().clone();
    device.now_or_after_captures(move || free_behind_all_devices(address, &block))
}

fn free_behind_all_devices(address: u64, block: &Block) -> Result<()> {
    let chain = &block.lease.chain;
    let waiter = chain.device().peer_waiter()?;
    for device in runtime::get()?.in_use_beside(chain.device())?.into_iter().chain([chain.device()]) {
        let fence = device.fence(Stream::UNKNOWN)?;
        match chain.is_stream_ordered() {
            true => fence.hold_on(chain.device(), waiter)?,
            false => fence.block_until_passed()?,
        }
    }
    // A wait with nothing behind it might not count as work of the device, which a trim waits for.
    chain.device().fence(waiter)?;
    gate::free(chain, address, block.size, waiter)
}
