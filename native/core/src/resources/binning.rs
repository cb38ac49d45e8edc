//! Sends each request to the smallest bin that holds it, and larger ones upstream.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::fixed_size::FixedSizeResource;
use crate::snapshot::Snapshot;
use crate::{Error, MemoryResource, Resource, Result, Stream, chain};

/// A bin made here grows by this many blocks, or by as many as fit in [`LARGEST_BIN_GROWTH`].
const BIN_GROWTH_BLOCKS: u64 = 128;
const LARGEST_BIN_GROWTH: u64 = 64 << 20;

#[derive(Clone)]
struct Bin {
    size: u64,
    resource: Resource,
}

pub struct BinningResource {
    upstream: Resource,
    /// The bins as of the first allocation, which are read without a lock.
    first_bins: OnceLock<Vec<Bin>>,
    has_late_bins: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By ascending size.
    bins: Vec<Bin>,
    /// The bins' resources that were made here, and so are closed and trimmed here.
    own: Vec<Arc<FixedSizeResource>>,
    /// A bin added later changes where a size goes, so its blocks are known by address.
    late_blocks: HashMap<u64, Resource>,
    closed: bool,
}

fn smallest_holding(bins: &[Bin], size: u64) -> Option<&Bin> {
    bins.get(bins.partition_point(|bin| bin.size < size))
}

impl BinningResource {
    pub fn new(upstream: Resource) -> Self {
        Self { upstream, first_bins: OnceLock::new(), has_late_bins: false.into(), state: Mutex::default() }
    }

    /// Without a resource, the bin gets fixed-size blocks from the upstream as it needs them.
    pub fn add_bin(&self, size: u64, resource: Option<Resource>) -> Result<()> {
        let invalid =
            |why: &str| Err(Error::InvalidArgument(format!("cannot add a bin of size {size}: {why}")));
        if size == 0 {
            return invalid("the size must be positive");
        }
        if resource.as_ref().is_some_and(|resource| !Arc::ptr_eq(resource.device(), self.device())) {
            return invalid("its resource is on another device");
        }
        // One lock for all instances, or two of them could become each other's bin at the same time.
        static ADDING: Mutex<()> = Mutex::new(());
        let _alone = ADDING.lock();
        let (resource, own) = match resource {
            Some(resource) if self.supplies(&resource) => return invalid("it would allocate from itself"),
            Some(resource) => (resource, None),
            None => {
                let growth = BIN_GROWTH_BLOCKS.min(LARGEST_BIN_GROWTH / size);
                let own = Arc::new(FixedSizeResource::new(self.upstream.clone(), size, 0, growth)?);
                (own.clone() as Resource, Some(own))
            }
        };
        let mut state = self.state.lock();
        match state.bins.binary_search_by_key(&size, |bin| bin.size) {
            _ if state.closed => return Err(Error::Closed("the binning resource is closed".into())),
            Ok(_) => return invalid("there is one already"),
            Err(index) => state.bins.insert(index, Bin { size, resource }),
        }
        state.own.extend(own);
        self.has_late_bins.store(self.first_bins.get().is_some(), SeqCst);
        Ok(())
    }

    #[inline]
    fn first_choice(&self, size: u64) -> &Resource {
        let bins = self.first_bins.get().unwrap_or_else(|| {
            let state = self.state.lock();
            self.first_bins.get_or_init(|| state.bins.clone())
        });
        smallest_holding(bins, size).map_or(&self.upstream, |bin| &bin.resource)
    }

    fn own_bins(&self) -> Vec<Arc<FixedSizeResource>> {
        self.state.lock().own.clone()
    }

    /// Whether `resource` allocates from this one, through any layers and bins.
    fn supplies(&self, resource: &Resource) -> bool {
        chain::layers(resource).filter_map(chain::downcast::<Self>).any(|binning| {
            let bins = binning.state.lock().bins.clone();
            std::ptr::eq(binning, self) || bins.iter().any(|bin| self.supplies(&bin.resource))
        })
    }
}

impl MemoryResource for BinningResource {
    fn allocate(&self, size: u64, stream: Stream) -> Result<u64> {
        let usual = self.first_choice(size);
        if self.has_late_bins.load(SeqCst) && size > 0 {
            let best = smallest_holding(&self.state.lock().bins, size).map(|bin| bin.resource.clone());
            if let Some(late) = best.filter(|best| !Arc::ptr_eq(best, usual)) {
                let address = late.allocate(size, stream)?;
                self.state.lock().late_blocks.insert(address, late);
                return Ok(address);
            }
        }
        usual.allocate(size, stream)
    }

    fn deallocate(&self, address: u64, size: u64, stream: Stream) -> Result<()> {
        let late =
            self.has_late_bins.load(SeqCst).then(|| self.state.lock().late_blocks.remove(&address)).flatten();
        late.as_ref().unwrap_or_else(|| self.first_choice(size)).deallocate(address, size, stream)
    }

    fn upstream(&self) -> Option<&Resource> {
        Some(&self.upstream)
    }

    fn is_stream_ordered(&self) -> bool {
        true
    }

    fn trim(&self, _: u64) -> Result<Option<u64>> {
        self.own_bins().iter().map(|bin| Ok(bin.trim(0)?.unwrap_or(0))).sum::<Result<_>>().map(Some)
    }

    fn snapshot(&self) -> Option<Snapshot> {
        Some(
            self.upstream.snapshot()?.with_cached(self.own_bins().iter().map(|bin| bin.unused_bytes()).sum()),
        )
    }

    fn close(&self) -> Result<()> {
        self.state.lock().closed = true;
        let outcomes: Vec<_> = self.own_bins().iter().map(|bin| bin.close()).collect();
        outcomes.into_iter().collect()
    }
}
