//! What Linux lets this process have: the machine's memory, and the limits of its control groups, in either version.

use std::fs::{metadata, read_to_string};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    /// The same for all processes that share the limit, and 0 for the machine.
    pub scope: u64,
    pub bytes: u64,
    /// What is free, or is page cache that the kernel can take back.
    pub available: u64,
}

/// The files of one version of control groups.
struct Version {
    controller: &'static str,
    mount: &'static str,
    limits: &'static [&'static str],
    usage: &'static str,
    cache: [&'static str; 2],
}

const VERSIONS: [Version; 2] = [
    Version {
        controller: "",
        mount: "sys/fs/cgroup",
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        cache: ["active_file", "inactive_file"],
    },
    Version {
        controller: "memory",
        mount: "sys/fs/cgroup/memory",
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        cache: ["total_active_file", "total_inactive_file"],
    },
];

/// Every limit over this process, with `root` as the file system's. It is empty if there is no `/proc`.
pub fn read(root: &Path) -> Vec<Limit> {
    let meminfo = text(&root.join("proc/meminfo"));
    let kibibytes = |name| field(&meminfo, name).map(|value| value << 10);
    let Some(total) = kibibytes("MemTotal:") else { return Vec::new() };
    let mut limits =
        vec![Limit { scope: 0, bytes: total, available: kibibytes("MemAvailable:").unwrap_or(total) }];
    for line in text(&root.join("proc/self/cgroup")).lines() {
        let [_, controllers, group] = Vec::from_iter(line.splitn(3, ':'))[..] else { continue };
        for version in VERSIONS.iter().filter(|it| controllers.split(',').any(|name| name == it.controller)) {
            // A container may have its own group at the mount, and still be told the host's name for it.
            let groups = Path::new(group.trim_start_matches('/')).ancestors();
            let found = groups.filter_map(|group| version.read(&root.join(version.mount).join(group)));
            limits.extend(found.filter(|limit| limit.bytes < total));
        }
    }
    limits
}

/// Touching more than this would get the process killed instead of an error.
pub fn obtainable() -> u64 {
    read(Path::new("/")).iter().map(|limit| limit.available).min().unwrap_or(u64::MAX)
}

impl Version {
    fn read(&self, group: &Path) -> Option<Limit> {
        let number = |name: &str| text(&group.join(name)).trim().parse::<u64>().ok();
        let bytes = self.limits.iter().filter_map(|name| number(name)).min()?;
        let statistics = text(&group.join("memory.stat"));
        let cache: u64 = self.cache.iter().filter_map(|name| field(&statistics, name)).sum();
        let used = number(self.usage).unwrap_or(0).saturating_sub(cache);
        Some(Limit { scope: metadata(group).ok()?.ino(), bytes, available: bytes.saturating_sub(used) })
    }
}

fn text(file: &Path) -> String {
    read_to_string(file).unwrap_or_default()
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next() == Some(name)).then(|| words.next()?.parse().ok())?
    })
}
