//! For a pool of host memory whose owner decides when it grows and shrinks.

use super::Pool;
use super::outcome::{End, Step};
use crate::placement::{Effort, Extent};
use crate::{Error, Result, Stream};

impl Pool {
    /// `None` if nothing that the pool holds fits. It never waits for the backing.
    pub(crate) fn allocate_without_growth(&self, size: u64) -> Result<Option<u64>> {
        if size == 0 {
            return Ok(Some(0));
        }
        let request = self.request(size, Stream::LEGACY);
        let taken = self.lanes.mine().lock().find(request.stream.id).and_then(|lane| lane.take(request));
        let search = || -> Step<'_> {
            self.take_clear_hole(request)?;
            let mut depot = self.lock_depot()?;
            self.drain(&mut depot, request.stream);
            self.take_clear_fit(&mut depot, request, Effort::Thorough)
        };
        match taken.map_or_else(search, |address| Err(End::ready(address))) {
            Err(End::Served(grant)) => Ok(Some(grant.address)),
            Err(End::Failed(error)) => Err(error),
            _ => Ok(None),
        }
    }

    /// The caller sees to it that this stays within the maximum.
    pub(crate) fn add_region(&self, size: u64) -> Result<()> {
        let grown = self.with_backing(|backing| {
            drop(self.lock_depot()?);
            self.grow(backing, size, size).map(drop)
        });
        // The pool may have been closed meanwhile.
        self.release_if_unused()
            .and(grown.unwrap_or_else(|| Err(Error::Internal("a pool grew inside its own growth".into()))))
    }

    /// Gives back the regions that `choose` picks among those without a live block. It runs under the pool's locks, and
    /// not at all if the pool is closed.
    pub(crate) fn release_idle_regions(&self, choose: impl FnOnce(Vec<Extent>) -> Vec<Extent>) -> Result<()> {
        let released = self.with_backing(|backing| {
            let mut depot = self.lock_depot()?;
            self.drain(&mut depot, Stream::LEGACY);
            let chosen = choose(backing.unused(depot.space(), 0));
            depot.claim(&chosen, &[], 0);
            backing.detach(&chosen, 0);
            depot.settle(backing.layout(), &[]);
            depot.update(&self.budget);
            drop(depot);
            backing.release_detached()
        });
        self.release_if_unused().and(released.unwrap_or(Ok(())))
    }
}
