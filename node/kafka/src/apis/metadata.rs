use std::collections::{HashMap, HashSet};

use firn_auth::{Action, Resource};
use firn_catalog::{Catalog, Change, NewTopic, OFFSETS_TOPIC, Topic, check_topic_name};
use firn_io::{Stopped, yield_if_needed};
use firn_kafka_wire::metadata::{
    MetadataBroker, MetadataPartition, MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataTopic,
};
use firn_kafka_wire::{ByteString, ErrorCode};
use firn_records::TopicId;

use super::Api;
use super::errors::Refusal;
use super::partitions::{find_topic, leader_epoch};
use super::permissions::operations;
use crate::call::Call;
use crate::close::Close;

// What an entry of the reply takes, as a struct and encoded.
const TOPIC_BYTES: usize = 512;
const PARTITION_BYTES: usize = 192;

impl Api for MetadataRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<MetadataResponse>, Close> {
        let named = self.named_topics(call.version).map(distinct);
        let may_create = self.allow_auto_topic_creation && call.engine().catalog().settings.auto_create;
        let failures = match &named {
            Some(named) if may_create => create_missing(call, named).await?,
            _ => HashMap::new(),
        };

        let estimate = |topic: &Topic| TOPIC_BYTES + topic.partitions as usize * PARTITION_BYTES;
        let size_bytes = select(call, &call.engine().catalog(), named.as_deref()).flatten().map(estimate).sum();
        call.reserve_reply(size_bytes).await;

        let (catalog, mut topics) = (call.engine().catalog(), Vec::new());
        for selected in select(call, &catalog, named.as_deref()) {
            topics.push(match selected {
                Ok(topic) => {
                    let (resource, is_asked) = (Resource::Topic(&topic.name), self.include_topic_authorized_operations);
                    let topic_authorized_operations = operations(&call.access, resource, is_asked);
                    MetadataTopic { topic_authorized_operations, ..describe(call, topic).await }
                }
                Err((asked, code)) => missing(asked, code, &failures),
            });
            yield_if_needed().await;
        }
        let (node_id, address) = (call.settings().node_id, call.advertised_address());
        let (host, port) = (address.host.into(), address.port.into());
        let cluster_operations = operations(&call.access, Resource::Node, self.include_cluster_authorized_operations);
        Ok(Some(MetadataResponse {
            brokers: vec![MetadataBroker { node_id, host, port, rack: None }],
            cluster_id: Some(cluster_id(call)),
            controller_id: node_id,
            topics,
            cluster_authorized_operations: cluster_operations,
            ..Default::default()
        }))
    }
}

pub(super) fn cluster_id(call: &Call) -> ByteString {
    base64_simd::URL_SAFE_NO_PAD.encode_to_string(call.engine().cluster_id()).into()
}

/// The name that a topic is asked for by, or else the id.
fn key(asked: &MetadataRequestTopic) -> (&str, Option<TopicId>) {
    match &asked.name {
        Some(name) if asked.topic_id == TopicId::default() => (name, None),
        _ => ("", Some(asked.topic_id)),
    }
}

/// Repeating a large topic's name must not multiply the reply.
fn distinct(named: &[MetadataRequestTopic]) -> Vec<&MetadataRequestTopic> {
    let mut seen = HashSet::new();
    named.iter().filter(|asked| seen.insert(key(asked))).collect()
}

/// The named topics, or all that the user may see. Any other appears as it was asked for, with the reason.
fn select<'a>(
    call: &'a Call,
    catalog: &'a Catalog,
    named: Option<&'a [&'a MetadataRequestTopic]>,
) -> impl Iterator<Item = Result<&'a Topic, (&'a MetadataRequestTopic, ErrorCode)>> {
    let find = |asked: &&'a MetadataRequestTopic| {
        let (name, id) = key(asked);
        find_topic(catalog, &call.access, Action::Describe, name, id).map_err(|code| (*asked, code))
    };
    let is_seen = |topic: &&Topic| call.access.principal.may(Action::Describe, Resource::Topic(&topic.name));
    let all = named.is_none().then(|| catalog.topics().map(|topic| &**topic).filter(is_seen).map(Ok));
    named.into_iter().flatten().map(find).chain(all.into_iter().flatten())
}

/// Returns why those that it could not create failed.
async fn create_missing<'a>(
    call: &Call,
    named: &[&'a MetadataRequestTopic],
) -> Result<HashMap<&'a str, ErrorCode>, Stopped> {
    let is_missing = |name: &&str| call.engine().catalog().topic(name).is_none() && check_topic_name(name).is_ok();
    let may_write = |name: &&str| call.access.principal.may(Action::Write, Resource::Topic(name));
    let names: Vec<&str> = named.iter().map(|asked| key(asked).0).filter(is_missing).filter(may_write).collect();
    if names.is_empty() {
        return Ok(HashMap::new());
    }
    let create = |name: &&str| Change::Create(NewTopic { name: (*name).to_owned(), ..Default::default() });
    let topics = names.iter().map(create).collect();
    let outcomes = names.into_iter().zip(call.engine().change_topics(topics, false).await?);
    Ok(outcomes.filter_map(|(name, outcome)| Some((name, Refusal::from(outcome.err()?).code))).collect())
}

async fn describe(call: &Call, topic: &Topic) -> MetadataTopic {
    let (leader_id, leader_epoch) = (call.settings().node_id, leader_epoch(call.engine()));
    let mut partitions = Vec::with_capacity(topic.partitions as usize);
    for partition_index in 0..topic.partitions as i32 {
        let (replica_nodes, isr_nodes) = (vec![leader_id], vec![leader_id]);
        partitions.push(MetadataPartition {
            partition_index,
            leader_id,
            leader_epoch,
            replica_nodes,
            isr_nodes,
            ..Default::default()
        });
        yield_if_needed().await;
    }
    MetadataTopic {
        name: Some(topic.name.as_str().into()),
        topic_id: topic.id,
        is_internal: topic.name == OFFSETS_TOPIC,
        partitions,
        ..Default::default()
    }
}

fn missing(asked: &MetadataRequestTopic, code: ErrorCode, failures: &HashMap<&str, ErrorCode>) -> MetadataTopic {
    let (error_code, name) = match key(asked) {
        (_, Some(_)) => (code, None),
        (name, None) if check_topic_name(name).is_err() => (ErrorCode::INVALID_TOPIC_EXCEPTION, asked.name.clone()),
        (name, None) => (failures.get(name).copied().unwrap_or(code), asked.name.clone()),
    };
    MetadataTopic { error_code, name, topic_id: asked.topic_id, ..Default::default() }
}
