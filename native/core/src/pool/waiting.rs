//! The waits of a request on the host. It holds no lock and no memory during them, and starts over afterwards.

use std::sync::Arc;
use std::time::Instant;

use super::Pool;
use super::band::Request;
use super::pending::Batch;
use crate::device::POLL_INTERVAL;
use crate::error::Bytes;
use crate::{Error, Result};

impl Pool {
    /// Keeps the host from running ever further ahead of a busy stream, remapping as it goes. That stream may be
    /// waiting for the host, so after a while the pool takes more addresses instead.
    pub(super) fn wait_for_addresses(&self, users: &[Arc<Batch>], request: Request) -> Result<()> {
        let started = Instant::now();
        for batch in users {
            while !batch.poll(&self.device, request.stream)? && batch.is_fenced() {
                if started.elapsed() >= self.options.longest_wait {
                    self.with_backing(|backing| backing.chunks().map(|chunks| chunks.allow_more_stale()));
                    return Ok(());
                }
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        Ok(())
    }

    /// The only memory that would do cannot be fenced until a graph capture has ended.
    pub(super) fn wait_for_capture(&self, request: Request, since: Instant) -> Result<()> {
        if self.device.is_capturing_here()? || since.elapsed() >= self.options.longest_wait {
            return Err(Error::OutOfMemory(format!(
                "requested {}, but a graph is being captured, and until that ends the pool cannot wait for the earlier \
                 work on its free memory; trim the pool before the capture begins; {}",
                Bytes(request.size),
                self.survey(&self.store.depot.lock())
            )));
        }
        std::thread::sleep(POLL_INTERVAL);
        Ok(())
    }
}
