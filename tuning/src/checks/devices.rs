//! The disks beneath a mount, and their queues.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::filesystem::Mount;
use crate::report::Row;
use crate::system::System;

/// The sysfs directories of the whole disks, through partitions and any stack of device-mapper and md.
pub fn beneath(system: &System, mount: &Mount) -> Vec<PathBuf> {
    // btrfs gives its mounts a number that belongs to no device.
    let by_source = || {
        let node = system.resolve(Some(&mount.source).filter(|source| source.starts_with("/dev/"))?)?;
        system.resolve(Path::new("/sys/class/block").join(node.file_name()?))
    };
    let top = system.resolve(format!("/sys/dev/block/{}", mount.device_number)).or_else(by_source);
    let (mut pending, mut seen, mut disks) = (Vec::from_iter(top), BTreeSet::new(), Vec::new());
    while let Some(mut device) = pending.pop() {
        if system.value(device.join("partition")).is_some() {
            device.pop();
        }
        if seen.insert(device.clone()) {
            let lower = device.join("slaves");
            match &system.list(&lower)[..] {
                [] => disks.push(device),
                names => pending.extend(names.iter().filter_map(|name| system.resolve(lower.join(name)))),
            }
        }
    }
    disks.sort();
    disks
}

pub fn name_of(disk: &Path) -> String {
    disk.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn rows(system: &System, disks: &[PathBuf]) -> Vec<Row> {
    if disks.is_empty() {
        let why = "No visible block device holds the data directory.";
        return ["disk.scheduler", "disk.write_cache"].map(|id| Row::not_applicable(id, why)).into();
    }
    disks.iter().flat_map(|disk| [scheduler(system, disk), write_cache(system, disk)]).collect()
}

fn scheduler(system: &System, disk: &Path) -> Row {
    let (name, path) = (name_of(disk), disk.join("queue/scheduler"));
    let id = format!("disk.scheduler.{name}");
    let Some(found) = system.value(&path) else { return Row::not_applicable(id, "This device has no scheduler.") };
    // Virtual disks claim to rotate whatever is behind them.
    let is_virtual = name.starts_with("vd") || name.starts_with("xvd");
    if !is_virtual && system.value(disk.join("queue/rotational")).as_deref() == Some("1") {
        return Row::note(id, found, "A rotating disk gains from a scheduler, but commits on it take milliseconds.");
    }
    let change = (found != "none").then(|| (path, "none".to_owned()));
    let why = "The node's I/O gate already rations the device; a scheduler adds a lock and can hold a commit back.";
    Row::new(id, found, "none", why).needing(change)
}

/// Never set: writing this file changes only the kernel's belief, and would stop the flushes that a cache needs.
fn write_cache(system: &System, disk: &Path) -> Row {
    let id = format!("disk.write_cache.{}", name_of(disk));
    let Some(mode) = system.value(disk.join("queue/write_cache")) else {
        return Row::not_applicable(id, "This device does not say whether it has a cache.");
    };
    let has_fua = system.value(disk.join("queue/fua")).as_deref() == Some("1");
    let why = match (mode.as_str(), has_fua) {
        ("write through", _) => {
            "A commit is one write and no flush, which is safe if the device has no volatile cache."
        }
        (_, true) => "A commit is one write that is forced through the device's cache.",
        (_, false) => "A commit is a write and then a flush of the whole cache, background writes included.",
    };
    Row::note(id, format!("{mode}, {}", if has_fua { "FUA" } else { "no FUA" }), why)
}
