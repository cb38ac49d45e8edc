//! The free memory that one thread keeps for one stream.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::band::{BANDS, Band, Piece, Request};
use super::budget::Budget;
use super::pending::Batch;
use super::spread::Spread;
use crate::Stream;
use crate::placement::{Effort, Extent, ExtentSet};
use crate::stream::StreamId;

pub(super) struct Lane {
    pub stream: Stream,
    /// Whether it was used since the last sweep, and since the last look for idle memory.
    used: [bool; 2],
    bytes: u64,
    /// By band, and made on first use.
    sets: [Option<ExtentSet>; BANDS],
    seams: Vec<u64>,
    /// `None` if any thread can fence the stream, or the pool does not remap.
    spread: Option<Spread>,
}

impl Lane {
    #[inline]
    pub fn take(&mut self, request: Request) -> Option<u64> {
        let address = self.sets[request.band.index()].as_mut()?.take(request.size, request.band.side())?;
        self.bytes -= request.size;
        Some(address)
    }

    /// Adds an extent that fits the request, and cuts the request from what that merges into.
    pub fn put_and_take(&mut self, extent: Extent, request: Request) -> u64 {
        self.bytes += extent.len() - request.size;
        let set = self.set(request.band);
        let merged = set.insert(extent);
        let block = merged.cut(request.size, request.band.side());
        set.carve(merged, block);
        block.start
    }

    /// Takes a block back, and returns a mark for the caller to poll once it has unlocked.
    #[inline]
    pub fn free(&mut self, block: Piece, budget: &Budget) -> Option<Arc<Batch>> {
        self.put(block);
        self.spread.as_mut()?.add(block.extent, self.stream, budget.spread())
    }

    /// For memory that no work uses, or whose work has a batch in the depot.
    #[inline]
    pub fn put(&mut self, piece: Piece) {
        self.bytes += piece.extent.len();
        self.set(piece.band).insert(piece.extent);
    }

    pub fn was_used_since_last_sweep(&mut self) -> bool {
        std::mem::take(&mut self.used[0])
    }

    pub fn was_used_since_last_look(&mut self) -> bool {
        std::mem::take(&mut self.used[1])
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Gives up everything: the pieces, a batch that is fenced already, and the extents that need a fence.
    pub fn empty(&mut self) -> (Vec<Piece>, Option<Arc<Batch>>, Vec<Extent>) {
        let pieces = self.shed(0);
        let extents = pieces.iter().map(|piece| piece.extent).collect();
        let (fenced, unfenced) = match &mut self.spread {
            Some(spread) => spread.split(extents),
            None => (None, extents),
        };
        (pieces, fenced, unfenced)
    }

    /// Gives up the longest extents until at most `keep` bytes are left.
    pub fn shed(&mut self, keep: u64) -> Vec<Piece> {
        let mut surplus = Vec::new();
        let largest = |set: &Option<ExtentSet>| set.as_ref().and_then(|set| set.largest(Effort::Quick));
        let mut longest = self.sets.each_ref().map(largest);
        while self.bytes > keep {
            let piece = Band::all()
                .filter_map(|band| Some(Piece { extent: longest[band.index()]?, band }))
                .max_by_key(|piece| piece.extent.len())
                .expect("a lane with bytes has an extent");
            self.set(piece.band).remove(piece.extent);
            self.bytes -= piece.extent.len();
            longest[piece.band.index()] = largest(&self.sets[piece.band.index()]);
            surplus.push(piece);
        }
        surplus
    }

    pub fn sets(&self) -> impl Iterator<Item = &ExtentSet> {
        self.sets.iter().flatten()
    }

    pub fn set_seams(&mut self, seams: &[u64]) {
        seams.clone_into(&mut self.seams);
        self.sets.iter_mut().flatten().for_each(|set| set.set_seams(seams));
    }

    #[inline]
    fn set(&mut self, band: Band) -> &mut ExtentSet {
        #[cold]
        fn new_set(seams: &[u64]) -> ExtentSet {
            let mut set = ExtentSet::default();
            set.set_seams(seams);
            set
        }
        self.sets[band.index()].get_or_insert_with(|| new_set(&self.seams))
    }
}

/// One thread's lanes.
#[derive(Default)]
pub(super) struct Lanes {
    lanes: Vec<Lane>,
    places: FxHashMap<StreamId, usize>,
    /// The place that was last looked up.
    recent: usize,
}

impl Lanes {
    #[inline]
    pub fn find(&mut self, stream: StreamId) -> Option<&mut Lane> {
        if self.lanes.get(self.recent)?.stream.id != stream {
            self.recent = *self.places.get(&stream)?;
        }
        let lane = &mut self.lanes[self.recent];
        lane.used = [true; 2];
        Some(lane)
    }

    /// `chunk` is that of a pool that remaps.
    pub fn open(&mut self, stream: Stream, seams: &[u64], chunk: Option<u64>) {
        self.places.insert(stream.id, self.lanes.len());
        let (stream, seams) = (Stream::remembered(stream.id, stream.handle()), seams.to_vec());
        let spread = chunk.filter(|_| !stream.is_shared()).map(Spread::new);
        self.lanes.push(Lane { stream, used: [true; 2], bytes: 0, sets: Default::default(), seams, spread });
    }

    pub fn retire(&mut self, unwanted: impl FnMut(&mut Lane) -> bool) -> Vec<Lane> {
        let retired: Vec<Lane> = self.lanes.extract_if(.., unwanted).collect();
        if !retired.is_empty() {
            self.places =
                self.lanes.iter().enumerate().map(|(place, lane)| (lane.stream.id, place)).collect();
            self.recent = 0;
        }
        retired
    }

    pub fn iter(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.lanes.iter_mut()
    }
}
