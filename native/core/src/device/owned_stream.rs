//! A stream of our own, which is destroyed once no call is using it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::Device;
use crate::Result;
use crate::backend::Backend;
use crate::error::retry_once;

pub(super) struct OwnedStream {
    pub handle: u64,
    /// Set by a close on an old driver, before the collector is ordered behind the stream.
    pub is_collected: AtomicBool,
    /// `None` once destroyed.
    backend: Option<Arc<dyn Backend>>,
}

impl OwnedStream {
    pub fn destroy(&mut self) -> Result<()> {
        self.backend.take().map_or(Ok(()), |backend| retry_once(|| backend.destroy_stream(self.handle)))
    }
}

impl Drop for OwnedStream {
    fn drop(&mut self) {
        if let Err(error) = self.destroy() {
            log::warn!("could not destroy stream {:#x}: {error}", self.handle);
        }
    }
}

impl Device {
    pub(super) fn make_stream(&self, non_blocking: bool) -> Result<Arc<OwnedStream>> {
        let handle = self.backend.create_stream(non_blocking)?;
        Ok(Arc::new(OwnedStream { handle, is_collected: false.into(), backend: Some(self.backend.clone()) }))
    }
}
