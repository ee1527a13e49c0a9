//! One group's committed offsets.

use std::collections::BTreeMap;

use firn_records::{PartitionId, TopicId};

use crate::context::COPIES;

/// An entry here and one in the table, with its key and envelope.
const OFFSET_BYTES: usize = 320;

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Committed {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
    pub(crate) commit_ms: i64,
    /// Set if the client chose its own retention.
    pub(crate) expire_ms: Option<i64>,
}

#[derive(Default)]
pub struct Offsets {
    entries: BTreeMap<PartitionId, Committed>,
    metadata_bytes: usize,
    pub(crate) unsaved: Vec<PartitionId>,
}

/// `key_bytes` is what the group's id adds to a record.
pub(crate) fn offset_bytes(key_bytes: usize, metadata: &str) -> usize {
    OFFSET_BYTES + key_bytes + COPIES * metadata.len()
}

impl Offsets {
    pub fn get(&self, partition: PartitionId) -> Option<&Committed> {
        self.entries.get(&partition)
    }

    /// By topic, and then by index.
    pub fn iter(&self) -> impl Iterator<Item = (PartitionId, &Committed)> {
        self.entries.iter().map(|(partition, committed)| (*partition, committed))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn size_bytes(&self, key_bytes: usize) -> usize {
        self.entries.len() * offset_bytes(key_bytes, "") + COPIES * self.metadata_bytes
    }

    pub(crate) fn topics(&self) -> impl Iterator<Item = TopicId> {
        let after = |topic: &TopicId| {
            Some(self.entries.range(PartitionId { topic: *topic, index: u32::MAX }..).next()?.0.topic)
        };
        std::iter::successors(self.entries.keys().next().map(|partition| partition.topic), after)
    }

    pub(crate) fn set(&mut self, partition: PartitionId, committed: Committed) {
        self.metadata_bytes += committed.metadata.len();
        self.metadata_bytes -= self.entries.insert(partition, committed).map_or(0, |old| old.metadata.len());
        self.unsaved.push(partition);
    }

    pub(crate) fn remove(&mut self, partition: PartitionId) {
        if let Some(old) = self.entries.remove(&partition) {
            self.metadata_bytes -= old.metadata.len();
            self.unsaved.push(partition);
        }
    }

    pub(crate) fn remove_where(&mut self, is_gone: impl Fn(PartitionId, &Committed) -> bool) {
        for (partition, old) in self.entries.extract_if(.., |partition, committed| is_gone(*partition, committed)) {
            self.metadata_bytes -= old.metadata.len();
            self.unsaved.push(partition);
        }
    }
}
