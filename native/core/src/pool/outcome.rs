//! How a request's way through the depot ends.

use std::sync::Arc;

use super::depot::Depot;
use super::pending::Batch;
use crate::Error;
use crate::hooks::Remap;
use crate::sync::BriefGuard;

/// One way to find memory. It returns `Ok` to pass the request on to the next, so `?` leaves at the first that ends it.
pub(super) type Step<'pool, T = ()> = Result<T, End<'pool>>;

pub(super) enum End<'pool> {
    Served(Grant),
    Short(Shortage<'pool>),
    /// A remap would leave old addresses mapped until these have passed, and too many are so already.
    Behind(Vec<Arc<Batch>>),
    Failed(Error),
}

impl From<Error> for End<'_> {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A block that has been taken for a request.
pub(super) struct Grant {
    pub address: u64,
    /// Its earlier users that an old driver cannot fence. The request waits for them once it holds no lock.
    pub unfenced: Vec<Arc<Batch>>,
    /// For the observers, which cannot be called under the pool's locks.
    pub remap: Option<Remap>,
}

/// The finding that no step can serve a request, with the depot as it was then.
pub(super) struct Shortage<'pool> {
    pub depot: BriefGuard<'pool, Depot>,
    pub live: u64,
    /// Why the pool could not grow.
    pub cause: Option<String>,
}

impl<'pool> End<'pool> {
    pub fn ready(address: u64) -> Self {
        Self::Served(Grant { address, unfenced: Vec::new(), remap: None })
    }

    /// For a depot that shows all free memory, having been locked since the lanes were drained.
    pub fn short(depot: BriefGuard<'pool, Depot>, cause: Option<String>) -> Self {
        Self::Short(Shortage { live: depot.taken_bytes(), depot, cause })
    }
}
