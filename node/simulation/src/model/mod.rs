//! What the clients have been told, and so what the node owes them. It knows nothing of segments, journals or heads.

mod partition;
mod record;
mod retention;

use std::collections::BTreeSet;

use firn_catalog::{Catalog, Topic};
use firn_check::Restored;
use firn_records::{PartitionId, TopicId};

pub use self::partition::{Partition, Producer};
pub use self::record::{Record, Sent};
use crate::rot::Rot;

pub const MAX_PARTITIONS: u32 = 3;

/// Something that only counts up. What a start finds lies between what was acknowledged and what was sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Revision {
    /// The least that a restore finds.
    uploaded: u64,
    pub acknowledged: u64,
    pub sent: u64,
}

impl Revision {
    pub fn find(&mut self, found: u64, what: impl std::fmt::Display) {
        assert!((self.acknowledged..=self.sent).contains(&found), "{what} is at revision {found}, against {self:?}");
        (self.acknowledged, self.sent) = (found, found);
    }
}

/// A topic's revision before its creation, and after its deletion. Each change in between is one more.
pub const ABSENT: u64 = 0;
pub const DELETED: u64 = 999;

/// A setting that no batch here comes near. It carries a topic's number and revision through the catalog.
pub const MARK_KEY: &str = "max.message.bytes";
const MARK_BASE: u64 = 1_000_000;

pub fn mark(number: usize, revision: u64) -> String {
    (MARK_BASE + number as u64 * (DELETED + 1) + revision).to_string()
}

fn read_mark(topic: &Topic) -> (usize, u64) {
    let mark = topic.settings.max_batch_bytes.bytes() - MARK_BASE;
    ((mark / (DELETED + 1)) as usize, mark % (DELETED + 1))
}

#[derive(Clone, Default)]
pub struct TopicModel {
    /// `None` until its creation is known to have happened.
    pub id: Option<TopicId>,
    pub revision: Revision,
    pub partition_count: u32,
    pub partitions: [Partition; MAX_PARTITIONS as usize],
}

impl TopicModel {
    fn is_live(&self) -> bool {
        self.revision.acknowledged != ABSENT && self.revision.sent != DELETED
    }

    pub fn learn(&mut self, topic: &Topic) {
        assert_eq!(*self.id.get_or_insert(topic.id), topic.id, "{} has another id", topic.name);
        assert!(topic.partitions >= self.partition_count, "{} has lost partitions", topic.name);
        self.partition_count = topic.partitions;
    }
}

#[derive(Clone, Default)]
pub struct Model {
    /// By their numbers, which are never used again.
    pub topics: Vec<TopicModel>,
    /// The values of a group's keyed records.
    pub keyed: [Revision; 4],
    pub producer_ids: BTreeSet<i64>,
    /// A restore has begun elsewhere, so the bucket is no longer this node's.
    pub is_superseded: bool,
    /// The bucket may hold objects that an earlier machine never committed.
    pub has_leftovers: bool,
}

impl Model {
    /// The numbers of the topics that are sure to exist.
    pub fn live_topics(&self) -> Vec<usize> {
        (0..self.topics.len()).filter(|&number| self.topics[number].is_live()).collect()
    }

    pub fn partitions(&self) -> Vec<PartitionId> {
        let live =
            self.topics.iter().filter(|topic| topic.is_live()).filter_map(|it| Some((it.id?, it.partition_count)));
        live.flat_map(|(topic, count)| (0..count).map(move |index| PartitionId { topic, index })).collect()
    }

    pub fn deleted(&self) -> impl Iterator<Item = TopicId> {
        self.topics.iter().filter(|topic| topic.revision.acknowledged == DELETED).filter_map(|topic| topic.id)
    }

    pub fn rot(&self) -> impl Iterator<Item = &Rot> {
        self.topics.iter().flat_map(|topic| &topic.partitions).flat_map(|partition| &partition.rot)
    }

    /// A check has found nothing.
    pub fn mark_sound(&mut self) {
        self.has_leftovers = false;
        self.topics.iter_mut().flat_map(|topic| &mut topic.partitions).for_each(|partition| partition.rot.clear());
    }

    fn topic(&mut self, id: TopicId) -> &mut TopicModel {
        self.topics.iter_mut().find(|topic| topic.id == Some(id)).expect("clients use only the model's topics")
    }

    pub fn partition(&mut self, id: PartitionId) -> &mut Partition {
        &mut self.topic(id.topic).partitions[id.index as usize]
    }

    pub fn see_unknown(&mut self, id: PartitionId) {
        assert!(!self.topic(id.topic).is_live(), "the node does not know {id}");
    }

    fn revisions(&mut self) -> impl Iterator<Item = &mut Revision> {
        self.topics.iter_mut().map(|topic| &mut topic.revision).chain(&mut self.keyed)
    }

    pub fn mark_uploaded(&mut self) {
        self.revisions().for_each(|revision| revision.uploaded = revision.acknowledged);
    }

    /// From now on the node owes only what it had put in the bucket.
    pub fn restore(&mut self, restored: &Restored) {
        self.has_leftovers = true;
        self.revisions().for_each(|revision| revision.acknowledged = revision.uploaded);
        for model in &mut self.topics {
            let Some(topic) = model.id else { continue };
            let found = restored.topics.iter().find(|found| found.id == topic);
            if found.is_none() && model.revision.sent == DELETED {
                continue;
            }
            let ranges = found.map_or(&[][..], |found| &found.partitions);
            model.partition_count = ranges.len() as u32;
            for (index, partition) in (0..).zip(&mut model.partitions) {
                let offsets = ranges.get(index as usize).map_or(0..0, |offsets| offsets.start.0..offsets.end.0);
                partition.restore(PartitionId { topic, index }, offsets);
            }
        }
    }

    /// Holds the catalog that a start has found against the changes that were made, and settles those in doubt.
    pub fn find_catalog(&mut self, catalog: &Catalog) {
        for (number, model) in self.topics.iter_mut().enumerate() {
            let topic = catalog.topics().find(|topic| read_mark(topic).0 == number);
            let gone = if model.revision.sent == DELETED { DELETED } else { ABSENT };
            model.revision.find(topic.map_or(gone, |topic| read_mark(topic).1), format_args!("topic {number}"));
            topic.inspect(|topic| model.learn(topic));
            model.partitions.iter_mut().for_each(|partition| partition.producer.is_busy = false);
        }
    }
}
