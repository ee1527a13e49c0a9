use std::collections::HashMap;

use firn_catalog::{Catalog, Topic, TopicError, TopicSettings, check_topic_name};
use firn_io::yield_if_needed;
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::create_topics::{
    CreateTopicsRequest, CreateTopicsResponse, CreatedTopic, CreatedTopicConfig, NewTopic, ReplicaAssignment,
};
use firn_settings::{Declaration, Settings};

use super::Api;
use super::errors::Refusal;
use crate::call::Call;
use crate::close::Close;

/// What a topic's entry in the reply takes for each setting, as a struct and encoded.
const SETTING_BYTES: usize = 256;

// Where a setting's value comes from.
const FROM_TOPIC: i8 = 1;
const FROM_NODE: i8 = 4;
const FROM_DEFAULT: i8 = 5;

impl Api for CreateTopicsRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<CreateTopicsResponse>, Close> {
        // The engine is given a copy of the request's text.
        call.reserve_reply(call.request_bytes + self.topics.len() * TopicSettings::DECLARED.len() * SETTING_BYTES)
            .await;
        let mut mentions: HashMap<&str, usize> = HashMap::new();
        self.topics.iter().for_each(|asked| *mentions.entry(&asked.name).or_default() += 1);

        let (catalog, mut topics, mut accepted) = (call.engine().catalog(), Vec::new(), Vec::new());
        for asked in &self.topics {
            let outcome = match mentions.remove(&*asked.name) {
                Some(1) => translate(asked, &catalog, call.settings().node_id),
                Some(_) => Err(Refusal::new(ErrorCode::INVALID_REQUEST, "the request names this topic more than once")),
                None => continue,
            };
            let mut created = CreatedTopic { name: asked.name.clone(), ..Default::default() };
            match outcome {
                Ok(topic) => accepted.push(topic),
                Err(refusal) => refuse(&mut created, refusal),
            }
            topics.push(created);
            yield_if_needed().await;
        }

        let outcomes = call.engine().create_topics(accepted, self.validate_only).await?;
        let built_in = TopicSettings::default();
        for (created, outcome) in topics.iter_mut().filter(|created| !created.error_code.is_error()).zip(outcomes) {
            match outcome {
                Ok(topic) => {
                    created.topic_id = if self.validate_only { Default::default() } else { topic.id };
                    (created.num_partitions, created.replication_factor) = (topic.partitions as i32, 1);
                    created.configs = Some(describe_settings(&topic, &built_in));
                }
                Err(error) => refuse(created, error.into()),
            }
            yield_if_needed().await;
        }
        Ok(Some(CreateTopicsResponse { topics, ..Default::default() }))
    }
}

fn refuse(created: &mut CreatedTopic, refusal: Refusal) {
    (created.error_code, created.error_message) = (refusal.code, refusal.message);
}

fn translate(asked: &NewTopic, catalog: &Catalog, node_id: i32) -> Result<firn_catalog::NewTopic, Refusal> {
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
    Ok(topic)
}

fn count_assigned(assignments: &[ReplicaAssignment], node_id: i32) -> Result<u32, Refusal> {
    let refusal = |reason: String| Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, reason);
    if let Some(odd) = assignments.iter().find(|assignment| assignment.broker_ids != [node_id]) {
        let index = odd.partition_index;
        return Err(refusal(format!("partition {index} must be assigned to the cluster's one node, {node_id}, alone")));
    }
    let mut indexes: Vec<i32> = assignments.iter().map(|assignment| assignment.partition_index).collect();
    indexes.sort_unstable();
    if !indexes.into_iter().eq(0..assignments.len() as i32) {
        return Err(refusal("the assigned partitions must be numbered from 0, without gaps or repeats".to_owned()));
    }
    Ok(assignments.len() as u32)
}

fn describe_settings(topic: &Topic, built_in: &TopicSettings) -> Vec<CreatedTopicConfig> {
    let describe = |&Declaration { key, .. }: &Declaration| {
        let value = topic.settings.get(key);
        let config_source = match topic.overrides.contains_key(key) {
            true => FROM_TOPIC,
            false if value == built_in.get(key) => FROM_DEFAULT,
            false => FROM_NODE,
        };
        CreatedTopicConfig { name: key.into(), value: value.map(Into::into), config_source, ..Default::default() }
    };
    TopicSettings::DECLARED.iter().map(describe).collect()
}
