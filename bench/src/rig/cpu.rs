//! Processor time and memory, from `/proc`.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::Serialize;

use crate::Result;

/// The unit of `stat`, which Linux fixes for user space whatever its own tick is.
const TICK_SECONDS: f64 = 0.01;
const KERNEL_THREAD_FLAG: u64 = 0x0020_0000;

/// Seconds of processor time between two moments.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Spent {
    pub wall_seconds: f64,
    /// Every thread of the server, io_uring's workers among them.
    pub process_seconds: f64,
    /// The part of that in a JVM's compiler threads.
    pub compiler_seconds: f64,
    /// Every kernel thread, and the thread that called `sync`.
    pub kernel_seconds: f64,
    /// Children of the benchmark that ended meanwhile.
    pub client_seconds: f64,
    /// Processes that have no part in the run.
    pub bystander_seconds: f64,
}

impl Spent {
    pub fn server_seconds(&self) -> f64 {
        self.process_seconds + self.kernel_seconds
    }

    pub fn compiler_share(&self) -> f64 {
        self.compiler_seconds / self.server_seconds()
    }
}

pub struct Meter {
    server: u32,
    start: Snapshot,
    sync_seconds: f64,
}

impl Meter {
    pub fn start(server: u32) -> Result<Self> {
        Ok(Self { server, start: Snapshot::take(server)?, sync_seconds: 0.0 })
    }

    /// Writes out the page cache at the server's expense: what it has left there is work that it has only put off.
    pub fn sync(&mut self) {
        let own_seconds = || run_seconds(Path::new("/proc/thread-self")).unwrap_or_default();
        let before = own_seconds();
        rustix::fs::sync();
        self.sync_seconds += own_seconds() - before;
    }

    pub fn stop(self) -> Result<Spent> {
        let spent = Snapshot::take(self.server)?.since(&self.start);
        Ok(Spent { kernel_seconds: spent.kernel_seconds + self.sync_seconds, ..spent })
    }
}

/// Seconds by thread or process id.
type Clocks = HashMap<u32, f64>;

#[derive(Default)]
struct Snapshot {
    at: Option<Instant>,
    threads: Clocks,
    compilers: Clocks,
    kernel: Clocks,
    bystanders: Clocks,
    process_seconds: f64,
    children_seconds: f64,
}

impl Snapshot {
    fn take(server: u32) -> Result<Self> {
        let mut snapshot = Self { at: Some(Instant::now()), ..Self::default() };
        for (id, path, stat) in tasks(Path::new("/proc"))? {
            if id == server {
                snapshot.process_seconds = stat.seconds;
            } else if id == std::process::id() {
                snapshot.children_seconds = stat.children_seconds;
            } else if stat.is_kernel_thread {
                snapshot.kernel.insert(id, run_seconds(&path).unwrap_or(stat.seconds));
            } else {
                snapshot.bystanders.insert(id, stat.seconds);
            }
        }
        for (id, path, stat) in tasks(Path::new(&format!("/proc/{server}/task")))? {
            let seconds = run_seconds(&path).unwrap_or(stat.seconds);
            snapshot.threads.insert(id, seconds);
            if stat.name.contains("CompilerThre") {
                snapshot.compilers.insert(id, seconds);
            }
        }
        Ok(snapshot)
    }

    fn since(&self, start: &Self) -> Spent {
        // Threads' clocks are exact but go with their threads. The process's keeps those, in two rounded parts.
        let (exact, rounded) = (growth(&start.threads, &self.threads), self.process_seconds - start.process_seconds);
        Spent {
            wall_seconds: self.at.zip(start.at).map_or(0.0, |(end, start)| (end - start).as_secs_f64()),
            process_seconds: if rounded > exact + 2.0 * TICK_SECONDS { rounded } else { exact },
            compiler_seconds: growth(&start.compilers, &self.compilers),
            kernel_seconds: growth(&start.kernel, &self.kernel),
            client_seconds: self.children_seconds - start.children_seconds,
            bystander_seconds: growth(&start.bystanders, &self.bystanders),
        }
    }
}

fn growth(before: &Clocks, after: &Clocks) -> f64 {
    after.iter().fold(0.0, |sum, (id, seconds)| sum + (seconds - before.get(id).unwrap_or(&0.0)).max(0.0))
}

/// The numbered entries of a folder of `/proc`, less those that end while it is read.
fn tasks(folder: &Path) -> Result<impl Iterator<Item = (u32, PathBuf, Stat)>> {
    Ok(fs::read_dir(folder)?.flatten().filter_map(|entry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        Some((id, entry.path(), Stat::parse(&fs::read_to_string(entry.path().join("stat")).ok()?)?))
    }))
}

fn run_seconds(task: &Path) -> Option<f64> {
    let text = fs::read_to_string(task.join("schedstat")).ok()?;
    Some(text.split(' ').next()?.parse::<u64>().ok()? as f64 / 1e9)
}

#[derive(Debug, PartialEq)]
struct Stat {
    name: String,
    is_kernel_thread: bool,
    seconds: f64,
    children_seconds: f64,
}

impl Stat {
    fn parse(line: &str) -> Option<Self> {
        let (name, rest) = line.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_whitespace().collect();
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            name: name.to_owned(),
            is_kernel_thread: field(9)? & KERNEL_THREAD_FLAG != 0,
            seconds: (field(14)? + field(15)?) as f64 * TICK_SECONDS,
            children_seconds: (field(16)? + field(17)?) as f64 * TICK_SECONDS,
        })
    }
}

/// A size that a file such as `/proc/meminfo` gives in KiB.
pub fn mebibytes(path: &str, key: &str) -> Result<f64> {
    let text = fs::read_to_string(path)?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')?.strip_suffix("kB"));
    Ok(kibibytes.ok_or_else(|| format!("{path} has no {key}"))?.trim().parse::<f64>()? / 1024.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_spaces_and_brackets_does_not_shift_the_fields() {
        let stat = Stat::parse("7 (a) b (c) S 1 7 7 0 -1 4194560 9 9 0 0 150 50 300 100 20 0 1 0 5").unwrap();
        let expected = Stat { name: "a) b (c".into(), is_kernel_thread: false, seconds: 2.0, children_seconds: 4.0 };
        assert_eq!(stat, expected);
        assert_eq!(Stat::parse("7 (cut) S 1 7"), None);
    }

    #[test]
    fn kernel_threads_are_told_by_their_flag() {
        let stat = Stat::parse("9 (kworker/0:1-dio/vda) I 2 0 0 0 -1 69238880 0 0 0 0 0 25 0 0 20 0 1 0 5").unwrap();
        assert_eq!((stat.is_kernel_thread, stat.seconds), (true, 0.25));
    }

    fn snapshot(threads: &[(u32, f64)], process_seconds: f64) -> Snapshot {
        Snapshot { threads: threads.iter().copied().collect(), process_seconds, ..Snapshot::default() }
    }

    #[test]
    fn a_thread_that_starts_counts_in_full_and_rounding_is_ignored() {
        let spent = snapshot(&[(1, 1.25), (2, 0.5)], 1.76).since(&snapshot(&[(1, 1.0)], 1.0));
        assert_eq!(spent.process_seconds, 0.75);
    }

    #[test]
    fn a_thread_that_ends_still_counts() {
        let spent = snapshot(&[(1, 1.25)], 5.0).since(&snapshot(&[(1, 1.0), (2, 2.0)], 3.0));
        assert_eq!(spent.process_seconds, 2.0);
    }
}
