//! Switches of the kernel: clock speed, huge pages, sockets and io_uring.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::cores::{self, Cores};
use crate::report::Row;
use crate::system::System;

pub fn governor(system: &System, shards: &Cores) -> Row {
    const ID: &str = "cpu.governor";
    let mut users: BTreeMap<String, Cores> = BTreeMap::new();
    // Several cores can share one policy.
    let mut slow_policies = BTreeSet::new();
    for &core in shards {
        let Some(policy) = system.resolve(format!("/sys/devices/system/cpu/cpu{core}/cpufreq")) else { continue };
        let Some(governor) = system.value(policy.join("scaling_governor")) else { continue };
        if governor != "performance" {
            slow_policies.insert(policy);
        }
        users.entry(governor).or_default().insert(core);
    }
    if users.is_empty() {
        return Row::not_applicable(ID, "The kernel does not control the clock speed, as in most virtual machines.");
    }
    let found: Vec<String> = users.iter().map(|(name, cores)| format!("{name} on {}", cores::show(cores))).collect();
    let why = "Other governors slow a core while its shard waits, and the next request pays for it.";
    let changes = slow_policies.iter().map(|policy| (policy.join("scaling_governor"), "performance".to_owned()));
    Row::new(ID, found.join("; "), "performance", why).needing(changes)
}

pub fn huge_pages(system: &System) -> [Row; 2] {
    let directory = Path::new("/sys/kernel/mm/transparent_hugepage");
    let row = |name: &str, advised: &str, why: &str| {
        let (id, path) = (format!("hugepages.{name}"), directory.join(name));
        let Some(found) = system.value(&path) else {
            return Row::not_applicable(id, "This kernel has no transparent huge pages.");
        };
        let change = (found != advised && found != "never").then(|| (path, advised.to_owned()));
        Row::new(id, found, format!("{advised} or never"), why).needing(change)
    };
    let enabled = row("enabled", "madvise", "With `always`, any first touch of memory can stop to clear 2 MiB.");
    let defrag = match enabled.found.as_str() {
        "never" => Row::not_applicable("hugepages.defrag", "Transparent huge pages are off."),
        _ => row("defrag", "defer", "Otherwise a page fault can stall a shard while the kernel compacts memory."),
    };
    [enabled, defrag]
}

pub fn sockets(system: &System) -> [Row; 4] {
    const BUFFER_BYTES: u64 = 16 << 20;
    const BACKLOG: u64 = 4096;
    let least = |name: &str, floor: u64, why: &str| at_least(system, name, floor, why);
    [
        least("net.ipv4.tcp_rmem", BUFFER_BYTES, "The last number caps what a producer has in flight on a connection."),
        least("net.ipv4.tcp_wmem", BUFFER_BYTES, "The last number caps what is in flight to a consumer or the bucket."),
        least("net.core.somaxconn", BACKLOG, "It caps the listener's queue, which fills when all clients reconnect."),
        least("net.ipv4.tcp_max_syn_backlog", BACKLOG, "It caps the connections that are still shaking hands."),
    ]
}

/// Raises the last number of a sysctl to `floor`, and keeps the others.
fn at_least(system: &System, name: &str, floor: u64, why: &str) -> Row {
    let path = Path::new("/proc/sys").join(name.replace('.', "/"));
    let found = system.value(&path).unwrap_or_default();
    let (others, last) = found.split_at(found.rfind(' ').map_or(0, |space| space + 1));
    let Ok(last) = last.parse::<u64>() else {
        return Row::not_applicable(name, "This kernel or network namespace does not show it.");
    };
    let advised = format!("{others}{floor}");
    Row::new(name, &found, format!("{advised} or more"), why).needing((last < floor).then_some((path, advised)))
}

pub fn io_uring(system: &System) -> Row {
    const WHY: &str = "The node does all its I/O through io_uring, and does not start without it.";
    let path = PathBuf::from("/proc/sys/kernel/io_uring_disabled");
    let switch = system.value(&path);
    let group = system.value("/proc/sys/kernel/io_uring_group").filter(|group| group != "-1");
    let row = |found: &str| Row::new("io_uring", found, "available", WHY);
    let allowed = match (switch.as_deref(), group) {
        (None | Some("0"), _) => "available".to_owned(),
        (Some("1"), Some(group)) => format!("available to group {group}"),
        (Some(value), _) => {
            return row(&format!("kernel.io_uring_disabled is {value}")).needing([(path, "0".to_owned())]);
        }
    };
    if !system.is_running_host() {
        return row(&format!("{allowed}, going by the sysctl alone"));
    }
    // Only a trial shows a seccomp filter or a kernel that was built without it.
    match firn_io::run_unpinned(|| async {}) {
        Ok(()) => row(&allowed),
        Err(error) => row(&error.to_string()).manual_if(true),
    }
}
