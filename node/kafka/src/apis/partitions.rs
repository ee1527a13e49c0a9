//! From the way that a request names a partition to the partition.

use std::cmp::Ordering;

use firn_auth::{Action, Resource};
use firn_catalog::{Catalog, Topic};
use firn_engine::Engine;
use firn_front::Access;
use firn_kafka_wire::ErrorCode;
use firn_records::{PartitionId, TopicId};

use super::permissions::permit;

/// Finds a topic by its id if the request's version has ids, and otherwise by its name. A user who may not take the
/// action is not told whether a topic has that name.
pub(super) fn find_topic<'a>(
    catalog: &'a Catalog,
    access: &Access,
    action: Action,
    name: &str,
    id: Option<TopicId>,
) -> Result<&'a Topic, ErrorCode> {
    let (topic, name) = match id {
        Some(id) => catalog.topic_by_id(id).map(|it| (Some(it), &*it.name)).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?,
        None => (catalog.topic(name), name),
    };
    permit(access, action, Resource::Topic(name)).map_err(|refusal| refusal.code)?;
    Ok(topic.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?)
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
