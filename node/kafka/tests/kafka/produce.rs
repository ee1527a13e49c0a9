//! Produce and InitProducerId.

use bytes::Bytes;
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::init_producer_id::InitProducerIdRequest;
use firn_kafka_wire::produce::{ProducePartition, ProduceRequest};
use firn_records::{Codec, TopicId};

use crate::node::TestNode;
use crate::requests::{batch, builder, fetch, produce, values};

/// Overwrites a part of a batch, and gives it a CRC to match.
fn altered(batch: Bytes, start: usize, bytes: &[u8]) -> Bytes {
    let mut batch = batch.to_vec();
    batch[start..start + bytes.len()].copy_from_slice(bytes);
    let crc = crc32c::crc32c(&batch[21..]);
    batch[17..21].copy_from_slice(&crc.to_be_bytes());
    batch.into()
}

#[test]
fn every_version_and_codec_is_appended_but_zstd_needs_version_7() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (topic_id, mut written) = (client.create("t", 1, &[]), Vec::new());
    for (version, codec) in (3..=13).flat_map(|version| Codec::ALL.map(|codec| (version, codec))) {
        let value = format!("{version} {codec}").into_bytes();
        let mut request =
            ProduceRequest { acks: 1, ..produce("t", 0, builder(codec, firn_io::wall_ms(), &value).finish()) };
        request.topic_data[0].topic_id = topic_id;
        let reply = client.call_in(version, &request).responses.remove(0).partition_responses.remove(0);
        if codec == Codec::Zstd && version < 7 {
            assert_eq!(reply.error_code, ErrorCode::UNSUPPORTED_COMPRESSION_TYPE);
        } else {
            assert_eq!((reply.error_code, reply.base_offset), (ErrorCode::NONE, written.len() as i64));
            written.push(value);
        }
    }
    assert_eq!(values(&client.fetch(&fetch("t", &[(0, 0)]))[0]), written);
}

#[test]
fn each_partition_of_a_request_has_its_own_outcome() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 2, &[("max.message.bytes", "500")]);
    let mut corrupt = batch(b"x").to_vec();
    corrupt[65] ^= 1;
    let cases = [
        (0, Some(corrupt.into()), ErrorCode::CORRUPT_MESSAGE, -1),
        (1, Some(batch(b"a")), ErrorCode::NONE, 0),
        (2, Some(batch(b"b")), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, -1),
        (-1, Some(batch(b"b")), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, -1),
        (0, Some(batch(&[0; 500])), ErrorCode::MESSAGE_TOO_LARGE, -1),
        (0, None, ErrorCode::INVALID_RECORD, -1),
        (0, Some(batch(b"c")), ErrorCode::NONE, 0),
    ];
    let mut request = produce("t", 0, Bytes::new());
    request.topic_data[0].partition_data =
        cases.iter().map(|it| ProducePartition { index: it.0, records: it.1.clone() }).collect();
    let replies = client.call(&request).responses.remove(0).partition_responses;
    let replies: Vec<_> = replies.iter().map(|it| (it.index, it.error_code, it.base_offset)).collect();
    assert_eq!(replies, cases.map(|(index, _, code, offset)| (index, code, offset)));

    let mut code = |version, request| {
        client.call_in::<ProduceRequest>(version, &request).responses[0].partition_responses[0].error_code
    };
    assert_eq!(code(12, ProduceRequest { acks: 2, ..produce("t", 0, batch(b"x")) }), ErrorCode::INVALID_REQUIRED_ACKS);
    assert_eq!(code(12, produce("missing", 0, batch(b"x"))), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    request.topic_data[0].topic_id = TopicId([9; 16]);
    assert_eq!(code(13, request), ErrorCode::UNKNOWN_TOPIC_ID);
    assert_eq!(client.list("t", 0, -1).offset, 1);
}

#[test]
fn acks_0_gets_no_reply_and_its_failure_closes_the_connection() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 1, &[]);
    client.send(12, &ProduceRequest { acks: 0, ..produce("t", 0, batch(b"quiet")) });
    assert_eq!(client.append("t", 0, b"loud"), 1);
    client.send(12, &ProduceRequest { acks: 0, ..produce("t", 5, batch(b"lost")) });
    client.assert_closed();
    crate::node::wait_until(|| node.closes("acks_0_failure") == 1);
}

#[test]
fn compressed_records_are_checked_only_if_the_setting_says_so() {
    // Both the count and the last offset delta claim a second record.
    let lie =
        |size| altered(altered(builder(Codec::Lz4, 1, &vec![7; size]).finish(), 23, &[0, 0, 0, 1]), 57, &[0, 0, 0, 2]);
    for (setting, code) in [("false", ErrorCode::NONE), ("true", ErrorCode::INVALID_RECORD)] {
        let node = TestNode::with(&[("produce.check.compressed.enable", setting)], |_| {});
        let mut client = node.connect();
        client.create("t", 1, &[]);
        assert_eq!([10, 1 << 20].map(|size| client.produce("t", 0, lie(size)).error_code), [code; 2]);
    }
}

#[test]
fn a_batch_that_is_mended_off_the_shard_keeps_its_place() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 1, &[]);
    let later_ms = firn_io::wall_ms() + 60_000;
    let unstamped = |size| altered(builder(Codec::Zstd, later_ms, &vec![7; size]).finish(), 35, &[0xff; 8]);
    let mut bytes = Vec::new();
    let batches = [batch(b"a"), unstamped(4 << 20), batch(b"b"), unstamped(16 << 20)];
    let tickets = batches.map(|batch| client.encode(12, &produce("t", 0, batch), &mut bytes));
    client.write(&bytes);
    let replies = tickets.map(|ticket| client.receive(ticket).responses.remove(0).partition_responses.remove(0));
    assert_eq!(replies.each_ref().map(|reply| reply.base_offset), [0, 1, 2, -1]);
    assert_eq!(replies[3].error_code, ErrorCode::MESSAGE_TOO_LARGE);
    assert_eq!(client.list("t", 0, later_ms).offset, 1);
}

#[test]
fn a_repeated_batch_is_recognised_after_a_restart() {
    let mut node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 1, &[]);
    let id = client.call(&InitProducerIdRequest::default()).producer_id;
    let stamped = |epoch, sequence| {
        let mut builder = builder(Codec::None, firn_io::wall_ms(), b"x");
        builder.producer(id, epoch, sequence);
        builder.finish()
    };
    assert_eq!([0, 1, 1].map(|sequence| client.produce("t", 0, stamped(1, sequence)).base_offset), [0, 1, 1]);

    node.restart();
    let mut client = node.connect();
    assert_eq!([0, 1, 2].map(|sequence| client.produce("t", 0, stamped(1, sequence)).base_offset), [0, 1, 2]);
    assert_eq!(client.produce("t", 0, stamped(1, 9)).error_code, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_eq!(client.produce("t", 0, stamped(0, 3)).error_code, ErrorCode::INVALID_PRODUCER_EPOCH);
    assert_eq!(client.list("t", 0, -1).offset, 3);
    assert!(client.call(&InitProducerIdRequest::default()).producer_id > id);
}

#[test]
fn a_transactional_id_is_refused_for_good() {
    let node = TestNode::start();
    let reply =
        node.connect().call(&InitProducerIdRequest { transactional_id: Some("t".into()), ..Default::default() });
    assert_eq!((reply.error_code, reply.producer_id), (ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, -1));
    assert!(!reply.error_code.is_retriable());
}
