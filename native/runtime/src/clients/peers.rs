//! Freeing a block that other devices' streams have used.

use std::sync::Arc;

use rmm_core::{Device, Resource, Result, Stream};

use super::blocks::Block;
use crate::{gate, runtime};

/// Orders the free after the work of every device in use. If the driver will neither mark that work nor wait for it,
/// the block is never reused.
pub(super) fn free(address: u64, block: Block) -> Result<()> {
    let device = block.lease.chain.device().clone();
    device.now_or_after_captures(move || {
        let chain = &block.lease.chain;
        let mut devices = runtime::get()?.in_use_beside(chain.device())?;
        devices.push(chain.device());
        let stream = match stream_behind(&devices, chain) {
            Err(error) if !error.is_capturing() => {
                devices.iter().try_for_each(|device| device.synchronize())?;
                Stream::UNKNOWN
            }
            outcome => outcome?,
        };
        gate::free(chain, address, block.size, stream)
    })
}

fn stream_behind(devices: &[&Arc<Device>], chain: &Resource) -> Result<Stream> {
    let waiter = chain.device().peer_waiter()?;
    for device in devices {
        let fence = device.fence(Stream::UNKNOWN)?;
        match chain.is_stream_ordered() {
            true => fence.hold_on(chain.device(), waiter)?,
            false => fence.block_until_passed()?,
        }
    }
    // A wait with nothing behind it might not count as work of the device, which a trim waits for.
    chain.device().fence(waiter).map(|_| waiter)
}
