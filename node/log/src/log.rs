//! One shard's log: its partitions, and the journal, caches and tasks that they share.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use firn_io::{Class, Disk, DiskError, Signal, Space, align_up, spawn, spawn_in};
use firn_metrics::Registry;
use firn_records::{Offset, PartitionId};

use crate::JOURNAL_FOLDER;
use crate::append::Acknowledgements;
use crate::checkpoint::Checkpoints;
use crate::journal::{Entry, Files, Journal, JournalId};
use crate::keyed::Tables;
use crate::metrics::LogMetrics;
use crate::partition::{Partition, State};
use crate::read::Reads;
use crate::recovery::Recovered;
use crate::reserve::{FullShards, Reserve};
use crate::segment::SegmentId;
use crate::segment_files::SegmentFiles;
use crate::settings::{LogBudget, LogSettings};
use crate::write_behind::WriteBehind;

#[derive(Clone)]
pub struct LogOptions {
    pub disk: Disk,
    /// The data directory.
    pub root: PathBuf,
    pub settings: LogSettings,
    pub budget: LogBudget,
    /// One for all shards.
    pub full_shards: FullShards,
}

pub struct Log {
    pub(crate) options: LogOptions,
    pub(crate) metrics: LogMetrics,
    pub(crate) journal: Journal,
    pub(crate) files: SegmentFiles,
    pub(crate) partitions: RefCell<BTreeMap<PartitionId, Rc<Partition>>>,
    pub(crate) tables: RefCell<Tables>,
    pub(crate) acknowledgements: Acknowledgements,
    pub(crate) write_behind: WriteBehind,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) reads: Reads,
    pub(crate) reserve: Reserve,
    pub(crate) is_closed: Cell<bool>,
    /// At least as many as all partitions remember.
    pub(crate) producers: Cell<usize>,
    /// Partitions with a newly sealed segment that nobody has been told of.
    pub(crate) newly_sealed: RefCell<BTreeSet<PartitionId>>,
    pub(crate) sealed: Signal,
}

impl Log {
    /// Starts a new journal that holds all of `recovered`, durably. It counts once it is on the [`crate::Roster`], and
    /// until then nothing may be appended or trimmed.
    pub async fn open(options: LogOptions, recovered: Recovered, metrics: &Registry) -> Result<Rc<Self>, DiskError> {
        let LogOptions { disk, root, settings, budget, full_shards } = options.clone();
        let file_bytes = align_up(settings.journal_file_bytes.bytes());
        let cycle_bytes = settings.checkpoint_bytes.bytes() * 3 / 2;
        let files = Files::create(disk.clone(), root.join(JOURNAL_FOLDER), file_bytes, cycle_bytes).await?;
        let adopt = |(id, state)| (id, Partition::new(id, &root, state));
        let partitions: BTreeMap<_, _> =
            recovered.partitions.into_iter().map(|each| adopt((each.id, each.state))).collect();
        let unwritten = partitions.values().map(|partition| partition.state.borrow().tail.unwritten_bytes());
        let log = Rc::new(Self {
            metrics: LogMetrics::new(metrics),
            journal: Journal::new(files, disk.clone()),
            files: SegmentFiles::new(disk, budget.open_files),
            write_behind: WriteBehind::new(unwritten.sum()),
            partitions: RefCell::new(partitions),
            tables: RefCell::new(recovered.tables),
            acknowledgements: Acknowledgements::default(),
            checkpoints: Checkpoints::default(),
            reads: Reads::new(&budget),
            reserve: Reserve::new(full_shards),
            is_closed: Cell::new(false),
            producers: Cell::new(0),
            newly_sealed: RefCell::default(),
            sealed: Signal::default(),
            options,
        });
        log.limit_producers();
        log.metrics.tail_cache_capacity_bytes.set(budget.tail_cache_bytes as i64);
        let this = log.clone();
        spawn(async move { this.journal.run(&this.metrics, |durable| this.on_commit(durable)).await });
        let this = log.clone();
        spawn_in(Class::Background, async move {
            // Before the hand-over a spare is made only when it is needed, as the old journals' files are about to be free.
            let is_frugal = || this.reserve.is_full() || !this.checkpoints.has_started();
            this.journal.files.run(is_frugal, |error| this.reserve.note(error)).await;
        });
        log.checkpoint().await;
        log.journal.vouch().await;
        Ok(log)
    }

    /// This log's line on the roster.
    pub fn journal(&self) -> (JournalId, u64) {
        (self.journal.files.id, self.journal.files.file_bytes)
    }

