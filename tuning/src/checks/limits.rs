//! The limits on locked memory and open files: those of this process, and those that pam_limits gives a new login.

use std::path::{Path, PathBuf};

use crate::error::TuneError;
use crate::report::{Row, Status};
use crate::system::System;
use crate::text::size;

pub(crate) const LIMITS_DIRECTORY: &str = "/etc/security/limits.d";
const HEADER: &str = "# Written by `firn tune --apply`; `firn tune --revert` removes it.\n";
const UNLIMITED: u64 = u64::MAX;
/// A shard registers up to 10 MiB of buffers, and has its rings besides.
const SHARD_LOCKED_BYTES: u64 = 16 << 20;
const OPEN_FILES: u64 = 1 << 18;

struct Limit {
    /// Its name in limits.conf.
    item: &'static str,
    /// Its name in /proc/self/limits.
    title: &'static str,
    /// The one that binds the node comes first.
    kinds: &'static [&'static str],
    /// What 1 means in limits.conf.
    unit: u64,
    advised: u64,
    show: fn(u64) -> String,
    why: &'static str,
}

pub fn rows(system: &System, shards: usize) -> Result<[Row; 2], TuneError> {
    let in_force = system.require("/proc/self/limits")?;
    let memory = Limit {
        item: "memlock",
        title: "Max locked memory",
        kinds: &["soft", "hard"],
        unit: 1 << 10,
        advised: SHARD_LOCKED_BYTES * shards.max(4) as u64,
        show: size,
        why: "Each shard locks its rings and I/O buffers; without room, it pins pages anew for every request.",
    };
    // A login fails where its limit is above this ceiling.
    let ceiling = system.value("/proc/sys/fs/nr_open").and_then(|text| text.parse().ok());
    let files = Limit {
        item: "nofile",
        title: "Max open files",
        // The node raises its soft limit itself, and a high one breaks programs that use select().
        kinds: &["hard"],
        unit: 1,
        advised: OPEN_FILES.min(ceiling.unwrap_or(UNLIMITED)),
        show: |count| count.to_string(),
        why: "Connections and open segments each take a descriptor, up to the hard limit.",
    };
    Ok([memory, files].map(|limit| limit.row(system, &in_force)))
}

fn number(text: &str) -> Option<u64> {
    if matches!(text, "unlimited" | "infinity" | "-1") { Some(UNLIMITED) } else { text.parse().ok() }
}

impl Limit {
    fn row(&self, system: &System, in_force: &str) -> Row {
        let id = format!("limit.{}", self.item);
        let values = in_force.lines().find_map(|line| line.strip_prefix(self.title)).unwrap_or_default();
        let [soft, hard] = values.split_whitespace().filter_map(number).collect::<Vec<_>>()[..] else {
            return Row::not_applicable(id, "This kernel does not show the limit.");
        };
        let held = |kind: &str| if kind == "soft" { soft } else { hard };
        let found = Some(held(self.kinds[0])).filter(|&value| value != UNLIMITED);
        let found = found.map_or("unlimited".to_owned(), self.show);
        let row = Row::new(id, found, format!("{} or more", (self.show)(self.advised)), self.why);
        let adding = |more: &str, status| Row { why: format!("{} {more}", self.why), status, ..row.clone() };
        let short: Vec<&str> = self.kinds.iter().copied().filter(|kind| held(kind) < self.advised).collect();
        if short.is_empty() {
            return row;
        }
        if system.resolve(LIMITS_DIRECTORY).is_none() {
            return adding(&format!("There is no {LIMITS_DIRECTORY}: set it where the node starts."), Status::Manual);
        }

        let own = Path::new(LIMITS_DIRECTORY).join(format!("99-firn-{}.conf", self.item));
        let mut lines = String::new();
        // The wildcard does not cover root on every distribution.
        for (domain, kind) in ["*", "root"].into_iter().flat_map(|domain| short.iter().map(move |kind| (domain, kind)))
        {
            match self.configured(system, domain, kind) {
                Some((_, value)) if value >= self.advised => {}
                Some((file, _)) if file.starts_with(LIMITS_DIRECTORY) && file > own => {
                    return adding(&format!("{} has the last word: raise it there.", file.display()), Status::Manual);
                }
                _ => {
                    // A line for root outranks the wildcard, so it must not give less than that does.
                    let general = self.configured(system, "*", kind).map_or(0, |(_, value)| value);
                    let value = Some(general.max(self.advised)).filter(|&value| value != UNLIMITED);
                    let value = value.map_or("unlimited".to_owned(), |value| (value / self.unit).to_string());
                    lines += &format!("{domain} {kind} {} {value}\n", self.item);
                }
            }
        }
        if lines.is_empty() {
            return adding("A new login gets enough; a service or container needs its own setting.", Status::Pending);
        }
        let before = system.read(&own).ok().flatten().unwrap_or(HEADER.to_owned());
        row.needing([(own, format!("{}\n{lines}", before.trim_end()))])
    }

    /// The last line for `domain` and its file, in the order that pam_limits reads them.
    fn configured(&self, system: &System, domain: &str, kind: &str) -> Option<(PathBuf, u64)> {
        let names = system.list(LIMITS_DIRECTORY).into_iter().filter(|name| name.ends_with(".conf"));
        let files = names.map(|name| Path::new(LIMITS_DIRECTORY).join(name));
        let value_of = |line: &str| match line.split('#').next()?.split_whitespace().collect::<Vec<_>>()[..] {
            [who, which, item, value] if who == domain && (which == kind || which == "-") && item == self.item => {
                Some(number(value)?.saturating_mul(self.unit))
            }
            _ => None,
        };
        files.rev().chain([PathBuf::from("/etc/security/limits.conf")]).find_map(|file| {
            let value = system.read(&file).ok()??.lines().rev().find_map(value_of)?;
            Some((file, value))
        })
    }
}
