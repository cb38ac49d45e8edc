//! Layers that add one behaviour to any resource.

mod aligned;
mod allocation_log;
mod events;
mod limiting;
mod listing;
mod log_file;
mod logging;
mod prefetch;
mod statistics;
mod tracking;

pub use aligned::AlignedAdaptor;
pub use allocation_log::{AllocationLog, LogTarget};
pub use events::{Event, EventAdaptor, EventHandler, EventOptions, Place};
pub use limiting::LimitingAdaptor;
pub use listing::{DescribeCaller, ListingAdaptor};
pub use log_file::with_infix;
pub use logging::LoggingAdaptor;
pub use prefetch::PrefetchAdaptor;
pub use statistics::{Statistics, StatisticsAdaptor, Tally};
pub use tracking::TrackingAdaptor;

/// The methods that every adaptor with an `upstream` field has in common.
macro_rules! wraps_upstream {
    () => {
        fn upstream(&self) -> Option<&crate::Resource> {
            Some(&self.upstream)
        }

        fn is_adaptor(&self) -> bool {
            true
        }
    };
}
use wraps_upstream;
