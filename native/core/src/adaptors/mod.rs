//! Layers that add one behaviour to any resource.

mod events;
mod limiting;
mod logging;
mod tracking;

pub use events::{EventAdaptor, EventHandler, EventOptions};
pub use limiting::LimitingAdaptor;
pub use logging::{LogTarget, LoggingAdaptor};
pub use tracking::TrackingAdaptor;

/// The methods that every adaptor with an `upstream` field has in common.
macro_rules! wraps_upstream {
    () => {
        fn device(&self) -> &std::sync::Arc<crate::Device> {
            self.upstream.device()
        }

        fn upstream(&self) -> Option<&dyn crate::MemoryResource> {
            Some(&*self.upstream)
        }
    };
}
use wraps_upstream;
