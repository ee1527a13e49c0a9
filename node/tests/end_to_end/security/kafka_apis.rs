//! Every API that is advertised, called by a stranger, by a user who lacks the grant, and by one who has it.

use std::collections::BTreeSet;
use std::fmt::Debug;

use firn_kafka_wire::*;
use serde_json::json;

use super::Guarded;
use crate::rig::{Client, Wire};

const TOPIC: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
const GROUP: ErrorCode = ErrorCode::GROUP_AUTHORIZATION_FAILED;
const CLUSTER: ErrorCode = ErrorCode::CLUSTER_AUTHORIZATION_FAILED;

/// A struct of a module, with defaults for the fields that are left out.
macro_rules! new {
    ($module:ident::$name:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        #[allow(clippy::needless_update)]
        let value = $module::$name { $($field: $value,)* ..Default::default() };
        value
    }};
}

struct Walk {
    guarded: Guarded,
    /// It has every grant for other topics and groups.
    outsider: Wire,
    /// It may read the topic `t` and the group `g`.
    reader: Wire,
    admin: Wire,
    walked: BTreeSet<ApiKey>,
}

impl Walk {
    /// Checks that a stranger gets no answer, and returns those of the outsider, the reader and the admin.
    fn call<R: Request<Response: Debug>>(&mut self, version: i16, request: &R) -> [String; 3] {
        self.walked.insert(R::KEY);
        assert!(Wire::plain(&self.guarded.node.kafka).kafka(version, request).is_err(), "{}", R::KEY);
        [&mut self.outsider, &mut self.reader, &mut self.admin]
            .map(|it| format!("{:?}", it.kafka(version, request).unwrap()))
    }

    fn refuses<R: Request<Response: Debug>>(&mut self, version: i16, request: R, code: ErrorCode, may_reader: bool) {
        let replies = self.call(version, &request);
        assert!(replies[0].contains(&format!("{code:?}")), "{}", replies[0]);
        let denials = [TOPIC, GROUP, CLUSTER].map(|code| format!("{code:?}"));
        let is_denied = |reply: &String| denials.iter().any(|code| reply.contains(code));
        assert_eq!(replies.each_ref().map(is_denied), [true, !may_reader, false], "{replies:#?}");
    }

    fn hides<R: Request<Response: Debug>>(&mut self, version: i16, request: R, name: &str) {
        let replies = self.call(version, &request);
        assert_eq!(replies.each_ref().map(|it| it.contains(&format!("{name:?}"))), [false, true, true], "{replies:#?}");
    }

    fn records(&mut self) {
        let topic = new!(produce::ProduceTopic { name: "t".into(), partition_data: vec![Default::default()] });
        self.refuses(9, new!(produce::ProduceRequest { acks: -1, topic_data: vec![topic] }), TOPIC, false);
        let topic = new!(fetch::FetchTopic { topic: "t".into(), partitions: vec![Default::default()] });
        self.refuses(12, new!(fetch::FetchRequest { topics: vec![topic.clone()] }), TOPIC, true);
        self.refuses(12, new!(fetch::FetchRequest { topics: vec![topic], session_epoch: 0 }), TOPIC, true);
        let topic = new!(metadata::MetadataRequestTopic { name: Some("t".into()) });
        let by_name = new!(metadata::MetadataRequest { topics: Some(vec![topic]) });
        let topic_id = self.admin.kafka(12, &by_name).unwrap().topics[0].topic_id;
        self.refuses(12, by_name, TOPIC, true);
        self.hides(12, new!(metadata::MetadataRequest { topics: None }), "t");
        let topic = new!(metadata::MetadataRequestTopic { name: None, topic_id: topic_id });
        self.hides(12, new!(metadata::MetadataRequest { topics: Some(vec![topic]) }), "t");
        let topic = new!(fetch::FetchTopic { topic_id: topic_id, partitions: vec![Default::default()] });
        self.refuses(13, new!(fetch::FetchRequest { topics: vec![topic] }), TOPIC, true);
        let topic = new!(list_offsets::ListOffsetsTopic { name: "t".into(), partitions: vec![Default::default()] });
        self.refuses(7, new!(list_offsets::ListOffsetsRequest { topics: vec![topic] }), TOPIC, true);
        let partitions = vec![Default::default()];
        let topic = new!(offset_for_leader_epoch::OffsetForLeaderTopic { topic: "t".into(), partitions: partitions });
        self.refuses(
            4,
            new!(offset_for_leader_epoch::OffsetForLeaderEpochRequest { topics: vec![topic] }),
            TOPIC,
            true,
        );
        let replies = self.call(4, &init_producer_id::InitProducerIdRequest::default());
        assert_eq!(replies.map(|it| it.contains(&format!("{CLUSTER:?}"))), [false, true, false]);
    }

