use firn_records::{PartitionId, TopicId};

use crate::error::TopicError;
use crate::overrides::Overrides;
use crate::settings::TopicSettings;

const MAX_NAME_BYTES: usize = 249;

#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    pub name: String,
    pub id: TopicId,
    pub partitions: u32,
    /// Partitions are numbered through all topics, in the order of their creation. This is partition 0's number, from
    /// which placement follows for any count of shards.
    pub first_ordinal: u64,
    /// The settings that it was given.
    pub overrides: Overrides,
    /// Those, over the node's defaults.
    pub settings: TopicSettings,
    /// Its record stays only as the intent to remove its files and objects.
    pub is_deleted: bool,
}

impl Topic {
    /// `None` if the topic has no such partition.
    pub fn partition(&self, index: u32) -> Option<PartitionId> {
        (index < self.partitions).then_some(PartitionId { topic: self.id, index })
    }

    pub fn partition_ids(&self) -> impl Iterator<Item = PartitionId> + use<> {
        let topic = self.id;
        (0..self.partitions).map(move |index| PartitionId { topic, index })
    }
}

/// Kafka's rule, which also keeps a name from escaping a directory or a prefix.
pub fn check_topic_name(name: &str) -> Result<(), TopicError> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    let fault = match name {
        "" => "a topic name cannot be empty".to_owned(),
        "." | ".." => format!("a topic cannot be named {name:?}"),
        _ if name.len() > MAX_NAME_BYTES => format!("a topic name has at most {MAX_NAME_BYTES} characters"),
        _ if name.chars().all(is_legal) => return Ok(()),
        _ => format!("topic name {name:?} has characters other than ASCII letters, digits, '.', '_' and '-'"),
    };
    Err(TopicError::InvalidName(fault))
}
