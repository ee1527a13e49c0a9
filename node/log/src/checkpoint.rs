//! Frees journal files, by saying again in newer ones whatever the older ones are still needed for.
//!
//! A checkpoint goes partition by partition among ordinary commits, and stops nothing. A long tail is padded and
//! synced into its segment. A short one is copied forward, so that a thousand quiet partitions cost no thousand syncs.

use std::cell::Cell;
use std::rc::Rc;

use firn_io::{Class, Permits, Signal, now, spawn_in, yield_if_needed};
use futures_util::{StreamExt, stream};

use crate::journal::Entry;
use crate::log::Log;
use crate::partition::Partition;

/// Partitions whose sync is asked for at once.
const CONCURRENT_SYNCS: usize = 4;
/// The most that a checkpoint adds to one commit, give or take a partition, as appends wait behind it.
const BURST_BYTES: u64 = 64 << 10;

pub(crate) struct Checkpoints {
    has_started: Cell<bool>,
    /// The journal's position when the last one ended.
    last_position: Cell<u64>,
    due: Signal,
    turn: Permits,
}

impl Default for Checkpoints {
    fn default() -> Self {
        Self {
            has_started: Cell::new(false),
            last_position: Cell::new(0),
            due: Signal::default(),
            turn: Permits::new(1),
        }
    }
}

impl Checkpoints {
    pub fn has_started(&self) -> bool {
        self.has_started.get()
    }
}

impl Log {
    fn checkpoints_behind(&self) -> u64 {
        (self.journal.position() - self.checkpoints.last_position.get())
            / self.options.settings.checkpoint_bytes.bytes()
    }

    /// Appends are outrunning checkpoints, and must slow down or the journal would grow without bound.
    pub(crate) fn is_checkpoint_overdue(&self) -> bool {
        self.checkpoints_behind() >= 3
    }

    /// The next checkpoint is due before this one has ended.
    pub(crate) fn is_checkpoint_late(&self) -> bool {
        self.checkpoints_behind() >= 2
    }

    pub(crate) fn checkpoint_if_due(&self) {
        if self.checkpoints_behind() >= 1 {
            self.checkpoints.due.notify();
        }
    }

    pub(crate) fn start_checkpoints(self: &Rc<Self>) {
        self.checkpoints.has_started.set(true);
        let this = self.clone();
        spawn_in(Class::Background, async move {
            loop {
                this.checkpoints.due.until(|| this.checkpoints_behind() >= 1).await;
                this.checkpoint().await;
            }
        });
    }

    pub(crate) async fn checkpoint(self: &Rc<Self>) {
        let _turn = self.checkpoints.turn.acquire(1).await;
        let (started, position) = (now(), self.journal.position());
        let generation = position / self.journal.files.file_bytes;

        let (mut long, mut settled) = (Vec::new(), self.journal.end());
        let mut pace = async || {
            if self.journal.end().bytes_since(settled) >= BURST_BYTES {
                self.settle().await;
                settled = self.journal.end();
            }
            yield_if_needed().await;
        };
        for partition in self.partitions() {
            if partition.state.borrow().has_short_tail() {
                self.restate(&partition);
                self.copy_tail(&partition);
                pace().await;
            } else {
                long.push(partition);
            }
        }
        let mut synced = stream::iter(&long).map(|partition| self.sync(partition)).buffered(CONCURRENT_SYNCS);
        while let Some(partition) = synced.next().await {
            self.restate(partition);
            pace().await;
        }
        let tables = self.tables.borrow().clone();
        // A table that has been emptied stays known, as a copy of it elsewhere may still have records.
        for (&table, _) in tables.iter().filter(|(_, records)| records.is_empty()) {
            self.journal.append(&Entry::Keyed { table, key: Default::default(), value: None });
        }
        for (table, key) in tables.iter().flat_map(|(table, records)| records.keys().map(|key| (*table, key))) {
            // Looked up again, as it may have changed while this task waited.
            let value = self.tables.borrow().get(&table).and_then(|records| records.get(key).cloned());
            self.journal.append(&Entry::Keyed { table, key: key.clone(), value });
            pace().await;
        }

        self.journal.append(&Entry::Checkpoint { generation, position: Some(position) });
        self.settle().await;
        self.journal.files.release_before(generation);
        self.checkpoints.last_position.set(self.journal.position());
        self.metrics.checkpoint_latency.record(started.elapsed());
        self.acknowledge();
    }

    /// Waits until the partition's files hold every frame that it has now.
    async fn sync<'a>(self: &Rc<Self>, partition: &'a Rc<Partition>) -> &'a Rc<Partition> {
        let end_offset = partition.state.borrow().next_offset;
        partition.wants_synced.set(end_offset);
        self.write_if_due(partition);
        let is_over = || partition.is_dropped.get() || partition.state.borrow().synced_offset() >= end_offset;
        self.write_behind.progress.until(is_over).await;
        partition
    }

    fn restate(&self, partition: &Partition) {
        if !partition.is_dropped.get() {
            self.journal.append(&Entry::State { partition: partition.id(), state: partition.state.borrow().encode() });
        }
    }

    fn copy_tail(&self, partition: &Partition) {
        let state = partition.state.borrow();
        for placed in state.tail.from(state.synced_offset()) {
            let (follows, frame) = (placed.follows, placed.frame.clone());
            self.journal.append(&Entry::Append { partition: partition.id(), follows, frame });
        }
    }
}
