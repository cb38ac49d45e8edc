//! How much of the host's memory this process may keep pinned.
//!
//! Under each limit, the heaps and whatever else was planned for come first. Half of the rest is divided evenly among
//! the processes that share the limit. The other half stays for pageable buffers and the page cache.

use std::collections::BTreeMap;
use std::fs::read;
use std::hash::{BuildHasher, RandomState};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmm_core::host_account::{HostAccount, HostBudget};
use rmm_core::host_limits::{self, Limit};

/// For the JVM beside its heap, the driver and native libraries.
const OVERHEAD: u64 = 1 << 30;
const SHARE_LIFETIME: Duration = Duration::from_secs(1);
const NOTICE_PREFIX: &str = "rmm-rs.host-budget";

pub static ACCOUNT: LazyLock<Arc<HostAccount>> =
    LazyLock::new(|| Arc::new(HostAccount::new(Box::new(Budget))));
static STATE: Mutex<State> = Mutex::new(State { plan: None, notices: BTreeMap::new(), share: None });

/// What the process's own settings say of its memory.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Plan {
    /// The heap, and what else may be in use one day.
    pub reserved: u64,
    /// A limit that the kernel does not know of, as where YARN watches the process.
    pub container: Option<u64>,
}

struct State {
    plan: Option<Plan>,
    /// One for each scope. A *notice* tells other processes what this one has reserved. It is the name of a socket that
    /// receives nothing, since such a name needs no shared folder, and goes when its process does.
    notices: BTreeMap<u64, Option<UnixDatagram>>,
    share: Option<(Instant, u64)>,
}

struct Budget;

/// From now on this process counts as one of those that share the host.
pub fn declare(plan: Plan) {
    let mut state = STATE.lock();
    if state.plan != Some(plan) {
        *state = State { plan: Some(plan), notices: BTreeMap::new(), share: None };
        drop(state);
        Budget.share();
    }
}

/// 0 until a plan has been declared.
pub fn declared_share() -> u64 {
    let is_declared = STATE.lock().plan.is_some();
    if is_declared { Budget.share() } else { 0 }
}

/// The tightest limit.
pub fn capacity() -> u64 {
    let container = STATE.lock().plan.and_then(|plan| plan.container);
    limits().iter().map(|limit| limit.bytes).chain(container).min().unwrap_or(u64::MAX)
}

fn limits() -> Vec<Limit> {
    host_limits::read(Path::new("/"))
}

impl HostBudget for Budget {
    fn share(&self) -> u64 {
        let mut state = STATE.lock();
        match state.share {
            Some((when, share)) if when.elapsed() < SHARE_LIFETIME => share,
            _ => {
                let share = state.divide();
                state.share.insert((Instant::now(), share)).1
            }
        }
    }

    /// A twentieth of each limit is left alone, up to the overhead.
    fn headroom(&self) -> u64 {
        let beyond_margin = |limit: &Limit| limit.available.saturating_sub((limit.bytes / 20).min(OVERHEAD));
        limits().iter().map(beyond_margin).min().unwrap_or(u64::MAX)
    }
}

impl State {
    fn divide(&mut self) -> u64 {
        let plan = self.plan.unwrap_or_default();
        let (limits, own) = (limits(), plan.reserved.saturating_add(OVERHEAD));
        for limit in &limits {
            self.notices.entry(limit.scope).or_insert_with(|| post(limit.scope, own).ok());
        }
        let sockets = read("/proc/net/unix").unwrap_or_default();
        let sockets = String::from_utf8_lossy(&sockets);
        let under = |limit: &Limit| {
            let prefix = format!(" @{NOTICE_PREFIX}.{}.", limit.scope);
            let names = sockets.lines().filter_map(|line| line.split_once(&prefix));
            let mut reserved: Vec<u64> =
                names.filter_map(|(_, name)| name.split('.').next()?.parse().ok()).collect();
            if reserved.is_empty() || self.notices[&limit.scope].is_none() {
                reserved.push(own);
            }
            reserved.iter().fold(limit.bytes, |rest, &bytes| rest.saturating_sub(bytes))
                / 2
                / reserved.len() as u64
        };
        let in_container = plan.container.map(|bytes| bytes.saturating_sub(own) / 2);
        limits.iter().map(under).chain(in_container).min().unwrap_or(0)
    }
}

fn post(scope: u64, reserved: u64) -> std::io::Result<UnixDatagram> {
    let name = format!("{NOTICE_PREFIX}.{scope}.{reserved}.{:x}", RandomState::new().hash_one(scope));
    let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    socket.shutdown(Shutdown::Both).map(|()| socket)
}
