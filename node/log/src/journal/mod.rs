//! A shard's journal: a stream of [entries](entry), cut into [commits](commit) that fill a row of equal files.
//!
//! One commit is in flight at a time. It is written with O_DSYNC into blocks that have been written before, so it
//! costs one submission and no filesystem metadata. Meanwhile the next one fills.

mod commit;
mod entry;
mod files;
mod reader;
mod restatement;
mod roster;
mod staging;

use std::cell::{Cell, RefCell};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use firn_io::{Class, Disk, File, Mode, Moment, Signal, fatal, now, timeout};

pub(crate) use self::entry::Entry;
pub(crate) use self::files::Files;
pub(crate) use self::reader::{Reader, Step};
pub(crate) use self::restatement::write_restatement;
pub use self::roster::Roster;
use self::staging::Staging;
use crate::metrics::LogMetrics;

/// After this long without work, an empty commit vouches for the last real one.
const IDLE: Duration = Duration::from_millis(200);

/// Names one journal of one run. It is random, so that neither an old file nor a record's bytes can pass for its commits.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct JournalId(u64);

impl JournalId {
    fn random() -> Self {
        Self(u128::from_le_bytes(firn_io::random_id()) as u64)
    }

    pub fn path(self, directory: &Path, generation: u64) -> PathBuf {
        directory.join(format!("{self}-{generation:010}.journal"))
    }

    /// The journal that a file belongs to, if its name is one that a journal writes.
    pub fn of_file(file_name: &str) -> Option<Self> {
        let id = Self(u64::from_str_radix(file_name.get(..16)?, 16).ok()?);
        let ending = file_name.strip_prefix(&id.to_string())?;
        (matches!(ending, ".draft" | ".reserve") || id.generation_of(file_name).is_some()).then_some(id)
    }

    pub fn generation_of(self, file_name: &str) -> Option<u64> {
        file_name.strip_prefix(&format!("{self}-"))?.strip_suffix(".journal")?.parse().ok()
    }
}

impl fmt::Display for JournalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// A point in the stream of entries: the count of bytes before it.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Ticket(u64);

impl Ticket {
    pub fn bytes_since(self, earlier: Ticket) -> u64 {
        self.0 - earlier.0
    }
}

pub(crate) struct Journal {
    pub files: Files,
    disk: Disk,
    staging: RefCell<Staging>,
    staged: Signal,
    durable: Cell<Ticket>,
    committed: Signal,
    /// When the commit in flight began.
    busy_since: Cell<Option<Moment>>,
    /// The last commit held entries, so damage to it would look like a torn write.
    is_exposed: Cell<bool>,
}

impl Journal {
    pub fn new(files: Files, disk: Disk) -> Self {
        Self {
            staging: RefCell::new(Staging::new(disk.clone(), files.id, files.file_bytes)),
            files,
            disk,
            staged: Signal::default(),
            durable: Cell::default(),
            committed: Signal::default(),
            busy_since: Cell::default(),
            is_exposed: Cell::default(),
        }
    }

    /// Copies the entry into the next commit.
    pub fn append(&self, entry: &Entry) -> Ticket {
        let mut staging = self.staging.borrow_mut();
        staging.begin_entry();
        entry.write(|piece| staging.put(piece));
        self.staged.notify();
        staging.end()
    }

    pub fn end(&self) -> Ticket {
        self.staging.borrow().end()
    }

    pub fn durable(&self) -> Ticket {
        self.durable.get()
    }

    /// How much of the row of files has been used up. Later entries go to this file position or beyond.
    pub fn position(&self) -> u64 {
        self.staging.borrow().position()
    }

    /// Waits until everything appended so far is durable.
    pub async fn settle(&self) {
        let end = self.end();
        self.committed.until(|| self.durable() >= end).await;
    }

    /// Waits until a later commit vouches for everything appended so far.
    pub async fn vouch(&self) {
        self.settle().await;
        self.staging.borrow_mut().stage_empty();
        self.staged.notify();
        self.committed.notified().await;
    }

    pub fn busy_for(&self) -> Duration {
        self.busy_since.get().map_or(Duration::ZERO, Moment::elapsed)
    }

    /// Commits for as long as the shard lives, and calls `on_commit` after each.
    pub async fn run(&self, metrics: &LogMetrics, on_commit: impl Fn(Ticket)) {
        let mut open: Option<(u64, File)> = None;
        loop {
            self.wait_for_work().await;
            let generation = self.staging.borrow().next_generation();
            self.busy_since.set(Some(now()));
            let file = match &open {
                Some((opened, file)) if *opened == generation => file,
                _ => &open.insert((generation, self.open(generation).await)).1,
            };
            let commit = self.staging.borrow_mut().take();
            let size_bytes = commit.buffer.filled_bytes() as u64;
            if let Err(error) = file.write_at(commit.buffer, commit.position, Class::Foreground).await {
                return fatal(format!("{error}; nothing in that write was acknowledged: check the disk, then restart"))
                    .await;
            }
            metrics.commit_latency.record(self.busy_for());
            metrics.journal_bytes.add(size_bytes);
            self.busy_since.set(None);
            self.is_exposed.set(commit.end > self.durable.replace(commit.end));
            on_commit(commit.end);
            self.committed.notify();
        }
    }

    async fn wait_for_work(&self) {
        let has_work = || self.staging.borrow().has_work();
        if !self.is_exposed.get() {
            self.staged.until(has_work).await;
        } else if !has_work() && timeout(IDLE, self.staged.until(has_work)).await.is_none() {
            self.staging.borrow_mut().stage_empty();
        }
    }

    async fn open(&self, generation: u64) -> File {
        let path = self.files.claim(generation).await;
        crate::reserve::persist(|| self.disk.open(&path, Mode::Durable), |_| {}).await
    }
}
