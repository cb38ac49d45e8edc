//! The pool as an executor has it: large, old and nearly full. Costs are counts, never times.
#![cfg(not(loom))]

mod rig;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rig::{CHUNK, Rig, wait_until};
use rmm_checker::worker::Worker;
use rmm_core::placement::Extent;
use rmm_core::pool::{Pool, PoolOptions};
use rmm_core::{MemoryResource, Result, Stream};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const CARD: u64 = 78 * GIB;

fn pool(size: u64) -> Rig<Pool> {
    Rig::pool_on(80 * GIB, 2 * MIB, PoolOptions::new(size, size))
}

/// Buffers on one stream. They are never written, so the stream is always idle.
struct Job {
    pool: Arc<Pool>,
    stream: Stream,
    live: Vec<Extent>,
    bytes: u64,
    random: fastrand::Rng,
}

impl Job {
    fn new(rig: &Rig<Pool>, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self { pool: rig.resource.clone(), stream: rig.stream(), live: Vec::new(), bytes: 0, random }
    }

    fn size_up_to(&mut self, largest: u64) -> u64 {
        ((256.0 * (largest as f64 / 256.0).powf(self.random.f64())) as u64).next_multiple_of(256)
    }

    fn allocate(&mut self, size: u64) -> Result<()> {
        self.live.push(Extent::at(self.pool.allocate(size, self.stream)?, size));
        self.bytes += size;
        Ok(())
    }

    fn free_one(&mut self) {
        let block = self.live.swap_remove(self.random.usize(..self.live.len()));
        self.pool.deallocate(block.start, block.len(), self.stream).unwrap();
        self.bytes -= block.len();
    }