    fn offsets(&mut self) {
        for (group, code) in [("g", GROUP), ("other", TOPIC)] {
            let (name, partitions, is_own) = (ByteString::from("t"), vec![Default::default()], group == "g");
            let topic = new!(offset_commit::OffsetCommitRequestTopic { name: name.clone(), partitions: partitions });
            let commit = new!(offset_commit::OffsetCommitRequest { group_id: group.into(), topics: vec![topic] });
            self.refuses(8, commit, code, is_own);
            let topic = new!(offset_fetch::OffsetFetchRequestTopic { name: name.clone(), partition_indexes: vec![0] });
            let fetch = new!(offset_fetch::OffsetFetchRequest { group_id: group.into(), topics: Some(vec![topic]) });
            self.refuses(1, fetch.clone(), code, is_own);
            self.refuses(7, fetch, code, is_own);
        }
        let all = new!(offset_fetch::OffsetFetchRequest { group_id: "other".into(), topics: None });
        assert_eq!(self.call(7, &all).map(|it| it.contains("\"t\"")), [false, false, true]);
        self.hides(4, list_groups::ListGroupsRequest::default(), "g");
        for (group, code) in [("g", GROUP), ("other", TOPIC)] {
            let partitions = vec![Default::default()];
            let topic = new!(offset_delete::OffsetDeleteRequestTopic { name: "t".into(), partitions: partitions });
            let delete = new!(offset_delete::OffsetDeleteRequest { group_id: group.into(), topics: vec![topic] });
            self.refuses(0, delete, code, false);
        }
    }

    fn groups(&mut self) {
        let g = || ByteString::from("g");
        self.refuses(3, new!(find_coordinator::FindCoordinatorRequest { key: g() }), GROUP, true);
        self.refuses(4, new!(find_coordinator::FindCoordinatorRequest { coordinator_keys: vec![g()] }), GROUP, true);
        self.refuses(5, new!(join_group::JoinGroupRequest { group_id: g() }), GROUP, true);
        self.refuses(3, new!(sync_group::SyncGroupRequest { group_id: g() }), GROUP, true);
        self.refuses(3, new!(heartbeat::HeartbeatRequest { group_id: g() }), GROUP, true);
        self.refuses(2, new!(leave_group::LeaveGroupRequest { group_id: g() }), GROUP, true);
        for (group, code) in [("g", GROUP), ("other", TOPIC)] {
            let beat = new!(consumer_group_heartbeat::ConsumerGroupHeartbeatRequest {
                group_id: group.into(),
                subscribed_topic_names: Some(vec!["t".into()]),
            });
            self.refuses(1, beat, code, group == "g");
        }
        self.refuses(5, new!(describe_groups::DescribeGroupsRequest { groups: vec![g()] }), GROUP, true);
        self.refuses(
            0,
            new!(consumer_group_describe::ConsumerGroupDescribeRequest { group_ids: vec![g()] }),
            GROUP,
            true,
        );
        self.refuses(2, new!(delete_groups::DeleteGroupsRequest { groups_names: vec![g()] }), GROUP, false);
    }

    fn administration(&mut self) {
        let t = || ByteString::from("t");
        let topic = new!(create_topics::NewTopic { name: t() });
        self.refuses(7, new!(create_topics::CreateTopicsRequest { topics: vec![topic] }), TOPIC, false);
        let topic = new!(create_partitions::CreatePartitionsTopic { name: t(), count: 2 });
        self.refuses(3, new!(create_partitions::CreatePartitionsRequest { topics: vec![topic] }), TOPIC, false);
        let topic = new!(delete_records::DeleteRecordsTopic { name: t(), partitions: vec![Default::default()] });
        self.refuses(2, new!(delete_records::DeleteRecordsRequest { topics: vec![topic] }), TOPIC, false);
        for (kind, name, code) in [(2, "t", TOPIC), (4, "1", CLUSTER)] {
            let asked =
                new!(describe_configs::DescribeConfigsResource { resource_type: kind, resource_name: name.into() });
            self.refuses(4, new!(describe_configs::DescribeConfigsRequest { resources: vec![asked] }), code, kind == 2);
        }
        let asked = new!(alter_configs::AlterConfigsResource { resource_type: 2, resource_name: t() });
        self.refuses(2, new!(alter_configs::AlterConfigsRequest { resources: vec![asked] }), TOPIC, false);
        let resources =
            vec![new!(incremental_alter_configs::AlterConfigsResource { resource_type: 2, resource_name: t() })];
        self.refuses(
            1,
            new!(incremental_alter_configs::IncrementalAlterConfigsRequest { resources: resources }),
            TOPIC,
            false,
        );
        self.refuses(4, describe_log_dirs::DescribeLogDirsRequest::default(), CLUSTER, false);
        // It says no more than Metadata, which every user needs.
        self.call(1, &describe_cluster::DescribeClusterRequest::default());
        self.refuses(5, new!(delete_topics::DeleteTopicsRequest { topic_names: vec![t()] }), TOPIC, false);
    }
}

