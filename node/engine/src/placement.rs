//! Who owns what. Nothing else in the node decides that.

use firn_catalog::{Catalog, Topic};
use firn_io::ShardId;
use firn_log::Table;
use firn_records::PartitionId;

/// Partitions go round the shards in the order of their creation, so both a topic and the whole are spread evenly.
pub(crate) fn owner_in(topic: &Topic, index: u32, shards: usize) -> ShardId {
    ShardId(((topic.first_ordinal + u64::from(index)) % shards as u64) as usize)
}

/// `None` if there is no such partition.
pub(crate) fn owner(catalog: &Catalog, partition: PartitionId, shards: usize) -> Option<ShardId> {
    Some(owner_in(catalog.topic_of(partition)?, partition.index, shards))
}

pub(crate) fn table_owner(table: Table, shards: usize) -> ShardId {
    ShardId((table.0 % shards as u64) as usize)
}
