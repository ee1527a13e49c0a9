//! The mount that holds the data directory. Remounting is the operator's business.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::{TuneError, cannot};
use crate::report::Row;
use crate::system::System;

pub struct Mount {
    /// `major:minor`.
    pub device_number: String,
    pub source: String,
    point: PathBuf,
    filesystem: String,
    options: Vec<String>,
}

const HARMFUL_OPTIONS: [(&str, &str); 7] = [
    ("ro", "The node must write."),
    ("nobarrier", "Without barriers a power cut can lose acknowledged records."),
    ("barrier=0", "Without barriers a power cut can lose acknowledged records."),
    ("data=journal", "Journalling data turns direct I/O off and writes everything twice."),
    ("sync", "With `sync`, every background write flushes the device."),
    ("discard", "With `discard`, deleting a segment trims while commits wait: run fstrim on a timer instead."),
    ("strictatime", "With `strictatime`, every read changes an inode: use noatime or relatime."),
];

/// `None` in a chroot that does not see its own mount.
pub fn mount_of(system: &System, data_dir: &Path) -> Result<Option<Mount>, TuneError> {
    match system.locate(data_dir) {
        Ok(found) if !found.is_dir() => Err(ErrorKind::NotADirectory.into()),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
    .map_err(cannot("use the data directory", data_dir))?;
    // A directory that is yet to be made will be on the mount of its nearest parent.
    let resolved = data_dir.ancestors().find_map(|above| {
        let below = data_dir.strip_prefix(above).ok()?;
        Some(system.resolve(above)?.join(below))
    });
    let resolved = resolved.unwrap_or_else(|| data_dir.to_owned());
    let mounts = system.require("/proc/self/mountinfo")?;
    let holders = mounts.lines().filter_map(parse).filter(|mount| resolved.starts_with(&mount.point));
    // Of equals the last wins, as the last mount does.
    Ok(holders.max_by_key(|mount| mount.point.components().count()))
}

fn parse(line: &str) -> Option<Mount> {
    let (of_mount, of_filesystem) = line.split_once(" - ")?;
    let [_, _, device_number, _, point, first, ..] = of_mount.split(' ').collect::<Vec<_>>()[..] else { return None };
    let [filesystem, source, second] = of_filesystem.split(' ').collect::<Vec<_>>()[..] else { return None };
    let mut options: Vec<String> = first.split(',').map(str::to_owned).collect();
    // The kernel shows this one only by the absence of the others.
    if !options.iter().any(|option| option == "noatime" || option == "relatime") {
        options.push("strictatime".to_owned());
    }
    options.extend(second.split(',').filter(|&option| first.split(',').all(|other| other != option)).map(Into::into));
    let (device_number, filesystem) = (device_number.to_owned(), filesystem.to_owned());
    Some(Mount { device_number, source: unescape(source), point: unescape(point).into(), filesystem, options })
}

fn unescape(field: &str) -> String {
    field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

pub fn rows(mount: Option<&Mount>) -> [Row; 2] {
    let [kind_id, options_id] = ["filesystem.type", "filesystem.options"];
    let Some(mount) = mount else {
        return [kind_id, options_id].map(|id| Row::not_applicable(id, "No visible mount holds the data directory."));
    };
    let why = match mount.filesystem.as_str() {
        "tmpfs" | "ramfs" => "These files are in memory: nothing that the node acknowledges is durable.",
        "overlay" => "A container's own layer goes when the container does: mount a volume.",
        "btrfs" | "zfs" | "bcachefs" => "Copy-on-write makes every commit allocate blocks and write metadata.",
        _ => "XFS and ext4 overwrite the journal in place, with asynchronous direct I/O.",
    };
    let found = format!("{} on {}", mount.filesystem, mount.point.display());
    let kind = Row::new(kind_id, found, "xfs or ext4", why).manual_if(!matches!(&*mount.filesystem, "xfs" | "ext4"));

    let harmful = HARMFUL_OPTIONS.into_iter().filter(|(name, _)| mount.options.iter().any(|option| option == name));
    let (names, reasons): (Vec<&str>, Vec<&str>) = harmful.unzip();
    let found = mount.options.join(",");
    let options = if names.is_empty() {
        Row::new(options_id, found, "no change", "None of these weakens durability or delays a commit.")
    } else {
        Row::new(options_id, found, format!("without {}", names.join(", ")), &reasons.join(" ")).manual_if(true)
    };
    [kind, options]
}
