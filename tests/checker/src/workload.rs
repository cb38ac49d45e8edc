//! Random threads, streams, allocations and closes against one resource, checked after every step.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use rmm_core::backend::{StreamHandle, Streams};
use rmm_core::placement::Extent;
use rmm_core::stream::Vouching;
use rmm_core::{Device, Error, MemoryResource, Result, Stream};

use crate::worker::Worker;
use crate::{Checker, Failure, INJECTED};

const THREADS: usize = 3;

/// Indexes are reduced modulo whatever exists when the step runs.
#[derive(Clone, Debug)]
pub enum Step {
    Allocate {
        thread: usize,
        stream: usize,
        size: u64,
    },
    /// `leaked` frees as the leak cleaner does, not knowing the stream.
    Free {
        thread: usize,
        block: usize,
        leaked: bool,
    },
    Rewrite {
        block: usize,
    },
    OpenStream {
        foreign: bool,
    },
    CloseStream {
        stream: usize,
    },
    ReplaceThread {
        thread: usize,
    },
    FinishStream {
        stream: usize,
    },
    FinishAll,
    Trim {
        thread: usize,
        keep: u64,
    },
    FailCall {
        skip: u64,
        failure: Failure,
    },
}

/// Sizes are log-uniform up to `largest`.
pub fn steps(largest: u64, with_failures: bool) -> impl Strategy<Value = Vec<Step>> {
    let (thread, index) = (|| 0..THREADS, || 0..10_000usize);
    let size =
        (0..=largest.ilog2(), any::<u64>()).prop_map(|(bits, noise)| (1 << bits) + noise % (1 << bits));
    let size = prop_oneof![size, 1..=largest / 8];
    let failure = prop_oneof![Just(Failure::Driver), Just(Failure::OutOfMemory)];
    let step = prop_oneof![
        45 => (thread(), index(), size).prop_map(|(thread, stream, size)| Step::Allocate { thread, stream, size }),
        36 => (thread(), index(), prop::bool::weighted(0.1))
            .prop_map(|(thread, block, leaked)| Step::Free { thread, block, leaked }),
        4 => index().prop_map(|block| Step::Rewrite { block }),
        3 => any::<bool>().prop_map(|foreign| Step::OpenStream { foreign }),
        2 => index().prop_map(|stream| Step::CloseStream { stream }),
        1 => thread().prop_map(|thread| Step::ReplaceThread { thread }),
        4 => index().prop_map(|stream| Step::FinishStream { stream }),
        1 => Just(Step::FinishAll),
        1 => (thread(), 0..largest).prop_map(|(thread, keep)| Step::Trim { thread, keep }),
        3 => (0..12u64, failure).prop_map(move |(skip, failure)| match with_failures {
            true => Step::FailCall { skip, failure },
            false => Step::FinishStream { stream: skip as usize },
        }),
    ];
    prop::collection::vec(step, 200..600)
}

#[derive(Clone, Copy)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    stream: Stream,
    /// The worker whose own default stream this is on.
    own_stream_of: Option<usize>,
}

impl Block {
    /// What a pool consumes for it.
    pub fn footprint(&self) -> Extent {
        Extent::at(self.address, self.size.next_multiple_of(256))
    }
}

pub struct World {
    pub checker: Arc<Checker>,
    device: Arc<Device>,
    resource: Arc<dyn MemoryResource>,
    workers: [Worker; THREADS],
    streams: Vec<Stream>,
    pub live: BTreeMap<u64, Block>,
    /// The most bytes that were ever live.
    pub peak: u64,
    /// Whether an injected failure has ever struck, or may be about to.
    pub disturbed: bool,
}

impl World {
    pub fn new(checker: Arc<Checker>, resource: Arc<dyn MemoryResource>) -> Self {
        let (device, workers) = (resource.device().clone(), Default::default());
        Self {
            checker,
            device,
            resource,
            workers,
            streams: Vec::new(),
            live: BTreeMap::new(),
            peak: 0,
            disturbed: false,
        }
    }

    pub fn live_bytes(&self) -> u64 {
        self.live.values().map(|block| block.size).sum()
    }

