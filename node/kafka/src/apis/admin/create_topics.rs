use firn_auth::{Action, Resource};
use firn_catalog::{Catalog, Change, Topic, TopicError, check_topic_name};
use firn_io::yield_if_needed;
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::create_topics::{
    CreateTopicsRequest, CreateTopicsResponse, CreatedTopic, CreatedTopicConfig, NewTopic, ReplicaAssignment,
};

use super::changes::{change_each, check_replicas};
use super::sources::{self, Described, SETTING_BYTES, Source, TOPIC_SETTINGS};
use crate::apis::Api;
use crate::apis::errors::Refusal;
use crate::apis::permissions::permit;
use crate::call::Call;
use crate::close::Close;

impl Api for CreateTopicsRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<CreateTopicsResponse>, Close> {
        // The engine is given a copy of the request's text.
        call.reserve_reply(call.request_bytes + self.topics.len() * TOPIC_SETTINGS * SETTING_BYTES).await;
        let create = |asked: &NewTopic, catalog: &Catalog| {
            permit(&call.access, Action::Admin, Resource::Topic(&asked.name))?;
            translate(asked, catalog, call.settings().node_id)
        };
        let mut topics = Vec::new();
        for (asked, outcome) in change_each(call, &self.topics, self.validate_only, |it| &it.name, create).await? {
            let created = CreatedTopic { name: asked.name.clone(), ..Default::default() };
            topics.push(match outcome {
                Ok(topic) => CreatedTopic {
                    topic_id: if self.validate_only { Default::default() } else { topic.id },
                    num_partitions: topic.partitions as i32,
                    replication_factor: 1,
                    configs: Some(describe_settings(call, &topic)),
                    ..created
                },
                Err(refusal) => CreatedTopic { error_code: refusal.code, error_message: refusal.message, ..created },
            });
            yield_if_needed().await;
        }
        Ok(Some(CreateTopicsResponse { topics, ..Default::default() }))
    }
}

fn translate(asked: &NewTopic, catalog: &Catalog, node_id: i32) -> Result<Change, Refusal> {
    check_topic_name(&asked.name)?;
    // Applications that create their topics at every start expect this error ahead of any other.
    if catalog.topic(&asked.name).is_some() {
        return Err(TopicError::Exists(asked.name.to_string()).into());
    }
    let partitions = match (asked.num_partitions, asked.replication_factor, &asked.assignments[..]) {
        (-1, -1, assignments @ [_, ..]) => Some(count_assigned(assignments, node_id)?),
        (_, _, [_, ..]) => {
            let reason = "with a replica assignment, the partition count and the replication factor must both be -1";
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
        }
        (-1, -1 | 1, []) => None,
        (count, -1 | 1, []) => Some(u32::try_from(count).map_err(|_| TopicError::NoPartitions)?),
        (_, factor, []) => {
            let reason = format!("the replication factor is {factor}, and this cluster has one node: use 1 or -1");
            return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, reason));
        }
    };
    let mut topic = firn_catalog::NewTopic { name: asked.name.to_string(), partitions, ..Default::default() };
    for config in &asked.configs {
        let null = || TopicError::InvalidSetting(format!("a null value was given for the setting {:?}", &*config.name));
        topic.settings.insert(config.name.to_string(), config.value.as_ref().ok_or_else(null)?.to_string());
    }
    Ok(Change::Create(topic))
}

fn count_assigned(assignments: &[ReplicaAssignment], node_id: i32) -> Result<u32, Refusal> {
    assignments.iter().try_for_each(|assignment| check_replicas(&assignment.broker_ids, node_id))?;
    let mut indexes: Vec<i32> = assignments.iter().map(|assignment| assignment.partition_index).collect();
    indexes.sort_unstable();
    if !indexes.into_iter().eq(0..assignments.len() as i32) {
        let reason = "the assigned partitions must be numbered from 0, without gaps or repeats";
        return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, reason));
    }
    Ok(assignments.len() as u32)
}

fn describe_settings(call: &Call, topic: &Topic) -> Vec<CreatedTopicConfig> {
    let describe = |setting: Described<'_>| {
        let (name, Source { value, code, .. }) = (setting.name.into(), setting.in_force());
        CreatedTopicConfig { name, value: Some(value.into()), config_source: code, ..Default::default() }
    };
    sources::of_topic(call, topic).map(describe).collect()
}
