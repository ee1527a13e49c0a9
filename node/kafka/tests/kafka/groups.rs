use std::time::Duration;

use bytes::Bytes;
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::consumer_group_describe::ConsumerGroupDescribeRequest;
use firn_kafka_wire::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest;
use firn_kafka_wire::delete_groups::DeleteGroupsRequest;
use firn_kafka_wire::describe_groups::DescribeGroupsRequest;
use firn_kafka_wire::find_coordinator::FindCoordinatorRequest;
use firn_kafka_wire::heartbeat::HeartbeatRequest;
use firn_kafka_wire::join_group::{JoinGroupRequest, JoinGroupRequestProtocol};
use firn_kafka_wire::leave_group::LeaveGroupRequest;
use firn_kafka_wire::list_groups::ListGroupsRequest;
use firn_kafka_wire::offset_commit::{OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use firn_kafka_wire::offset_delete::{OffsetDeleteRequest, OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use firn_kafka_wire::offset_fetch::{OffsetFetchRequest, OffsetFetchRequestGroup};
use firn_kafka_wire::sync_group::{SyncGroupRequest, SyncGroupRequestAssignment};

use crate::client::Client;
use crate::node::{TestNode, wait_until};
use crate::requests::batch;

/// To the topic `t`.
const SUBSCRIPTION: &[u8] = b"\0\0\0\0\0\x01\0\x01t";

fn join(member_id: &str, metadata: Bytes) -> JoinGroupRequest {
    JoinGroupRequest {
        group_id: "g".into(),
        session_timeout_ms: 600_000,
        rebalance_timeout_ms: 600_000,
        member_id: member_id.into(),
        protocol_type: "consumer".into(),
        protocols: vec![JoinGroupRequestProtocol { name: "range".into(), metadata }],
        ..Default::default()
    }
}

/// Commits offset 1 of a partition of `t`.
fn commit(client: &mut Client, version: i16, (group, member, epoch): (&str, &str, i32), index: i32) -> ErrorCode {
    let partition = OffsetCommitRequestPartition {
        partition_index: index,
        committed_offset: 1,
        committed_leader_epoch: 3,
        committed_metadata: Some("note".into()),
    };
    let request = OffsetCommitRequest {
        group_id: group.into(),
        member_id: member.into(),
        generation_id_or_member_epoch: epoch,
        topics: vec![OffsetCommitRequestTopic { name: "t".into(), partitions: vec![partition], ..Default::default() }],
        ..Default::default()
    };
    client.call_in(version, &request).topics[0].partitions[0].error_code
}

#[test]
fn the_node_coordinates_groups_and_refuses_transactions() {
    let node = TestNode::start();
    let found = node.connect().call_in(0, &FindCoordinatorRequest::default());
    assert_eq!((found.error_code, found.port), (ErrorCode::NONE, node.address.port().into()));
    let written = node.connect().produce("__consumer_offsets", 0, batch(b"x"));
    assert_eq!(written.error_code, ErrorCode::INVALID_TOPIC_EXCEPTION);
    let request = FindCoordinatorRequest { key_type: 1, coordinator_keys: vec!["x".into()], ..Default::default() };
    let refusal = node.connect().call(&request).coordinators.remove(0);
    assert_eq!(refusal.error_code, ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
}

#[test]
fn a_classic_member_and_its_offsets_outlive_a_restart() {
    let mut node = TestNode::with(&[("group.initial.rebalance.delay.ms", "0")], |_| {});
    let mut client = node.connect();
    client.create("t", 1, &[]);
    let refusal = client.call_in(5, &join("", SUBSCRIPTION.into()));
    let (id, group_id) = (refusal.member_id, || "g".into());
    assert_eq!(refusal.error_code, ErrorCode::MEMBER_ID_REQUIRED);
    assert_eq!(client.call(&join(&id, SUBSCRIPTION.into())).leader, id);
    assert_eq!(commit(&mut client, 2, ("g", &id, 1), 0), ErrorCode::REBALANCE_IN_PROGRESS);
    let assignments = vec![SyncGroupRequestAssignment { member_id: id.clone(), assignment: "all".into() }];
    let sync = SyncGroupRequest {
        group_id: group_id(),
        generation_id: 1,
        member_id: id.clone(),
        assignments,
        ..Default::default()
    };
    assert_eq!(client.call_in(3, &sync).assignment, "all");
    assert_eq!(commit(&mut client, 8, ("g", &id, 1), 0), ErrorCode::NONE);

    node.restart();
    let mut client = node.connect();
    let beat = HeartbeatRequest { group_id: group_id(), generation_id: 1, member_id: id.clone(), ..Default::default() };
    assert_eq!(client.call(&beat).error_code, ErrorCode::NONE);
    let fetch = OffsetFetchRequest { group_id: group_id(), ..Default::default() };
    let found = client.call_in(7, &fetch).topics.remove(0).partitions.remove(0);
    assert_eq!((found.committed_offset, found.committed_leader_epoch, found.metadata), (1, 3, Some("note".into())));
    let group = client.call(&DescribeGroupsRequest { groups: vec![group_id()], ..Default::default() }).groups.remove(0);
    assert_eq!((&*group.group_state, &*group.members[0].client_host), ("Stable", "/127.0.0.1"));

    let topic =
        OffsetDeleteRequestTopic { name: "t".into(), partitions: vec![OffsetDeleteRequestPartition::default()] };
    let delete = OffsetDeleteRequest { group_id: group_id(), topics: vec![topic] };
    assert_eq!(client.call(&delete).topics[0].partitions[0].error_code, ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC);
    let leave = LeaveGroupRequest { group_id: group_id(), member_id: id, ..Default::default() };
    assert_eq!([0, 2].map(|it| client.call_in(it, &leave).error_code), [ErrorCode::NONE, ErrorCode::UNKNOWN_MEMBER_ID]);
    assert_eq!(client.call(&delete).topics[0].partitions[0].error_code, ErrorCode::NONE);
    assert_eq!(client.call_in(7, &fetch).topics, []);
}

#[test]
fn commits_are_refused_with_the_code_that_their_version_knows() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 2, &[]);
    let beat = ConsumerGroupHeartbeatRequest {
        group_id: "g".into(),
        member_id: "m".into(),
        rebalance_timeout_ms: 60_000,
        subscribed_topic_names: Some(vec!["t".into()]),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    };
    let joined = client.call(&beat);
    let epoch = joined.member_epoch;
    assert_eq!(joined.assignment.unwrap().topic_partitions[0].partitions, [0, 1]);
    for (version, caller, index, expected) in [
        (8, ("none", "m", 1), 0, ErrorCode::ILLEGAL_GENERATION),
        (9, ("none", "m", 1), 0, ErrorCode::GROUP_ID_NOT_FOUND),
        (8, ("g", "m", epoch), 0, ErrorCode::UNSUPPORTED_VERSION),
        (9, ("g", "m", epoch - 1), 0, ErrorCode::STALE_MEMBER_EPOCH),
        (9, ("g", "", -1), 0, ErrorCode::UNKNOWN_MEMBER_ID),
        (9, ("g", "m", epoch), 2, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (10, ("g", "m", epoch), 0, ErrorCode::UNKNOWN_TOPIC_ID),
        (9, ("g", "m", epoch), 0, ErrorCode::NONE),
    ] {
        assert_eq!(commit(&mut client, version, caller, index), expected, "{version} {caller:?}");
    }
    let groups = ["g", "none"].map(|id| OffsetFetchRequestGroup { group_id: id.into(), ..Default::default() }).into();
    let fetched = client.call(&OffsetFetchRequest { groups, ..Default::default() }).groups;
    assert_eq!([fetched[0].topics.len(), fetched[1].topics.len()], [1, 0]);
    let describe = ConsumerGroupDescribeRequest { group_ids: vec!["g".into()], ..Default::default() };
    assert_eq!(client.call(&describe).groups[0].group_state, "Stable");
    let list = |name: &str| ListGroupsRequest { types_filter: vec![name.into()], ..Default::default() };
    assert_eq!(["Consumer", "classic"].map(|name| client.call(&list(name)).groups.len()), [1, 0]);
}

#[test]
fn a_member_is_described_with_its_partitions_until_it_has_given_them_up() {
    let node = TestNode::with(&[("group.initial.rebalance.delay.ms", "0")], |_| {});
    let mut client = node.connect();
    client.create("t", 2, &[]);
    let beat = |id: &str| ConsumerGroupHeartbeatRequest {
        group_id: "new".into(),
        member_id: id.into(),
        rebalance_timeout_ms: 60_000,
        subscribed_topic_names: Some(vec!["t".into()]),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    };
    let member_epoch = client.call(&beat("a")).member_epoch;
    client.call(&beat("b"));
    client.call(&ConsumerGroupHeartbeatRequest { member_epoch, topic_partitions: None, ..beat("a") });
    let describe = ConsumerGroupDescribeRequest { group_ids: vec!["new".into()], ..Default::default() };
    assert_eq!(client.call(&describe).groups[0].members[0].assignment.topic_partitions[0].partitions, [0, 1]);

    let member_id = client.call_in(3, &join("", SUBSCRIPTION.into())).member_id;
    let assignments = vec![SyncGroupRequestAssignment { member_id: member_id.clone(), assignment: "all".into() }];
    let group_id = "g".into();
    client.call_in(3, &SyncGroupRequest { group_id, generation_id: 1, member_id, assignments, ..Default::default() });
    let mut newcomer = node.connect();
    let _waiting = newcomer.send(3, &join("", SUBSCRIPTION.into()));
    wait_until(|| node.metric("firn_group_members") == 4);
    let group = client.call(&DescribeGroupsRequest { groups: vec!["g".into()], ..Default::default() }).groups.remove(0);
    assert!(group.members.iter().any(|member| member.member_assignment == "all"));
}

#[test]
fn lag_is_exported_under_an_escaped_label_until_the_group_is_deleted() {
    let node = TestNode::with(&[("group.lag.interval.ms", "10")], |_| {});
    let (mut client, id) = (node.connect(), "a\"b\\c\n");
    client.create("t", 1, &[]);
    (0..3).for_each(|offset| assert_eq!(client.append("t", 0, b"x"), offset));
    assert_eq!(commit(&mut client, 9, (id, "", -1), 0), ErrorCode::NONE);
    wait_until(|| node.metrics().contains("firn_group_topic_lag_records{"));
    assert_eq!(node.metric(r#"firn_group_lag_records{group="a\"b\\c\n"}"#), 2);
    assert_eq!(
        client.call(&DeleteGroupsRequest { groups_names: vec![id.into()] }).results[0].error_code,
        ErrorCode::NONE
    );
    wait_until(|| !node.metrics().contains("lag_records{"));
}

#[test]
fn waiting_joins_hold_no_request_memory_and_end_when_the_node_stops() {
    let mut node = TestNode::with(&[("group.initial.rebalance.delay.ms", "5m")], |budget| {
        (budget.request_bytes, budget.group_bytes) = (1 << 20, 32 << 20);
    });
    let wait = |members| {
        let mut client = node.connect();
        let ticket = client.send(3, &join("", vec![0; 200 << 10].into()));
        wait_until(|| node.metric("firn_group_members") == members);
        (client, ticket)
    };
    let waiting: Vec<_> = (1..=12).map(wait).collect();
    assert_eq!(node.metric("firn_kafka_memory_waits_total"), 0);
    node.server.take().unwrap().stop(Duration::from_secs(30));
    for (mut client, ticket) in waiting {
        assert_eq!(client.receive(ticket).error_code, ErrorCode::COORDINATOR_NOT_AVAILABLE);
    }
}

#[test]
fn the_groups_of_all_shards_count_against_one_limit() {
    let node = TestNode::with(&[("max.groups", "1")], |_| {});
    let mut client = node.connect();
    let request = |id: &str| JoinGroupRequest { group_id: id.into(), ..join("", Bytes::from_static(SUBSCRIPTION)) };
    assert_eq!(client.call_in(5, &request("g")).error_code, ErrorCode::MEMBER_ID_REQUIRED);
    for id in ["a", "b", "c", "d"] {
        assert_eq!(client.call_in(5, &request(id)).error_code, ErrorCode::POLICY_VIOLATION);
    }
    assert_eq!(node.metric("firn_limit_used{setting=\"max.groups\"}"), 1);
    assert_eq!(node.metric("firn_limit_refusals_total{setting=\"max.groups\"}"), 4);
}
