//! Runs each stream's jobs in order on background threads, under CUDA's default-stream rules.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Enough that a long job on one stream does not hold up the others.
const MOST_WORKERS: usize = 16;
const IDLE_LIFETIME: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_micros(200);

/// Returns false if it cannot finish yet, and is then tried again.
pub type Work = Box<dyn FnMut() -> bool + Send>;

/// Numbers jobs in the order of submission. A job depends only on earlier ones.
pub type Ticket = u64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Queue {
    Legacy,
    /// Waits for the legacy stream, and is waited for by it.
    Blocking(u64),
    NonBlocking(u64),
}

struct Job {
    ticket: Ticket,
    after: Vec<Ticket>,
    /// `None` while it runs.
    work: Option<Work>,
}

#[derive(Default)]
struct State {
    /// Only queues with jobs, so that finished streams leave nothing behind.
    queues: HashMap<Queue, VecDeque<Job>>,
    unfinished: HashSet<Ticket>,
    last_ticket: Ticket,
    workers: usize,
    idle_workers: usize,
}

#[derive(Default)]
pub struct Scheduler {
    state: Mutex<State>,
    job_ready: Condvar,
    job_finished: Condvar,
}

impl State {
    fn newest_where(&self, wanted: impl Fn(Queue) -> bool) -> Vec<Ticket> {
        let queues = self.queues.iter().filter(|(queue, _)| wanted(**queue));
        queues.filter_map(|(_, jobs)| Some(jobs.back()?.ticket)).collect()
    }

    /// What a new job on `queue` would have to wait for.
    fn predecessors(&self, queue: Queue) -> Vec<Ticket> {
        self.newest_where(|other| {
            other == queue
                || matches!(
                    (queue, other),
                    (Queue::Legacy, Queue::Blocking(_)) | (Queue::Blocking(_), Queue::Legacy)
                )
        })
    }

    fn are_finished(&self, tickets: &[Ticket]) -> bool {
        !tickets.iter().any(|ticket| self.unfinished.contains(ticket))
    }

    /// Starts the oldest job that can run, passing over those tried in vain just now.
    fn start_ready(&mut self, tried: &[Ticket]) -> Option<(Queue, Work)> {
        let fronts = self.queues.iter().filter_map(|(&queue, jobs)| Some((queue, jobs.front()?)));
        let (queue, _) = fronts
            .filter(|(_, job)| {
                job.work.is_some() && !tried.contains(&job.ticket) && self.are_finished(&job.after)
            })
            .min_by_key(|(_, job)| job.ticket)?;
        Some((queue, self.queues.get_mut(&queue)?.front_mut()?.work.take()?))
    }
}

impl Scheduler {
    pub fn submit(
        self: &Arc<Self>,
        queue: Queue,
        also_after: &[Ticket],
        work: Work,
    ) -> std::io::Result<Ticket> {
        let mut state = self.state.lock();
        if let Err(error) = self.wake_worker(&mut state)
            && state.workers == 0
        {
            return Err(error);
        }
        state.last_ticket += 1;
        let ticket = state.last_ticket;
        let after = [&state.predecessors(queue), also_after].concat();
        state.unfinished.insert(ticket);
        state.queues.entry(queue).or_default().push_back(Job { ticket, after, work: Some(work) });
        Ok(ticket)
    }

    /// The jobs that make up the work queued on a stream so far, or with `None` on all of them.
    pub fn outstanding(&self, queue: Option<Queue>) -> Vec<Ticket> {
        let state = self.state.lock();
        queue.map_or_else(|| state.newest_where(|_| true), |queue| state.predecessors(queue))
    }

    pub fn are_finished(&self, tickets: &[Ticket]) -> bool {
        tickets.is_empty() || self.state.lock().are_finished(tickets)
    }

    pub fn block_until_finished(&self, tickets: &[Ticket]) {
        self.job_finished.wait_while(&mut self.state.lock(), |state| !state.are_finished(tickets));
    }

    fn wake_worker(self: &Arc<Self>, state: &mut State) -> std::io::Result<()> {
        if state.idle_workers > 0 {
            self.job_ready.notify_one();
        } else if state.workers < MOST_WORKERS.min(state.queues.len() + 1) {
            let scheduler = self.clone();
            std::thread::Builder::new().name("rmm-host-stream".into()).spawn(move || scheduler.work())?;
            state.workers += 1;
        }
        Ok(())
    }

    fn work(self: Arc<Self>) {
        let mut state = self.state.lock();
        let mut tried = Vec::new();
        loop {
            if let Some((queue, work)) = state.start_ready(&tried) {
                if state.queues.len() > 1 {
                    // Without another thread the other queues run here, later.
                    let _ = self.wake_worker(&mut state);
                }
                tried.extend(self.run(&mut state, queue, work));
                continue;
            }
            let pause = if tried.is_empty() { IDLE_LIFETIME } else { RETRY_INTERVAL };
            tried.clear();
            state.idle_workers += 1;
            let timed_out = self.job_ready.wait_for(&mut state, pause).timed_out();
            state.idle_workers -= 1;
            if timed_out && pause == IDLE_LIFETIME && state.queues.is_empty() {
                state.workers -= 1;
                return;
            }
        }
    }

    /// Returns the job's ticket if it has to be tried again.
    fn run(&self, state: &mut MutexGuard<'_, State>, queue: Queue, mut work: Work) -> Option<Ticket> {
        let unfinished = MutexGuard::unlocked(state, move || if work() { None } else { Some(work) });
        let jobs = state.queues.get_mut(&queue).expect("a running job stays queued");
        let ticket = jobs[0].ticket;
        if unfinished.is_some() {
            jobs[0].work = unfinished;
            return Some(ticket);
        }
        jobs.pop_front();
        if jobs.is_empty() {
            state.queues.remove(&queue);
        }
        state.unfinished.remove(&ticket);
        self.job_finished.notify_all();
        None
    }
}
