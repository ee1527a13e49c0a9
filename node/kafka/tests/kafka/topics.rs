//! ApiVersions, Metadata and CreateTopics.

use firn_kafka_wire::api_versions::{ApiVersionsRequest, ApiVersionsResponse};
use firn_kafka_wire::create_topics::{CreateTopicsRequest, NewTopic, NewTopicConfig, ReplicaAssignment};
use firn_kafka_wire::metadata::{MetadataRequest, MetadataRequestTopic};
use firn_kafka_wire::{ErrorCode, ResponseHeader};
use firn_records::TopicId;

use crate::node::TestNode;
use crate::requests::{create, new_topic};

fn about(names: &[&str], allow_auto_topic_creation: bool) -> MetadataRequest {
    let topics = names.iter().map(|&name| MetadataRequestTopic { name: Some(name.into()), ..Default::default() });
    MetadataRequest { topics: Some(topics.collect()), allow_auto_topic_creation, ..Default::default() }
}

#[test]
fn api_versions_lists_what_is_served_even_to_a_client_that_is_too_new() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.write(&[0, 0, 0, 10, 0, 18, 0, 99, 0, 0, 0, 7, 0, 0]);
    let mut frame = client.read_frame();
    let refusal: ApiVersionsResponse =
        ResponseHeader::decode(&mut frame).unwrap().decode_body(&frame, 0, 4096).unwrap();
    assert_eq!(refusal.error_code, ErrorCode::UNSUPPORTED_VERSION);

    let apis = client.call(&ApiVersionsRequest::default()).api_keys;
    assert_eq!(apis, refusal.api_keys);
    let apis: Vec<_> = apis.iter().map(|api| (api.api_key.0, api.min_version, api.max_version)).collect();
    assert_eq!(apis[..4], [(0, 0, 13), (1, 4, 18), (2, 1, 11), (3, 0, 13)]);
    assert_eq!(apis.len(), firn_kafka::served_versions().count());
}

#[test]
fn metadata_names_this_node_as_the_leader_of_everything_in_every_version() {
    let node = TestNode::with(&[("node.id", "7")], |_| {});
    let mut client = node.connect();
    client.create("wide", 3, &[]);
    for version in 0..=13 {
        let reply = client.call_in(version, &MetadataRequest::default());
        let broker = &reply.brokers[0];
        assert_eq!((broker.node_id, &*broker.host, broker.port), (7, "127.0.0.1", node.address.port().into()));
        let partitions = reply.topics[0].partitions.iter();
        let partitions: Vec<_> =
            partitions.map(|it| (it.partition_index, it.leader_id, it.isr_nodes.clone())).collect();
        assert_eq!(partitions, [(0, 7, vec![7]), (1, 7, vec![7]), (2, 7, vec![7])]);
    }
    let reply = client.call(&about(&[], false));
    assert_eq!((reply.topics.len(), reply.controller_id, reply.cluster_id.unwrap().len()), (0, 7, 22));
}

