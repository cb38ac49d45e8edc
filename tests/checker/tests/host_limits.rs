//! The kernel's memory limits, as containers and schedulers lay them out.

use std::fs::{create_dir_all, remove_dir_all, write};
use std::path::Path;

use rmm_core::host_limits;

const GIB: u64 = 1 << 30;

/// Returns each limit's size and what is available, in GiB, on a machine of 64 GiB.
fn limits(name: &str, files: &[(&str, String)]) -> Vec<(u64, u64)> {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let machine = ("proc/meminfo", format!("MemTotal:  {} kB\nMemAvailable:  {} kB\n", 64 << 20, 50 << 20));
    for (file, text) in files.iter().chain([&machine]) {
        create_dir_all(root.join(file).parent().unwrap()).unwrap();
        write(root.join(file), text).unwrap();
    }
    let found = host_limits::read(&root);
    remove_dir_all(root).unwrap();
    found.iter().map(|limit| (limit.bytes / GIB, limit.available / GIB)).collect()
}

fn gib(count: u64) -> String {
    format!("{}\n", count * GIB)
}

#[test]
fn version_2_in_a_container_counts_page_cache_as_available() {
    let files = [
        ("proc/self/cgroup", "0::/\n".into()),
        ("sys/fs/cgroup/memory.max", gib(16)),
        ("sys/fs/cgroup/memory.high", "max\n".into()),
        ("sys/fs/cgroup/memory.current", gib(15)),
        (
            "sys/fs/cgroup/memory.stat",
            format!("file {}inactive_file {}active_file {}", gib(9), gib(4), gib(2)),
        ),
    ];
    assert_eq!(limits("container-2", &files), [(64, 50), (16, 7)]);
}

#[test]
fn every_group_above_the_process_counts() {
    let files = [
        ("proc/self/cgroup", "0::/yarn/job:1/task\n".into()),
        ("sys/fs/cgroup/yarn/job:1/task/memory.max", "max\n".into()),
        ("sys/fs/cgroup/yarn/job:1/memory.max", gib(12)),
        ("sys/fs/cgroup/yarn/job:1/memory.high", gib(10)),
        ("sys/fs/cgroup/yarn/memory.max", gib(40)),
        ("sys/fs/cgroup/yarn/memory.current", gib(39)),
    ];
    assert_eq!(limits("nested", &files), [(64, 50), (10, 10), (40, 1)]);
}

#[test]
fn version_1_is_found_under_the_name_that_the_host_has_for_it() {
    let files = [
        ("proc/self/cgroup", "5:cpu,cpuacct:/docker/c0ffee\n4:memory:/docker/c0ffee\n0::/\n".into()),
        ("sys/fs/cgroup/memory/memory.limit_in_bytes", gib(8)),
        ("sys/fs/cgroup/memory/memory.usage_in_bytes", gib(6)),
        ("sys/fs/cgroup/memory/memory.stat", format!("inactive_file 0\ntotal_inactive_file {}", gib(1))),
    ];
    assert_eq!(limits("container-1", &files), [(64, 50), (8, 3)]);
}

#[test]
fn a_group_without_a_limit_leaves_the_machine() {
    let files = [
        ("proc/self/cgroup", "4:memory:/\n".into()),
        ("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n".into()),
    ];
    assert_eq!(limits("unlimited", &files), [(64, 50)]);
}
