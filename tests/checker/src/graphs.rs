//! Graph capture. A call that would break a capture panics.

use std::collections::{HashMap, HashSet};

use rmm_core::Result;
use rmm_core::backend::{Capturing, EventHandle, StreamHandle};
use rmm_core::placement::Extent;

use crate::Checker;

#[derive(Default)]
pub struct Captures {
    last_id: u64,
    /// The capture that each stream is in, by the stream's serial.
    pub of_stream: HashMap<u64, u64>,
    pub of_event: HashMap<EventHandle, u64>,
    /// Those that began on a thread's own stream, which the legacy stream is ordered against.
    blocking: HashSet<u64>,
    pub graphs: HashMap<u64, Graph>,
}

#[derive(Default)]
pub struct Graph {
    pub writes: Vec<Extent>,
    when_gone: Vec<Box<dyn FnOnce() + Send>>,
}

impl Captures {
    pub fn require_none(&self, call: &str) {
        assert!(self.of_stream.is_empty(), "{call} breaks a capture");
    }

    pub fn require_usable(&self, stream: StreamHandle) {
        assert!(
            stream != StreamHandle::Legacy || self.blocking.is_empty(),
            "the legacy stream breaks a capture"
        );
    }
}

impl Checker {
    /// These four are a user's calls, so they never fail.
    pub fn begin_capture(&self, stream: StreamHandle) {
        let timeline = &mut self.state.lock().timeline;
        let (serial, captures) = (timeline.serial(stream), &mut timeline.captures);
        captures.last_id += 1;
        captures.of_stream.insert(serial, captures.last_id);
        captures.graphs.insert(captures.last_id, Graph::default());
        captures.blocking.extend((stream == StreamHandle::PerThread).then_some(captures.last_id));
    }

    pub fn end_capture(&self, stream: StreamHandle) -> Graph {
        let timeline = &mut self.state.lock().timeline;
        let id = timeline.capture_of(stream).expect("the stream is capturing");
        timeline.captures.of_stream.retain(|_, capture| *capture != id);
        timeline.captures.blocking.remove(&id);
        timeline.captures.graphs.remove(&id).expect("each capture has a graph")
    }

    /// The stream must be ordered after the graph's last launch.
    pub fn launch(&self, graph: &Graph, stream: StreamHandle) {
        graph.writes.iter().for_each(|range| self.touch(range.start, range.len(), stream));
    }

    /// `stream` is where it was last launched.
    pub fn destroy_graph(&self, graph: Graph, stream: StreamHandle) {
        self.state.lock().timeline.await_stream(stream);
        graph.when_gone.into_iter().for_each(|then| then());
    }
}

/// The questions are not counted as calls, and never fail.
impl Capturing for Checker {
    fn is_capturing(&self, stream: StreamHandle) -> Result<bool> {
        // To loom, each lock is a point at which threads may switch.
        if cfg!(loom) {
            return Ok(false);
        }
        let timeline = &mut self.state.lock().timeline;
        Ok(match stream {
            StreamHandle::Legacy => !timeline.captures.blocking.is_empty(),
            _ => timeline.capture_of(stream).is_some(),
        })
    }

    fn capture_id(&self, stream: StreamHandle) -> Result<Option<u64>> {
        Ok(self.state.lock().timeline.capture_of(stream))
    }

    fn when_graph_is_gone(&self, stream: StreamHandle, then: Box<dyn FnOnce() + Send>) -> Result<()> {
        self.call(|state| {
            let id = state.timeline.capture_of(stream).expect("the stream is capturing");
            state.timeline.captures.graphs.entry(id).or_default().when_gone.push(then);
            Ok(())
        })
    }
}
