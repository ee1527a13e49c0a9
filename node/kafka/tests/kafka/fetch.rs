use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::fetch::FetchRequest;
use firn_kafka_wire::metadata::MetadataRequest;
use firn_records::{Codec, TopicId};
use firn_store::{ErrorKind, Verdict};

use crate::node::{TestNode, wait_until};
use crate::requests::{batch, builder, fetch, long_poll, produce, values};

#[test]
fn every_version_returns_the_records_and_the_bounds() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic_id = client.create("t", 1, &[]);
    [b"a", b"b", b"c"].iter().for_each(|value| _ = client.append("t", 0, *value));
    let mut request = FetchRequest { isolation_level: 1, ..fetch("t", &[(0, 1)]) };
    request.topics[0].topic_id = topic_id;
    for version in 4..=18 {
        let reply = client.call_in(version, &request);
        let partition = &reply.responses[0].partitions[0];
        assert_eq!(values(partition), [b"b", b"c"]);
        assert_eq!((reply.session_id, partition.high_watermark, partition.last_stable_offset), (0, 3, 3));
    }
}

#[test]
fn a_refusal_is_answered_without_waiting() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 2, &[]);
    client.produce("t", 1, builder(Codec::Zstd, firn_io::wall_ms(), b"z").finish());
    let epoch = client.call(&MetadataRequest::default()).topics[0].partitions[0].leader_epoch;
    let believing = |epoch| {
        let mut request = long_poll("t", &[(1, 0)]);
        request.topics[0].partitions[0].current_leader_epoch = epoch;
        request
    };
    let mut by_id = long_poll("t", &[(0, 0)]);
    by_id.topics[0].topic_id = TopicId([9; 16]);
    let cases = [
        (12, long_poll("missing", &[(0, 0)]), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (12, long_poll("t", &[(2, 0), (0, 0)]), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (13, by_id, ErrorCode::UNKNOWN_TOPIC_ID),
        (12, long_poll("t", &[(0, 1)]), ErrorCode::OFFSET_OUT_OF_RANGE),
        (12, long_poll("t", &[(0, -1)]), ErrorCode::OFFSET_OUT_OF_RANGE),
        (12, believing(epoch + 1), ErrorCode::UNKNOWN_LEADER_EPOCH),
        (12, believing(if epoch == 0 { -2 } else { epoch - 1 }), ErrorCode::FENCED_LEADER_EPOCH),
        (10, believing(epoch), ErrorCode::NONE),
        (9, believing(epoch), ErrorCode::UNSUPPORTED_COMPRESSION_TYPE),
    ];
    for (version, request, code) in cases {
        assert_eq!(client.call_in(version, &request).responses[0].partitions[0].error_code, code, "{request:?}");
    }
    let incremental = FetchRequest { session_id: 5, session_epoch: 1, ..long_poll("t", &[(0, 0)]) };
    assert_eq!(client.call(&incremental).error_code, ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
}

#[test]
fn byte_limits_hold_except_for_the_first_batch() {
    let node = TestNode::with(&[("fetch.max.bytes", "5500")], |_| {});
    let mut client = node.connect();
    client.create("t", 2, &[]);
    (0..8).for_each(|count| _ = client.append("t", count % 2, &[0; 1000]));
    let mut counts = |max_bytes, partition_max_bytes| {
        let mut request = FetchRequest { max_bytes, ..fetch("t", &[(0, 0), (1, 0)]) };
        request.topics[0]
            .partitions
            .iter_mut()
            .for_each(|partition| partition.partition_max_bytes = partition_max_bytes);
        client.fetch(&request).iter().map(|partition| values(partition).len()).collect::<Vec<_>>()
    };
    assert_eq!(counts(i32::MAX, i32::MAX), [4, 1]);
    assert_eq!(counts(i32::MAX, 2500), [2, 2]);
    assert_eq!(counts(3500, 2500), [2, 1]);
    assert_eq!(counts(1, i32::MAX), [1, 0]);
    assert_eq!(counts(-1, -1), [1, 0]);
}

#[test]
fn a_long_poll_ends_when_either_shard_has_enough_or_the_time_is_up() {
    let node = TestNode::start();
    let (mut reader, mut writer) = (node.connect(), node.connect());
    writer.create("t", 2, &[]);
    for index in 0..2 {
        let ticket = reader.send(12, &FetchRequest { min_bytes: 1000, ..long_poll("t", &[(0, 2 * index), (1, 0)]) });
        wait_until(|| node.requests("Fetch") == index as u64 + 1);
        writer.append("t", index as i32, b"too little");
        writer.append("t", index as i32, &[0; 1000]);
        assert_eq!(values(&reader.receive(ticket).responses[0].partitions[index as usize]).len(), 2);
    }
    let empty = reader.fetch(&FetchRequest { max_wait_ms: 20, ..long_poll("t", &[(0, 2)]) });
    assert_eq!((values(&empty[0]).len(), empty[0].high_watermark), (0, 2));
}

#[test]
fn a_long_poll_waits_even_if_its_own_request_is_large() {
    let node = TestNode::with(&[], |budget| budget.request_bytes = 32 << 20);
    let (mut reader, mut writer) = (node.connect(), node.connect());
    writer.create("t", 1, &[]);
    let ticket = reader.send(12, &long_poll("t", &[(0, 0); 2500]));
    wait_until(|| node.requests("Fetch") == 1);
    writer.append("t", 0, b"news");
    assert_eq!(values(&reader.receive(ticket).responses[0].partitions[0]), [b"news"]);
}

#[test]
fn a_reply_of_more_pieces_than_one_write_takes_arrives_whole() {
    let node = TestNode::with(&[], |budget| budget.reply_bytes = 32 << 20);
    let mut client = node.connect();
    client.create("t", 1, &[]);
    let written: Vec<_> = (0..2500).map(|count| vec![count as u8; 2100]).collect();
    let tickets: Vec<_> = written.iter().map(|value| client.send(12, &produce("t", 0, batch(value)))).collect();
    tickets.into_iter().for_each(|ticket| _ = client.receive(ticket));
    assert!(values(&client.fetch(&fetch("t", &[(0, 0)]))[0]) == written);
}

#[test]
fn a_failing_bucket_is_retriable_and_damage_is_never_skipped() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create_evicted("t");
    node.store.set_hook(|_| async { Verdict::Fail(ErrorKind::Unavailable) });
    let request = fetch("t", &[(0, 0)]);
    wait_until(|| client.fetch(&request)[0].error_code == ErrorCode::KAFKA_STORAGE_ERROR);
    wait_until(|| {
        client.call_in(5, &request).responses[0].partitions[0].error_code == ErrorCode::NOT_LEADER_OR_FOLLOWER
    });

    let is_last = |key: &String| key.contains("00000000000000000002-") && key.ends_with(".log");
    let last = node.store.keys().into_iter().find(is_last).unwrap();
    node.store.damage(&last, |bytes| bytes.iter_mut().rev().take(100).for_each(|byte| *byte ^= 1));
    node.store.clear_hook();
    wait_until(|| client.fetch(&request)[0].records.size_bytes() > 0);
    assert!(values(&client.fetch(&request)[0])[0] == vec![0; 600_000]);
    wait_until(|| client.fetch(&fetch("t", &[(0, 2)]))[0].error_code == ErrorCode::CORRUPT_MESSAGE);
}
