use std::sync::Arc;

use firn_auth::{Action, Resource};
use firn_catalog::Topic;
use firn_groups::{GroupError, Heartbeat, HeartbeatAnswer};
use firn_kafka_wire::consumer_group_heartbeat::{
    AssignedTopicPartitions, Assignment, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use firn_records::PartitionId;

use super::errors::code;
use super::{by_topic, client, copy};
use crate::apis::Api;
use crate::apis::errors::Refusal;
use crate::apis::permissions::permit;
use crate::call::Call;
use crate::close::Close;

/// For each partition in a reply, if it is its topic's only one.
const PARTITION_BYTES: usize = 32;

impl Api for ConsumerGroupHeartbeatRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<ConsumerGroupHeartbeatResponse>, Close> {
        if let Err(Refusal { code: error_code, message: error_message }) = judge(&self, call) {
            return Ok(Some(ConsumerGroupHeartbeatResponse { error_code, error_message, ..Default::default() }));
        }
        // From version 1 on, a client makes its own id.
        let outcome = if call.version >= 1 && self.member_id.trim().is_empty() {
            Err(GroupError::InvalidRequest("the member id is empty"))
        } else {
            let (shard, beat) = (call.coordinator_of(&self.group_id), heartbeat(&self, call));
            call.coordinate(shard, move |coordinator| coordinator.consumer_heartbeat(&self.group_id, beat)).await?
        };
        Ok(Some(match outcome {
            Ok(answer) => {
                call.reserve_if_large(answer.assigned.as_ref().map_or(0, |it| it.len() * PARTITION_BYTES)).await;
                respond(answer, call)
            }
            Err(error) => ConsumerGroupHeartbeatResponse {
                error_code: code(&error),
                error_message: Some(error.to_string().into()),
                ..Default::default()
            },
        }))
    }
}

fn judge(request: &ConsumerGroupHeartbeatRequest, call: &Call) -> Result<(), Refusal> {
    permit(&call.access, Action::Read, Resource::Group(&request.group_id))?;
    let mut names = request.subscribed_topic_names.iter().flatten();
    names.try_for_each(|name| permit(&call.access, Action::Describe, Resource::Topic(name)))
}

fn heartbeat(request: &ConsumerGroupHeartbeatRequest, call: &Call) -> Heartbeat {
    let owned = request.topic_partitions.as_ref().map(|topics| {
        let partitions = topics.iter().flat_map(|it| it.partitions.iter().map(|index| (it.topic_id, *index as u32)));
        partitions.map(|(topic, index)| PartitionId { topic, index }).collect()
    });
    Heartbeat {
        member_id: request.member_id.to_string(),
        epoch: request.member_epoch,
        instance_id: copy(&request.instance_id),
        rack: copy(&request.rack_id),
        client: client(call),
        rebalance_ms: Some(request.rebalance_timeout_ms).filter(|timeout_ms| *timeout_ms != -1),
        topics: request.subscribed_topic_names.as_ref().map(|names| names.iter().map(ToString::to_string).collect()),
        pattern: copy(&request.subscribed_topic_regex),
        assignor: copy(&request.server_assignor),
        owned,
        guest: None,
    }
}

/// A pattern may match topics that the user may not see. Those are left out.
fn respond(answer: HeartbeatAnswer, call: &Call) -> ConsumerGroupHeartbeatResponse {
    let catalog = call.engine().catalog();
    let topic = |(topic_id, partitions)| {
        let is_seen = |it: &Arc<Topic>| call.access.principal.may(Action::Describe, Resource::Topic(&it.name));
        catalog.topic_by_id(topic_id).is_none_or(is_seen).then_some(AssignedTopicPartitions { topic_id, partitions })
    };
    ConsumerGroupHeartbeatResponse {
        member_id: Some(answer.member_id.into()),
        member_epoch: answer.epoch,
        heartbeat_interval_ms: answer.interval_ms,
        assignment: answer
            .assigned
            .map(|it| Assignment { topic_partitions: by_topic(it).into_iter().filter_map(topic).collect() }),
        ..Default::default()
    }
}