    /// Returns the size of an allocation that ran out of memory.
    pub fn run(&mut self, step: &Step) -> Option<u64> {
        let outcome = match *step {
            Step::Allocate { thread, stream, size } => match self.allocate(thread, stream, size) {
                Err(Error::OutOfMemory(_)) => return Some(size),
                outcome => outcome,
            },
            Step::Free { thread, block, leaked } => {
                self.pick(block).map_or(Ok(()), |b| self.free(thread, b, leaked))
            }
            Step::Rewrite { block } => {
                self.pick(block).inspect(|&block| self.touch(block));
                Ok(())
            }
            Step::OpenStream { foreign } => self.open_stream(foreign),
            Step::CloseStream { stream } => self.close_stream(stream),
            Step::ReplaceThread { thread } => {
                self.workers[thread] = Worker::default();
                Ok(())
            }
            Step::FinishStream { stream } => {
                self.checker.finish_one_stream(stream);
                Ok(())
            }
            Step::FinishAll => {
                self.checker.finish_all_streams();
                Ok(())
            }
            Step::Trim { thread, keep } => {
                let resource = self.resource.clone();
                self.workers[thread].run(move || rmm_core::chain::trim(&resource, keep)).map(drop)
            }
            Step::FailCall { skip, failure } => {
                self.checker.fail_after(skip, failure);
                self.disturbed = true;
                Ok(())
            }
        };
        match outcome {
            Ok(()) => None,
            Err(Error::Device { fault: INJECTED, .. } | Error::OutOfMemory(_)) if self.disturbed => None,
            Err(error) => panic!("{step:?} failed: {error}"),
        }
    }

    pub fn free_everything(&mut self) {
        self.checker.cancel_failure();
        while let Some(block) = self.pick(0) {
            self.free(block.address as usize / 256 % THREADS, block, false).expect("nothing is injected");
        }
    }

    fn pick(&self, index: usize) -> Option<Block> {
        self.live.values().nth(index % self.live.len().max(1)).copied()
    }

    fn allocate(&mut self, thread: usize, stream: usize, size: u64) -> Result<()> {
        let (stream, own_stream_of) = match stream % (self.streams.len() + 2) {
            0 => (Stream::LEGACY, None),
            1 => (self.workers[thread].stream(), Some(thread)),
            index => (self.streams[index - 2], None),
        };
        let resource = self.resource.clone();
        let address = self.workers[thread].run(move || resource.allocate(size, stream))?;
        assert!(address != 0 && address.is_multiple_of(256), "{address:#x} is not aligned");
        let below_end = self.live.range(..address + size).next_back();
        assert!(
            below_end.is_none_or(|(_, other)| other.address + other.size <= address),
            "live blocks overlap"
        );
        let block =
            Block { address, size, stream: Stream::remembered(stream.id, stream.handle()), own_stream_of };
        self.live.insert(address, block);
        self.peak = self.peak.max(self.live_bytes());
        self.touch(block);
        Ok(())
    }

    /// Queues work on the block's stream, if that still exists.
    fn touch(&self, block: Block) {
        let stream =
            self.streams.iter().copied().find(|open| open.id == block.stream.id).unwrap_or(block.stream);
        let (device, checker) = (self.device.clone(), self.checker.clone());
        let touch = move || device.try_on(stream, |handle| checker.touch(block.address, block.size, handle));
        match block.own_stream_of {
            Some(thread) => self.workers[thread].run(touch),
            None => touch(),
        };
    }

    fn free(&mut self, thread: usize, block: Block, mut leaked: bool) -> Result<()> {
        let mut stream = block.stream;
        if let Some(owner) = block.own_stream_of.filter(|_| !leaked) {
            // Such a block is freed on the closer's stream, so its owner has to synchronize first.
            let closer = self.workers[thread].stream();
            let checker = self.checker.clone();
            leaked = closer != stream
                && self.workers[owner].run(move || {
                    Stream::per_thread(0) != stream
                        || checker.synchronize_stream(StreamHandle::PerThread).is_err()
                });
            stream = closer;
        }
        self.live.remove(&block.address);
        let (resource, stream) = (self.resource.clone(), if leaked { Stream::UNKNOWN } else { stream });
        self.workers[thread].run(move || resource.deallocate(block.address, block.size, stream))
    }

    fn open_stream(&mut self, foreign: bool) -> Result<()> {
        self.streams.push(match foreign {
            true => self.device.identify(self.checker.create_stream(true)?)?,
            false => self.device.create_stream(true)?,
        });
        Ok(())
    }

    fn close_stream(&mut self, index: usize) -> Result<()> {
        if self.streams.is_empty() {
            return Ok(());
        }
        let stream = self.streams.remove(index % self.streams.len());
        self.device.close_stream(stream.id)?;
        if stream.vouching() != Vouching::None {
            self.checker.destroy_stream(stream.handle())
        } else {
            Ok(())
        }
    }
}
