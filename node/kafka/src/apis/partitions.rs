//! From the way that a request names a partition to the partition.

use std::cmp::Ordering;

use firn_catalog::{Catalog, Topic};
use firn_engine::Engine;
use firn_kafka_wire::ErrorCode;
use firn_records::{PartitionId, TopicId};

/// Finds a topic by its id if the request's version has ids, and otherwise by its name.
pub(super) fn find_topic<'a>(catalog: &'a Catalog, name: &str, id: Option<TopicId>) -> Result<&'a Topic, ErrorCode> {
    let topic = match id {
        Some(id) => catalog.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
        None => catalog.topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    };
    Ok(topic?)
}

pub(super) fn find_partition(topic: Result<&Topic, ErrorCode>, index: i32) -> Result<PartitionId, ErrorCode> {
    let topic = topic?;
    u32::try_from(index).ok().and_then(|index| topic.partition(index)).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

pub(super) fn leader_epoch(engine: &Engine) -> i32 {
    engine.epoch().0 as i32
}

/// Compares the leader epoch that a client believes in, or -1 for none, with the true one.
pub(super) fn check_leader_epoch(engine: &Engine, believed: i32) -> Result<(), ErrorCode> {
    match believed.cmp(&leader_epoch(engine)) {
        Ordering::Less if believed != -1 => Err(ErrorCode::FENCED_LEADER_EPOCH),
        Ordering::Greater => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
        _ => Ok(()),
    }
}
