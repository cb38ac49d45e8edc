//! Which blocks each graph uses. Nothing here calls the driver.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::device::Fence;
use crate::stream::StreamId;
use crate::{Resource, Stream};

/// A block is reused within its capture for a request of at least this fraction of its size.
const SMALLEST_SHARE: u64 = 2;

pub(super) struct Book {
    /// The blocks that a graph uses, or has used since they were last allocated.
    blocks: BTreeMap<u64, Block>,
    /// By the id of their capture.
    graphs: BTreeMap<u64, Graph>,
    /// How many of the blocks are [`Use::Live`].
    pub live: usize,
}

pub(super) struct Block {
    pub chain: Resource,
    /// What the chain was asked for, which may be more than the block's present user asked for.
    pub size: u64,
    pub outside_graphs: Use,
    graphs: usize,
    /// The capture that allocated it.
    born_in: Option<u64>,
}

/// What else than a graph may still use a block.
pub(super) enum Use {
    Live,
    Over,
    Until(Fence),
    Unknown,
}

struct Graph {
    blocks: BTreeSet<u64>,
    /// The first stream that was seen in the capture. A later one may be destroyed, and its handle be given to a third.
    stream: (StreamId, u64),
    /// The size and address of the blocks that this capture has both allocated, and freed on that stream.
    reusable: BTreeSet<(u64, u64)>,
}

/// A foreign stream has no id during a capture, and the others may have several handles.
fn name_of(stream: Stream) -> (StreamId, u64) {
    if stream.id.is_foreign() { (StreamId::CAPTURING, stream.handle()) } else { (stream.id, 0) }
}

impl Book {
    pub const fn new() -> Self {
        Self { blocks: BTreeMap::new(), graphs: BTreeMap::new(), live: 0 }
    }

    pub fn has_graph(&self, capture: u64) -> bool {
        self.graphs.contains_key(&capture)
    }

    pub fn add_graph(&mut self, capture: u64, stream: Stream) {
        let graph = Graph { blocks: BTreeSet::new(), stream: name_of(stream), reusable: BTreeSet::new() };
        self.graphs.insert(capture, graph);
    }

    /// Returns the blocks that nothing keeps any longer.
    pub fn remove_graph(&mut self, capture: u64) -> Vec<(u64, Block)> {
        let used = self.graphs.remove(&capture).map(|graph| graph.blocks).unwrap_or_default();
        let release = |address| {
            self.blocks.get_mut(&address)?.graphs -= 1;
            Some((address, self.take_if_unused(address)?))
        };
        used.into_iter().filter_map(release).collect()
    }

    pub fn has_block(&self, address: u64) -> bool {
        self.blocks.contains_key(&address)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values()
    }

    /// Notes that a graph uses a live block.
    pub fn tie(&mut self, capture: u64, chain: &Resource, address: u64, size: u64, is_new: bool) {
        let Some(graph) = self.graphs.get_mut(&capture) else { return };
        let block = self.blocks.entry(address).or_insert_with(|| {
            self.live += 1;
            let born_in = is_new.then_some(capture);
            Block { chain: chain.clone(), size, outside_graphs: Use::Live, graphs: 0, born_in }
        });
        block.graphs += usize::from(graph.blocks.insert(address));
    }

    /// The graph runs one stream's work in order, so that stream can use a block again that it has freed.
    pub fn reuse(&mut self, capture: u64, chain: &Resource, size: u64, stream: Stream) -> Option<u64> {
        let graph = self.graphs.get_mut(&capture).filter(|graph| graph.stream == name_of(stream))?;
        let mut fitting = graph.reusable.range((size, 0)..=(size.saturating_mul(SMALLEST_SHARE), u64::MAX));
        let &(size, address) =
            fitting.find(|(_, address)| Arc::ptr_eq(&self.blocks[address].chain, chain))?;
        graph.reusable.remove(&(size, address));
        self.blocks.get_mut(&address)?.outside_graphs = Use::Live;
        self.live += 1;
        Some(address)
    }

    /// Like [`Self::free`], for a block that is tied to the capture of `stream`.
    pub fn free_in_capture(&mut self, capture: u64, address: u64, stream: Stream) -> Option<Block> {
        let block = self.blocks.get(&address)?;
        // Work from before the capture may be using an older block, and no fence can be put behind that work now.
        if block.born_in != Some(capture) {
            return self.free(address, Use::Unknown);
        }
        if let Some(graph) = self.graphs.get_mut(&capture)
            && (graph.stream, block.graphs) == (name_of(stream), 1)
        {
            graph.reusable.insert((block.size, address));
        }
        self.free(address, Use::Over)
    }

    /// Returns a listed block if no graph keeps it.
    pub fn free(&mut self, address: u64, outside_graphs: Use) -> Option<Block> {
        self.blocks.get_mut(&address).filter(|block| block.is_live())?.outside_graphs = outside_graphs;
        self.live -= 1;
        self.take_if_unused(address)
    }

    pub fn is_tied(&self, address: u64) -> bool {
        self.blocks.get(&address).is_some_and(|block| block.graphs > 0)
    }

    fn take_if_unused(&mut self, address: u64) -> Option<Block> {
        let block = self.blocks.get(&address)?;
        (block.graphs == 0 && !block.is_live()).then(|| self.blocks.remove(&address)).flatten()
    }
}

impl Block {
    pub fn is_live(&self) -> bool {
        matches!(self.outside_graphs, Use::Live)
    }
}