    /// Begins normal work, once the roster names this log. `old_files` are its share of the journals that it replaced.
    pub fn start(self: &Rc<Self>, old_files: Vec<PathBuf>) {
        self.start_checkpoints();
        self.journal.files.inherit(old_files);
        spawn_in(Class::Background, self.clone().relieve_pressure());
        let this = self.clone();
        spawn_in(Class::Background, async move {
            let LogOptions { root, settings, budget, .. } = &this.options;
            let reserve_bytes = settings.reserve_bytes.bytes() + budget.unwritten_bytes as u64;
            let path = root.join(JOURNAL_FOLDER).join(format!("{}.reserve", this.journal.files.id));
            this.reserve.keep(&this, path, reserve_bytes).await;
        });
    }

    /// Refuses further appends and checkpoints, so that the next start has little to replay.
    pub async fn close(self: &Rc<Self>) {
        self.is_closed.set(true);
        if !self.reserve.is_full() {
            self.checkpoint().await;
        }
        self.journal.vouch().await;
    }

    pub fn partitions(&self) -> Vec<Rc<Partition>> {
        self.partitions.borrow().values().cloned().collect()
    }

    /// The partition, new and empty if it was not there. It costs no file until its first segment is written.
    pub fn ensure_partition(&self, id: PartitionId, folder: &str) -> Rc<Partition> {
        let create = || {
            let state = State::new(folder.to_owned());
            self.journal.append(&Entry::State { partition: id, state: state.encode() });
            Partition::new(id, &self.options.root, state)
        };
        self.partitions.borrow_mut().entry(id).or_insert_with(create).clone()
    }

    /// The data directory, and the room on its disk.
    pub async fn space(&self) -> (PathBuf, Result<Space, DiskError>) {
        (self.options.root.clone(), self.options.disk.space(&self.options.root).await)
    }

    /// The room that what has been appended has yet to take, in segments and in new journal files.
    pub(crate) fn owed_bytes(&self) -> u64 {
        self.write_behind.unwritten_bytes() as u64
            + self.journal.position().saturating_sub(self.journal.files.ready_end())
    }

    /// Whether appends are refused for lack of room. Keyed records can still be put.
    pub fn is_disk_full(&self) -> bool {
        self.reserve.is_full()
    }

    /// The room on the disk as of about a second ago.
    pub fn last_space(&self) -> Option<Space> {
        self.reserve.last_space.get()
    }

    /// Waits until every change so far is durable.
    pub async fn settle(&self) {
        self.journal.settle().await;
    }

    /// How long the journal write in flight has taken so far.
    pub fn commit_busy_for(&self) -> Duration {
        self.journal.busy_for()
    }

    /// Waits for a segment to be sealed, and returns its partition.
    pub async fn next_sealed(&self) -> PartitionId {
        loop {
            if let Some(id) = self.newly_sealed.borrow_mut().pop_first() {
                return id;
            }
            self.sealed.notified().await;
        }
    }

    /// Moves the start of the log up to `start`, durably, and returns where it then is. The segments stay.
    pub async fn move_start(&self, partition: &Partition, start: Offset) -> Offset {
        let (bounds, local) = (partition.bounds(), Offset(0));
        let start = start.clamp(bounds.start, bounds.end);
        if start > bounds.start {
            partition.state.borrow_mut().trim(start, local);
            self.journal.append(&Entry::Trim { partition: partition.id(), start, local });
        }
        self.settle().await;
        partition.wake_watchers();
        start
    }

    /// Moves the start of the log up to `start`, and removes the sealed local segments that end by `local` or `start`.
    pub async fn trim(&self, partition: &Partition, start: Offset, local: Offset) -> Result<(), DiskError> {
        let start = start.min(partition.bounds().end);
        let local = local.max(start).min(partition.sealed_offset());
        let dropped = partition.state.borrow_mut().trim(start, local);
        self.journal.append(&Entry::Trim { partition: partition.id(), start, local });
        self.settle().await;
        partition.wake_watchers();
        self.remove_segments(partition, &dropped).await
    }

    /// Removes the files of segments that the journal has durably given up.
    pub(crate) async fn remove_segments(&self, partition: &Partition, segments: &[SegmentId]) -> Result<(), DiskError> {
        // One that stays behind is removed by the next start, and must not keep the others.
        let mut outcome = Ok(());
        for segment in segments {
            self.reads.forget(segment.key(partition.id()));
            outcome = outcome.and(self.files.remove(partition, segment).await);
            partition.state.borrow_mut().passing.remove(&segment.owner());
        }
        outcome
    }
}