#[test]
fn each_refuses_the_anonymous_and_the_unpermitted() {
    let guarded = Guarded::start(&[]);
    guarded.administer("POST /api/v1/topics", json!({"name": "t"}));
    guarded.add_user("outsider", &["admin:topic:other*", "admin:group:other*"]);
    guarded.add_user("reader", &["read:topic:t", "read:group:g"]);
    ["outsider", "reader"].into_iter().for_each(|user| guarded.give_password(user));
    let [outsider, reader, admin] = ["outsider", "reader", "admin"].map(|user| guarded.kafka_as(user));
    let walked = [ApiKey::API_VERSIONS, ApiKey::SASL_HANDSHAKE, ApiKey::SASL_AUTHENTICATE].into();
    let mut walk = Walk { guarded, outsider, reader, admin, walked };
    walk.records();
    walk.offsets();
    walk.groups();
    walk.administration();
    let advertised = Client::connect(&walk.guarded.node.kafka).api_versions();
    assert_eq!(walk.walked, advertised.iter().map(|api| api.api_key).collect());
    assert!(walk.guarded.node.metric("firn_auth_denials_total{listener=\"kafka\"}") > 30);
}

#[test]
fn asking_about_a_topic_creates_it_only_for_a_writer() {
    let guarded = Guarded::start(&[]);
    guarded.add_user("ada", &["read:topic:in", "write:topic:out"]);
    guarded.give_password("ada");
    let topics = ["in", "out", "else"].map(|name| new!(metadata::MetadataRequestTopic { name: Some(name.into()) }));
    let request = new!(metadata::MetadataRequest { topics: Some(topics.into()), allow_auto_topic_creation: true });
    let codes = guarded.kafka_as("ada").kafka(12, &request).unwrap().topics.into_iter().map(|it| it.error_code);
    assert_eq!(Vec::from_iter(codes), [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::NONE, TOPIC]);
    assert_eq!(guarded.administer("GET /api/v1/topics", json!({}))["items"].as_array().unwrap().len(), 1);
}

#[test]
fn neither_a_pattern_nor_anothers_fetch_session_shows_a_hidden_topic() {
    let guarded = Guarded::start(&[]);
    for name in ["hidden", "open"] {
        guarded.administer("POST /api/v1/topics", json!({"name": name}));
    }
    guarded.add_user("ada", &["read:topic:open", "read:group:g"]);
    guarded.give_password("ada");
    let (mut ada, mut admin) = (guarded.kafka_as("ada"), guarded.kafka_as("admin"));
    let join = new!(consumer_group_heartbeat::ConsumerGroupHeartbeatRequest {
        group_id: "g".into(),
        member_id: "m".into(),
        rebalance_timeout_ms: 60_000,
        subscribed_topic_regex: Some(".*".into()),
        topic_partitions: Some(Vec::new()),
    });
    assert_eq!(ada.kafka(1, &join).unwrap().assignment.unwrap().topic_partitions.len(), 1);
    let describe = new!(consumer_group_describe::ConsumerGroupDescribeRequest { group_ids: vec!["g".into()] });
    let shows = |wire: &mut Wire| format!("{:?}", wire.kafka(0, &describe).unwrap()).contains("hidden");
    assert_eq!((shows(&mut ada), shows(&mut admin)), (false, true));

    let topic = new!(fetch::FetchTopic { topic: "hidden".into(), partitions: vec![Default::default()] });
    let opened = admin.kafka(12, &new!(fetch::FetchRequest { topics: vec![topic], session_epoch: 0 })).unwrap();
    let next = new!(fetch::FetchRequest { session_id: opened.session_id, session_epoch: 1 });
    let codes = [ada, admin].map(|mut wire| wire.kafka(12, &next).unwrap().error_code);
    assert_eq!(codes, [ErrorCode::FETCH_SESSION_ID_NOT_FOUND, ErrorCode::NONE]);
}
