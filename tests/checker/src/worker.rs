//! A real thread that runs one job at a time, so that a test stays deterministic.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle, Thread};

use parking_lot::Mutex;
use rmm_core::Stream;

type Job = Box<dyn FnOnce() + Send>;

/// A channel wakes its receiver under a lock, which on a shared core doubles the context switches.
struct Slot<T>(Mutex<Option<T>>);

impl<T> Slot<T> {
    fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(None)))
    }

    fn put(&self, value: T, taker: &Thread) {
        *self.0.lock() = Some(value);
        taker.unpark();
    }

    fn take(&self) -> T {
        loop {
            if let Some(value) = self.0.lock().take() {
                return value;
            }
            thread::park();
        }
    }
}

pub struct Worker {
    /// `None` ends the thread.
    jobs: Arc<Slot<Option<Job>>>,
    thread: Option<JoinHandle<()>>,
    stream: OnceCell<Stream>,
}

impl Default for Worker {
    fn default() -> Self {
        let jobs = Slot::<Option<Job>>::new();
        let queue = jobs.clone();
        let thread = thread::spawn(move || std::iter::from_fn(|| queue.take()).for_each(|job| job()));
        Self { jobs, thread: Some(thread), stream: OnceCell::new() }
    }
}

impl Worker {
    pub fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let outcome = Slot::new();
        let (answer, caller) = (outcome.clone(), thread::current());
        let job = Box::new(move || answer.put(catch_unwind(AssertUnwindSafe(job)), &caller));
        self.jobs.put(Some(job), self.thread.as_ref().expect("present until dropped").thread());
        outcome.take().unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// The thread's own default stream.
    pub fn stream(&self) -> Stream {
        *self.stream.get_or_init(|| self.run(|| Stream::per_thread(0)))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.jobs.put(None, thread.thread());
            thread.join().expect("a job's panic goes to its caller");
        }
    }
}
