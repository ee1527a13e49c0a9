use firn_auth::{Action, Resource};
use firn_catalog::Topic;
use firn_front::Access;
use firn_groups::{Committed, Coordinator, Offsets};
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::offset_fetch::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
    OffsetFetchResponse, OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};

use super::by_topic;
use super::errors::code;
use crate::apis::Api;
use crate::apis::partitions::{find_partition, find_topic};
use crate::apis::permissions::deny_group;
use crate::call::Call;
use crate::close::Close;

/// For each offset in a reply, before its metadata.
const OFFSET_BYTES: usize = 96;

struct Asked {
    group: OffsetFetchRequestGroup,
    version: i16,
    access: Access,
}

impl Asked {
    fn find<'a>(&self, coordinator: &'a Coordinator, named: &OffsetFetchRequestTopics) -> Result<&'a Topic, ErrorCode> {
        let id = (self.version >= 10).then_some(named.topic_id);
        find_topic(coordinator.catalog(), &self.access, Action::Describe, &named.name, id)
    }
}

impl Api for OffsetFetchRequest {
    async fn serve(mut self, call: &mut Call) -> Result<Option<OffsetFetchResponse>, Close> {
        let version = call.version;
        if version <= 7 {
            let topic = |OffsetFetchRequestTopic { name, partition_indexes }| OffsetFetchRequestTopics {
                name,
                partition_indexes,
                ..Default::default()
            };
            let topics = self.topics.map(|topics| topics.into_iter().map(topic).collect());
            self.groups.push(OffsetFetchRequestGroup { group_id: self.group_id, topics, ..Default::default() });
        }
        let route = |group: OffsetFetchRequestGroup| {
            (call.coordinator_of(&group.group_id), Asked { group, version, access: call.access.clone() })
        };
        let asked = self.groups.into_iter().map(route).collect();
        let mut groups = call.read_groups(asked, |it, asked| measure(it, asked), |it, asked| fetch(it, asked)).await?;
        Ok(Some(match groups.pop_if(|_| version <= 7) {
            Some(only) => flatten(only),
            None => OffsetFetchResponse { groups, ..Default::default() },
        }))
    }
}

fn measure(coordinator: &Coordinator, asked: &Asked) -> usize {
    let Some(group) = coordinator.group(&asked.group.group_id) else { return 0 };
    let size_bytes = |committed: &Committed| OFFSET_BYTES + 2 * committed.metadata.len();
    let Some(topics) = &asked.group.topics else { return group.offsets.iter().map(|(_, it)| size_bytes(it)).sum() };
    let partitions = topics.iter().flat_map(|named| {
        let topic = asked.find(coordinator, named);
        named.partition_indexes.iter().flat_map(move |index| find_partition(topic, *index))
    });
    partitions.filter_map(|partition| group.offsets.get(partition)).map(size_bytes).sum()
}

fn fetch(coordinator: &Coordinator, asked: &Asked) -> OffsetFetchResponseGroup {
    let OffsetFetchRequestGroup { group_id, member_id, member_epoch, .. } = &asked.group;
    let find = || coordinator.offsets(group_id, member_id.as_deref(), *member_epoch).map_err(|error| code(&error));
    let group_id = group_id.clone();
    let (offsets, refusal) = match deny_group(&asked.access, Action::Describe, &group_id).map_or_else(find, Err) {
        Ok(offsets) => (offsets, None),
        // This version has no code for the whole group, so each partition carries it.
        Err(error_code) if asked.version == 1 => (None, Some(error_code)),
        Err(error_code) => return OffsetFetchResponseGroup { group_id, error_code, topics: Vec::new() },
    };
    let answer = |named: &OffsetFetchRequestTopics| {
        let topic = asked.find(coordinator, named);
        // A name that is not known merely has no offsets.
        let topic_error = topic.err().filter(|code| *code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        let error_code = refusal.or(topic_error).unwrap_or_default();
        let partitions = named.partition_indexes.iter().map(|&partition_index| {
            let committed = find_partition(topic, partition_index).ok().and_then(|partition| offsets?.get(partition));
            OffsetFetchResponsePartitions {
                partition_index,
                committed_offset: committed.map_or(-1, |it| it.offset),
                committed_leader_epoch: committed.map_or(-1, |it| it.leader_epoch),
                metadata: Some(committed.map_or("", |it| &it.metadata).into()),
                error_code,
            }
        });
        OffsetFetchResponseTopics {
            name: named.name.clone(),
            topic_id: named.topic_id,
            partitions: partitions.collect(),
        }
    };
    let topics = match &asked.group.topics {
        Some(topics) => topics.iter().map(answer).collect(),
        None => {
            let all = offsets.iter().flat_map(|offsets| everything(coordinator, offsets));
            let seen = all.filter(|it| asked.access.principal.may(Action::Describe, Resource::Topic(&it.name)));
            seen.map(|it| answer(&it)).collect()
        }
    };
    OffsetFetchResponseGroup { group_id, topics, error_code: ErrorCode::NONE }
}

fn everything(coordinator: &Coordinator, offsets: &Offsets) -> Vec<OffsetFetchRequestTopics> {
    let topics = by_topic(offsets.iter().map(|(partition, _)| partition)).into_iter();
    let named = topics.filter_map(|(topic_id, partition_indexes)| {
        let name = coordinator.catalog().topic_by_id(topic_id)?.name.as_str().into();
        Some(OffsetFetchRequestTopics { name, topic_id, partition_indexes })
    });
    named.collect()
}

/// For the versions that ask about one group.
fn flatten(group: OffsetFetchResponseGroup) -> OffsetFetchResponse {
    let partition = |it: OffsetFetchResponsePartitions| OffsetFetchResponsePartition {
        partition_index: it.partition_index,
        committed_offset: it.committed_offset,
        committed_leader_epoch: it.committed_leader_epoch,
        metadata: it.metadata,
        error_code: it.error_code,
    };
    let topics = group.topics.into_iter().map(|topic| OffsetFetchResponseTopic {
        name: topic.name,
        partitions: topic.partitions.into_iter().map(partition).collect(),
    });
    OffsetFetchResponse { topics: topics.collect(), error_code: group.error_code, ..Default::default() }
}
