use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::list_offsets::ListOffsetsRequest;
use firn_records::Codec;

use crate::node::TestNode;
use crate::requests::{builder, list};

#[test]
fn offsets_are_found_by_time() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 1, &[("retention.ms", "-1")]);
    for timestamp_ms in [100, 300, 200] {
        client.produce("t", 0, builder(Codec::Gzip, timestamp_ms, b"x").finish());
    }
    let found = [0, 101, 301, -3].map(|timestamp| client.list("t", 0, timestamp)).map(|it| (it.offset, it.timestamp));
    assert_eq!(found, [(0, 100), (1, 300), (-1, -1), (1, 300)]);
    assert_eq!([-1, -2, -4, -5, -6].map(|timestamp| client.list("t", 0, timestamp).offset), [3, 0, 0, -1, -1]);
}

#[test]
fn landmarks_span_both_tiers_and_a_silent_bucket_fails_only_searches() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create_evicted("t");
    assert_eq!([-1, -2, -4, -5, -6].map(|timestamp| client.list("t", 0, timestamp).offset), [4, 0, 3, 2, 3]);

    node.store.set_hook(|_| std::future::pending());
    let reply = client.call(&ListOffsetsRequest { timeout_ms: 50, ..list("t", &[(0, 0), (1, -1)]) });
    let partitions: Vec<_> = reply.topics[0].partitions.iter().map(|it| (it.error_code, it.offset)).collect();
    assert_eq!(partitions, [(ErrorCode::REQUEST_TIMED_OUT, -1), (ErrorCode::NONE, 0)]);
}

#[test]
fn questions_that_cannot_be_answered_are_refused() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 5, &[]);
    let mut request = list("t", &[(0, -1), (0, -2), (1, -4), (2, -7), (3, -1), (5, -1), (4, -3)]);
    request.topics[0].partitions[4].current_leader_epoch = 1000;
    let codes: Vec<_> = client.call_in(7, &request).topics[0].partitions.iter().map(|it| it.error_code).collect();
    let expected = [
        ErrorCode::INVALID_REQUEST,
        ErrorCode::INVALID_REQUEST,
        ErrorCode::UNSUPPORTED_VERSION,
        ErrorCode::UNSUPPORTED_VERSION,
        ErrorCode::UNKNOWN_LEADER_EPOCH,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode::NONE,
    ];
    assert_eq!(codes, expected);
}
