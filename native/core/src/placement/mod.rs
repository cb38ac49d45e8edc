//! Where blocks go: integer code that knows nothing of devices, streams or threads.

mod bins;
mod edges;
mod extent;
mod extent_set;
pub mod planner;
pub mod window;

pub use extent::{ALIGNMENT, Extent, Side, coalesce, take_bytes, total_len};
pub use extent_set::{Effort, ExtentSet};