    fn churn(&mut self, live: usize, largest: u64, steps: u64) {
        for _ in 0..steps {
            if self.live.len() == live {
                self.free_one();
            }
            let size = self.size_up_to(largest);
            self.allocate(size).unwrap();
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        while !self.live.is_empty() {
            self.free_one();
        }
    }
}

/// Runs threads16 on new threads and streams, and returns its refills and driver calls in 10,000 warm steps.
fn slow_steps(rig: &Rig<Pool>) -> u64 {
    let mut threads: Vec<_> = (0..16).map(|seed| (Worker::default(), Some(Job::new(rig, seed)))).collect();
    let mut run = |rounds| {
        for _ in 0..rounds {
            for (worker, job) in &mut threads {
                let mut own = job.take().unwrap();
                *job = Some(worker.run(move || {
                    own.churn(256, 4 * MIB, 250);
                    own
                }));
            }
        }
        rig.counters().refills + rig.checker.calls()
    };
    let warm = run(120);
    let slow = run(25) - warm;
    for (worker, job) in threads {
        worker.run(move || drop(job));
    }
    slow / 10
}

#[test]
fn threads_stay_in_their_lanes_in_every_state_of_a_pool() {
    let rig = pool(16 * GIB);
    let mut states = vec![slow_steps(&rig), slow_steps(&rig), slow_steps(&rig)];
    Job::new(&rig, 1).churn(100_000, 256 * KIB, 200_000);
    states.push(slow_steps(&rig));
    let mut resident = Job::new(&rig, 1);
    resident.allocate(11 * GIB).unwrap();
    states.push(slow_steps(&rig));
    drop(resident);
    states.extend([slow_steps(&rig), slow_steps(&pool(4 * GIB))]);
    assert!(states.iter().all(|&slow| slow < 100), "{states:?} in 10,000 steps");
}

#[test]
fn a_thousand_streams_keep_their_lanes() {
    let rig = pool(8 * GIB);
    let mut jobs: Vec<Job> = (0..1000).map(|seed| Job::new(&rig, seed)).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut run = |steps| {
        (0..steps).for_each(|_| jobs[random.usize(..1000)].churn(10, 4 * KIB, 1));
        rig.counters().refills
    };
    let warm = run(300_000);
    let refills = run(100_000) - warm;
    assert!(refills < 2000, "{refills} refills");
}

#[test]
fn the_whole_card_fills() {
    for (largest, least_percent) in [(64 * MIB, 95.0), (GIB, 98.5)] {
        let rig = pool(CARD);
        let mut job = Job::new(&rig, 1);
        let steps = (100 * CARD / largest).max(20_000);
        let refused = (0..).find_map(|step| {
            let size = job.size_up_to(largest);
            while job.bytes + size > CARD * 3 / 10 + CARD * 7 / 10 / steps * step {
                job.free_one();
            }
            job.allocate(size).err().map(|_| size)
        });
        let percent = 100.0 * (job.bytes + refused.unwrap()) as f64 / CARD as f64;
        assert!(percent >= least_percent, "{percent}% with blocks up to {largest}");
        rig.resource.validate(job.live.clone());
    }
}

#[test]
fn results_kept_between_temporaries_do_not_pin_the_pool() {
    for (size, kept, temporary) in
        [(CARD, MIB + 256, 14 * MIB), (38 * GIB, 300 * KIB, 3 * MIB), (8 * GIB, 5 * KIB, MIB)]
    {
        let rig = pool(size);
        let (mut results, mut temporaries) = (Job::new(&rig, 1), Job::new(&rig, 2));
        temporaries.stream = results.stream;
        while results.bytes + temporaries.bytes < size / 10 * 9 {
            temporaries.allocate(temporary).and(results.allocate(kept)).unwrap();
        }
        drop(temporaries);
        while results.allocate(256 * MIB).is_ok() {}
        assert!(results.bytes > size / 10 * 9, "{} of {size} with {kept} and {temporary}", results.bytes);
    }
}

#[test]
fn the_whole_card_is_held_at_once_and_mapped_later() {
    let rig = pool(CARD);
    assert_eq!((rig.checker.used_bytes(), rig.resource.snapshot().unwrap().mapped_bytes), (CARD, CARD));
    assert!(rig.checker.chunk_calls().1 < 8300, "{:?}", rig.checker.chunk_calls());
    let early = rig.take(40 * GIB, Stream::LEGACY).unwrap();
    while rig.resource.do_some_upkeep().unwrap() {
        assert_eq!(rig.checker.used_bytes(), CARD);
    }
    rig.resource.validate([early, rig.take(CARD - 40 * GIB, Stream::LEGACY).unwrap()]);
}

#[test]
fn the_upkeep_thread_maps_spare_memory_and_lets_go_of_the_pool() {
    let (checker, device) = rmm_checker::Checker::new(1024 * CHUNK, Some(CHUNK));
    let upstream = rmm_core::resources::DirectResource::new(device, rmm_core::backend::MemoryKind::Device);
    let options = PoolOptions { first_chunks: 32, ..PoolOptions::new(1024 * CHUNK, 1024 * CHUNK) };
    let pool = Pool::new(Arc::new(upstream), options).unwrap();
    wait_until(|| checker.chunk_calls().1 == 1024);
    drop(pool);
    assert_eq!(checker.held_objects(), 0);
    wait_until(|| Arc::strong_count(&checker) == 1);
}

#[test]
fn a_refusal_makes_no_driver_call() {
    let rig = pool(GIB);
    rig.take(GIB - MIB, Stream::LEGACY).unwrap();
    let before = rig.checker.calls();
    for _ in 0..1000 {
        assert!(rig.resource.allocate(2 * MIB, Stream::LEGACY).unwrap_err().is_out_of_memory());
    }
    // The device's free memory, for the message, is read twenty times a second.
    assert!(rig.checker.calls() - before < 500 && rig.counters().drains == 0);
}

#[test]
fn a_fragmented_pool_refuses_without_waiting_for_its_upkeep() {
    let rig = Rig::pool(true, 64 * CHUNK, 64 * CHUNK);
    let stream = rig.stream();
    rig.make_holes(stream);
    rig.take(16 * CHUNK, stream).unwrap();
    let mut halves: Vec<_> = (0..32).map(|_| rig.take(CHUNK / 2, stream).unwrap()).collect();
    halves.sort();
    halves.iter().step_by(2).for_each(|&half| rig.free(half, stream));
    rig.checker.finish_all_streams();

    let (pool, caller, refused) = (rig.resource.clone(), thread::current().id(), Arc::new(AtomicU64::new(0)));
    let count = refused.clone();
    rig.checker.observe_calls(move || {
        if thread::current().id() == caller {
            let ((done, outcome), pool) = (mpsc::channel(), pool.clone());
            thread::spawn(move || done.send(pool.allocate(4 * CHUNK, stream)));
            let error = outcome.recv_timeout(Duration::from_secs(60)).expect("a refusal waited").unwrap_err();
            assert!(error.to_string().contains("fragmented"), "{error}");
            count.fetch_add(1, Relaxed);
        }
    });
    assert!(rig.resource.do_some_upkeep().unwrap() && refused.load(Relaxed) > 0);
}

/// At each driver call of a remap, a growth and a trim, another thread goes to the depot and has to get through.
#[test]
fn no_driver_call_stalls_a_thread_that_has_memory_to_hand() {
    let rig = Rig::pool(true, 64 * CHUNK, 64 * CHUNK);
    let (stream, other) = (rig.stream(), rig.stream());
    let mut live = rig.make_holes(stream);
    // This leaves half a chunk, which no remap or trim can take.
    live.push(rig.take(CHUNK / 2, stream).unwrap());
    rig.checker.finish_all_streams();

    let (pool, caller, served) = (rig.resource.clone(), thread::current().id(), Arc::new(AtomicU64::new(0)));
    let count = served.clone();
    rig.checker.observe_calls(move || {
        if thread::current().id() == caller {
            let ((done, outcome), pool) = (mpsc::channel(), pool.clone());
            thread::spawn(move || {
                let block = pool.allocate(256, other);
                done.send(block.and_then(|address| pool.deallocate(address, 256, Stream::UNKNOWN)))
            });
            outcome.recv_timeout(Duration::from_secs(60)).expect("a thread was stalled").unwrap();
            count.fetch_add(1, Relaxed);
        }
    });
    let joined = rig.take(16 * CHUNK, stream).unwrap();
    rig.free(joined, stream);
    assert!(rig.resource.trim(0).unwrap() > Some(16 * CHUNK));
    live.push(rig.take(8 * CHUNK, stream).unwrap());
    assert!(rig.counters().remaps == 1 && rig.counters().growths == 2 && served.load(Relaxed) > 50);
    rig.resource.validate(live);
}

#[test]
fn a_contiguous_pool_that_grows_never_holds_more_than_its_maximum() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let maximum = 256 * random.u64(1000..300_000);
        let options = PoolOptions { remap: false, ..PoolOptions::new(random.u64(..maximum), maximum) };
        let rig = Rig::pool_on(GIB, CHUNK, options);
        let live: Vec<_> = (0..20)
            .filter_map(|_| rig.take(256 * random.u64(1..maximum / 512), Stream::LEGACY).ok())
            .collect();
        assert!(rig.checker.used_bytes() <= maximum);
        rig.resource.validate(live.clone());
        // Its idle regions make room for one that is long enough.
        live.into_iter().for_each(|block| rig.free(block, Stream::LEGACY));
        rig.take(maximum, Stream::LEGACY).unwrap();
        assert_eq!(rig.checker.used_bytes(), maximum);
    }
}

#[test]
fn one_thread_soon_stops_caching_blocks_that_get_in_its_way() {
    let rig = pool(GIB);
    let mut job = Job::new(&rig, 1);
    rig.resource.allocate(GIB - 100 * MIB, job.stream).unwrap();
    for _ in 0..1000 {
        (1..=100).for_each(|nth| job.allocate(MIB / 2 + nth * 8 * KIB).unwrap());
        (1..=100).for_each(|_| job.free_one());
        job.allocate(60 * MIB).unwrap();
        job.free_one();
    }
    assert!(rig.counters().drains < 50, "{} drains", rig.counters().drains);
}