#[test]
fn metadata_creates_a_topic_only_if_both_the_client_and_the_node_allow_it() {
    let node = TestNode::with(&[("num.partitions", "2"), ("max.partitions", "3")], |_| {});
    let mut client = node.connect();
    assert_eq!(client.call(&about(&["a"], false)).topics[0].error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let topics = client.call(&about(&["a", "../b", "a", "c"], true)).topics;
    let topics: Vec<_> = topics.iter().map(|topic| (topic.error_code, topic.partitions.len())).collect();
    assert_eq!(
        topics,
        [(ErrorCode::NONE, 2), (ErrorCode::INVALID_TOPIC_EXCEPTION, 0), (ErrorCode::POLICY_VIOLATION, 0)]
    );

    let strict = TestNode::with(&[("auto.create.topics.enable", "false")], |_| {});
    assert_eq!(strict.connect().call(&about(&["a"], true)).topics[0].error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
}

#[test]
fn metadata_finds_topics_by_id() {
    let node = TestNode::start();
    let mut client = node.connect();
    let ids = [client.create("t", 1, &[]), TopicId([9; 16])];
    let topics = Some(ids.map(|topic_id| MetadataRequestTopic { topic_id, name: None }).to_vec());
    let topics = client.call(&MetadataRequest { topics, ..Default::default() }).topics;
    let topics: Vec<_> = topics.iter().map(|topic| (topic.error_code, topic.name.as_deref(), topic.topic_id)).collect();
    assert_eq!(topics, [(ErrorCode::NONE, Some("t"), ids[0]), (ErrorCode::UNKNOWN_TOPIC_ID, None, ids[1])]);
}

#[test]
fn metadata_that_exceeds_the_reply_budget_is_still_served() {
    let node = TestNode::with(&[], |budget| budget.reply_bytes = 1 << 20);
    node.connect().create("wide", 10_000, &[]);
    let mut clients: Vec<_> = (0..4).map(|_| node.connect()).collect();
    let tickets: Vec<_> = clients.iter_mut().map(|client| client.send(12, &MetadataRequest::default())).collect();
    for (client, ticket) in clients.iter_mut().zip(tickets) {
        assert_eq!(client.receive(ticket).topics[0].partitions.len(), 10_000);
    }
}

#[test]
fn a_trial_describes_the_topic_and_creates_nothing() {
    let node = TestNode::start();
    let mut client = node.connect();
    let request = create(vec![new_topic("t", -1, &[("retention.ms", "5000")])]);
    let trial = client.call(&CreateTopicsRequest { validate_only: true, ..request.clone() }).topics.remove(0);
    assert_eq!((trial.error_code, trial.num_partitions, trial.replication_factor), (ErrorCode::NONE, 1, 1));
    let configs = trial.configs.as_ref().unwrap();
    let setting = |key| configs.iter().find(|it| it.name == key).map(|it| (it.value.as_deref(), it.config_source));
    assert_eq!((setting("retention.ms"), setting("retention.bytes")), (Some((Some("5000"), 1)), Some((Some("-1"), 5))));
    assert_eq!(client.call(&MetadataRequest::default()).topics, []);

    assert_eq!(client.call(&request).topics[0].configs, trial.configs);
    assert_eq!(client.call(&request).topics[0].error_code, ErrorCode::TOPIC_ALREADY_EXISTS);
}

#[test]
fn each_topic_of_a_request_is_created_or_refused_on_its_own() {
    let assigned = |name, places: &[(i32, i32)]| {
        let assign = |&(partition_index, broker)| ReplicaAssignment { partition_index, broker_ids: vec![broker] };
        NewTopic {
            replication_factor: -1,
            assignments: places.iter().map(assign).collect(),
            ..new_topic(name, -1, &[])
        }
    };
    let null = vec![NewTopicConfig { name: "\u{1}".repeat(30_000).into(), value: None }];
    let cases = [
        (new_topic("twice", 1, &[]), ErrorCode::INVALID_REQUEST),
        (new_topic("a/b", 1, &[]), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (new_topic("none", 0, &[]), ErrorCode::INVALID_PARTITIONS),
        (new_topic("negative", -2, &[]), ErrorCode::INVALID_PARTITIONS),
        (new_topic("huge", i32::MAX, &[]), ErrorCode::POLICY_VIOLATION),
        (NewTopic { replication_factor: 3, ..new_topic("three", 1, &[]) }, ErrorCode::INVALID_REPLICATION_FACTOR),
        (new_topic("unknown", 1, &[("no.such", "1")]), ErrorCode::INVALID_CONFIG),
        (new_topic("bad", 1, &[("retention.ms", &"\u{1}".repeat(30_000))]), ErrorCode::INVALID_CONFIG),
        (NewTopic { configs: null, ..new_topic("null", 1, &[]) }, ErrorCode::INVALID_CONFIG),
        (assigned("assigned", &[(1, 1), (0, 1)]), ErrorCode::NONE),
        (assigned("gap", &[(0, 1), (2, 1)]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned("stranger", &[(0, 2)]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (NewTopic { num_partitions: 1, ..assigned("both", &[(0, 1)]) }, ErrorCode::INVALID_REQUEST),
    ];
    let (mut topics, codes): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    topics.push(topics[0].clone());
    let node = TestNode::start();
    let mut client = node.connect();
    let created = client.call(&create(topics)).topics;
    assert_eq!(created.iter().map(|topic| topic.error_code).collect::<Vec<_>>(), codes);
    assert!(created.iter().all(|topic| topic.error_message.is_some() == topic.error_code.is_error()));
    let topics = client.call(&MetadataRequest::default()).topics;
    assert_eq!((topics.len(), topics[0].partitions.len()), (1, 2));
}
