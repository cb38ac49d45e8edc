//! Freeing a block that other devices' streams have used.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmm_core::{Device, Result, Stream};

use super::blocks::Block;
use crate::gate;
use crate::runtime::{self, ordinal_of};

/// Orders the free after the work of every device in use. The block is gone even if this fails.
pub(super) fn free(address: u64, block: Block) -> Result<()> {
    let device = block.lease.chain.device().clone();
    device.now_or_after_captures(move || free_behind_all_devices(address, &block))
}

fn free_behind_all_devices(address: u64, block: &Block) -> Result<()> {
    let chain = &block.lease.chain;
    let waiter = waiter_of(chain.device())?;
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

/// A stream that does nothing but wait for other devices.
fn waiter_of(device: &Arc<Device>) -> Result<Stream> {
    static STREAMS: Mutex<BTreeMap<u32, Stream>> = Mutex::new(BTreeMap::new());
    let (ordinal, mut streams) = (ordinal_of(device), STREAMS.lock());
    let stream = streams.get(&ordinal).copied().map_or_else(|| device.create_stream(true), Ok)?;
    streams.insert(ordinal, stream);
    Ok(stream)
}
