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
    /// Keeps the host from running ever further ahead of a busy stream, remapping as it goes. That stream may be waiting
    /// for the host, so after a while the pool takes more addresses instead.
    pub(super) fn wait_for_addresses(&self, users: &[Arc<Batch>], request: Request) -> Result<()> {
        if !self.await_batches(users, request)? {
            self.with_backing(|backing| backing.chunks().map(|chunks| chunks.allow_more_stale()));
        }
        Ok(())
    }

    /// The memory that would do is pending, and some of it cannot be fenced. The rest may be enough once it is clear.
    pub(super) fn wait_for_capture(&self, request: Request, since: Instant) -> Result<()> {
        if !request.has_waited {
            let batches = self.store.depot.lock().pending().all();
            return self.await_batches(&batches, request).map(drop);
        }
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

    /// Waits for those that can be fenced, and returns whether they have passed in time.
    fn await_batches(&self, batches: &[Arc<Batch>], request: Request) -> Result<bool> {
        let started = Instant::now();
        for batch in batches {
            while !batch.poll(&self.device, request.stream)? && batch.is_fenced() {
                if started.elapsed() >= self.options.longest_wait {
                    return Ok(false);
                }
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        Ok(true)
    }
}
