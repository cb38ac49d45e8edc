//! Graph capture, with the rules that driver 580 has for what breaks one. A graph holds fills and copies, in one row.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::ThreadId;

use parking_lot::Mutex;
use rmm_core::backend::StreamHandle;

use crate::codes::{
    INVALID_VALUE, Outcome, STREAM_CAPTURE_IMPLICIT, STREAM_CAPTURE_INVALIDATED, STREAM_CAPTURE_UNSUPPORTED,
    require,
};
use crate::context::host;

const GLOBAL: u32 = 0;

type Node = Arc<dyn Fn(StreamHandle) -> Outcome + Send + Sync>;
/// A handle, with the thread whose own stream it is.
type Name = (u64, Option<ThreadId>);

thread_local!(pub static MODE: Cell<u32> = const { Cell::new(GLOBAL) });

static CAPTURES: Mutex<Vec<Capture>> = Mutex::new(Vec::new());
/// Graphs and their executables.
static GRAPHS: Mutex<BTreeMap<u64, Graph>> = Mutex::new(BTreeMap::new());
static OBJECTS: Mutex<BTreeMap<u64, UserObject>> = Mutex::new(BTreeMap::new());

struct Capture {
    /// Also the capture's id.
    graph: u64,
    streams: Vec<Name>,
    events: Vec<u64>,
    is_broken: bool,
}

#[derive(Clone, Default)]
struct Graph {
    nodes: Vec<Node>,
    objects: Vec<Arc<UserObject>>,
    launched_on: Option<StreamHandle>,
}

pub struct UserObject {
    pub data: usize,
    pub destroy: extern "C" fn(usize),
}

impl Drop for UserObject {
    fn drop(&mut self) {
        (self.destroy)(self.data);
    }
}

fn name_of(stream: StreamHandle) -> Name {
    match stream {
        StreamHandle::Legacy => (1, None),
        StreamHandle::PerThread => (2, Some(std::thread::current().id())),
        StreamHandle::Explicit(handle) => (handle, None),
    }
}

fn list<T>(table: &Mutex<BTreeMap<u64, T>>, value: T) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let handle = NEXT.fetch_add(1, Relaxed);
    table.lock().insert(handle, value);
    handle
}

fn with_capture<T>(stream: StreamHandle, action: impl FnOnce(&mut Capture) -> T) -> Option<T> {
    CAPTURES.lock().iter_mut().find(|capture| capture.streams.contains(&name_of(stream))).map(action)
}

/// Only a thread's own stream counts as blocking here.
fn is_blocking(capture: &Capture) -> bool {
    capture.streams.iter().any(|(_, thread)| thread.is_some())
}

/// Returns whether there was none to break.
fn break_those(conflicts: impl Fn(&Capture) -> bool) -> bool {
    CAPTURES.lock().iter_mut().filter(|capture| conflicts(capture)).map(|it| it.is_broken = true).count() == 0
}

/// For a call that waits for all streams.
pub fn break_all() -> Outcome {
    require(break_those(|_| true), STREAM_CAPTURE_UNSUPPORTED)
}

/// For a call that the driver takes for a mistake, unless the thread has said otherwise.
pub fn break_unless_relaxed() -> Outcome {
    if MODE.get() == GLOBAL { break_all() } else { Ok(()) }
}

/// For a call that a capturing stream does not take.
pub fn break_on(stream: StreamHandle) -> Outcome {
    require(break_those(|capture| capture.streams.contains(&name_of(stream))), STREAM_CAPTURE_UNSUPPORTED)
}

fn break_if_legacy(stream: StreamHandle) -> Outcome {
    require(stream != StreamHandle::Legacy || break_those(is_blocking), STREAM_CAPTURE_IMPLICIT)
}

pub fn begin(stream: StreamHandle) {
    let (graph, streams) = (list(&GRAPHS, Graph::default()), vec![name_of(stream)]);
    CAPTURES.lock().push(Capture { graph, streams, events: Vec::new(), is_broken: false });
}

pub fn end(stream: StreamHandle) -> Outcome<u64> {
    let ended = CAPTURES.lock().extract_if(.., |capture| capture.streams[0] == name_of(stream)).next();
    match ended.ok_or(INVALID_VALUE)? {
        Capture { graph, is_broken: true, .. } => destroy(graph).and(Err(STREAM_CAPTURE_INVALIDATED)),
        Capture { graph, .. } => Ok(graph),
    }
}

/// The status, and the graph.
pub fn state_of(stream: StreamHandle) -> Outcome<(u32, u64)> {
    require(
        stream != StreamHandle::Legacy || !CAPTURES.lock().iter().any(is_blocking),
        STREAM_CAPTURE_IMPLICIT,
    )?;
    Ok(with_capture(stream, |capture| (1 + u32::from(capture.is_broken), capture.graph)).unwrap_or_default())
}

pub fn run_or_capture(
    stream: StreamHandle,
    node: impl Fn(StreamHandle) -> Outcome + Send + Sync + 'static,
) -> Outcome {
    break_if_legacy(stream)?;
    match with_capture(stream, |capture| capture.graph) {
        Some(graph) => edit(graph, |graph| graph.nodes.push(Arc::new(node))),
        None => node(stream),
    }
}

pub fn record(event: u64, stream: StreamHandle, outside: impl FnOnce() -> Outcome) -> Outcome {
    break_if_legacy(stream)?;
    with_capture(stream, |capture| capture.events.push(event)).map_or_else(outside, Ok)
}

pub fn wait(event: u64, stream: StreamHandle, outside: impl FnOnce() -> Outcome) -> Outcome {
    break_if_legacy(stream)?;
    let join = |capture: &mut Capture| capture.streams.push(name_of(stream));
    let joined = CAPTURES.lock().iter_mut().find(|capture| capture.events.contains(&event)).map(join);
    joined.map_or_else(|| break_on(stream).and_then(|()| outside()), Ok)
}

pub fn create_object(object: UserObject) -> u64 {
    list(&OBJECTS, object)
}

pub fn take_object(object: u64) -> Outcome<UserObject> {
    OBJECTS.lock().remove(&object).ok_or(INVALID_VALUE)
}

pub fn retain(graph: u64, object: UserObject) -> Outcome {
    edit(graph, |graph| graph.objects.push(Arc::new(object)))
}

pub fn instantiate(graph: u64) -> Outcome<u64> {
    Ok(list(&GRAPHS, edit(graph, |graph| graph.clone())?))
}

pub fn launch(executable: u64, stream: StreamHandle) -> Outcome {
    let nodes = edit(executable, |graph| {
        graph.launched_on = Some(stream);
        graph.nodes.clone()
    })?;
    nodes.iter().try_for_each(|node| node(stream))
}

pub fn destroy(graph: u64) -> Outcome {
    let destroyed = GRAPHS.lock().remove(&graph).ok_or(INVALID_VALUE)?;
    Ok(destroyed.launched_on.map_or(Ok(()), |stream| host().synchronize_stream(stream))?)
}

fn edit<T>(graph: u64, action: impl FnOnce(&mut Graph) -> T) -> Outcome<T> {
    GRAPHS.lock().get_mut(&graph).map(action).ok_or(INVALID_VALUE)
}
