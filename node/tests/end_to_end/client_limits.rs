//! The limits on what a client may hold.

use std::io::Write;

use firn_kafka_wire::api_versions::ApiVersionsRequest;
use firn_kafka_wire::fetch::{FetchPartition, FetchRequest, FetchTopic};
use firn_kafka_wire::produce::{ProducePartition, ProduceRequest, ProduceTopic};
use firn_kafka_wire::{ErrorCode, encode_request};
use firn_records::{BatchBuilder, Codec};

use crate::rig::{Home, Wire, Writer, eventually, require};

#[test]
fn connections_of_both_protocols_and_all_shards_count_against_one_limit() {
    let mut home = Home::new();
    let node = home.shards(2).start_with(&["max.connections=2"]);
    let used =
        |count| eventually(|| require(node.metric("firn_limit_used{setting=\"max.connections\"}") == count, "used"));
    let (first, _second) = (Wire::plain(&node.kafka), Wire::plain(&node.pulsar));
    used(2);
    Wire::plain(&node.kafka).assert_closed();
    assert_eq!(node.metric("firn_limit_refusals_total{setting=\"max.connections\"}"), 1);
    drop(first);
    used(1);
    assert!(!node.client().api_versions().is_empty());
}

#[test]
fn a_half_sent_request_closes_its_connection_and_silence_between_requests_does_not() {
    let home = Home::new();
    let node = home.start_with(&["connections.max.half.sent.ms=200"]);
    let mut quiet = node.client();
    quiet.api_versions();
    for sent_bytes in [2, 100, 50_000] {
        let mut wire = Wire::plain(&node.kafka);
        wire.0.write_all(&[&100_000u32.to_be_bytes()[..], &[0; 50_000]].concat()[..sent_bytes]).unwrap();
        wire.assert_closed();
    }
    node.await_closes("half_sent", 3);
    assert!(quiet.0.kafka(0, &ApiVersionsRequest::default()).is_ok());
}

#[test]
fn replies_that_stay_unread_close_their_connection() {
    // The replies exceed the sockets' buffers and fit in memory, or a shortage could close the connection first.
    let mut home = Home::new();
    let node = home.flag("--memory", "1GiB").start_with(&["connections.max.unread.ms=200"]);
    Writer::new(&node, 1, 64 << 20).write(&mut node.client(), 1).unwrap();
    let partitions = vec![FetchPartition { partition_max_bytes: 1 << 20, ..Default::default() }];
    let topics = vec![FetchTopic { topic: "events".into(), partitions, ..Default::default() }];
    let fetch = encode_request(0, 12, "test", &FetchRequest { topics, ..Default::default() }).unwrap().to_bytes();
    let mut wire = Wire::plain(&node.kafka);
    wire.0.write_all(&fetch.repeat(200)).unwrap();
    node.await_closes("unread", 1);
}

#[test]
fn a_batch_that_decompresses_to_too_much_is_refused_and_counted() {
    let home = Home::new();
    let node = home.start_with(&["max.decompressed.bytes=100KiB", "produce.check.compressed.enable=true"]);
    let mut client = node.client();
    client.create_tiered_topic(1, 1 << 20);
    for (size_bytes, expected) in [(90 << 10, ErrorCode::NONE), (110 << 10, ErrorCode::MESSAGE_TOO_LARGE)] {
        let mut batch = BatchBuilder::new(Codec::Zstd);
        batch.push(firn_io::wall_ms(), None, Some(&vec![0; size_bytes]), &[]);
        let partition_data = vec![ProducePartition { index: 0, records: Some(batch.finish()) }];
        let topic_data = vec![ProduceTopic { name: "events".into(), partition_data, ..Default::default() }];
        let reply = client.0.kafka(9, &ProduceRequest { acks: -1, topic_data, ..Default::default() }).unwrap();
        assert_eq!(reply.responses[0].partition_responses[0].error_code, expected);
    }
    assert_eq!(node.metric("firn_limit_refusals_total{setting=\"max.decompressed.bytes\"}"), 1);
}
