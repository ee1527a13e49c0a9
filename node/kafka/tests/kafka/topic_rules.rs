//! What a topic's settings do to the batches that are produced to it.

use firn_io::wall_ms;
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::produce::ProducePartition;
use firn_records::{Batch, BatchBuilder, Codec};

use crate::client::Client;
use crate::node::TestNode;
use crate::requests::{builder, fetch, produce, values};

fn stored(client: &mut Client, topic: &str) -> Vec<Batch> {
    let partition = client.fetch(&fetch(topic, &[(0, 0)])).remove(0);
    Batch::split(partition.records.to_bytes())
        .map(Result::unwrap)
        .inspect(|batch| batch.verify_crc().unwrap())
        .collect()
}

#[test]
fn every_codec_is_turned_into_the_topics() {
    let node = TestNode::start();
    let mut client = node.connect();
    for (name, codec) in ["uncompressed", "gzip", "snappy", "lz4", "zstd"].into_iter().zip(Codec::ALL) {
        client.create(name, 1, &[("compression.type", name), ("compression.gzip.level", "1")]);
        for sent in Codec::ALL {
            assert_eq!(
                client.produce(name, 0, builder(sent, wall_ms(), &[sent as u8; 500]).finish()).error_code,
                ErrorCode::NONE
            );
        }
        assert_eq!(Vec::from_iter(stored(&mut client, name).iter().map(Batch::codec)), [codec; 5]);
        assert_eq!(values(&client.fetch(&fetch(name, &[(0, 0)]))[0]), Codec::ALL.map(|sent| vec![sent as u8; 500]));
    }
}

#[test]
fn the_size_limit_holds_for_a_batch_both_as_sent_and_as_stored() {
    let node = TestNode::start();
    let mut client = node.connect();
    for (name, sent) in [("uncompressed", Codec::Zstd), ("zstd", Codec::None)] {
        client.create(name, 1, &[("compression.type", name), ("max.message.bytes", "1000")]);
        assert_eq!(
            client.produce(name, 0, builder(sent, wall_ms(), &[0; 1000]).finish()).error_code,
            ErrorCode::MESSAGE_TOO_LARGE
        );
    }
}

#[test]
fn batches_that_grow_beyond_a_requests_allowance_are_left_to_be_sent_again() {
    let node = TestNode::with(&[], |budget| budget.request_bytes = 8 << 20);
    let mut client = node.connect();
    client.create("t", 4, &[("compression.type", "uncompressed")]);
    let records = builder(Codec::Zstd, wall_ms(), &[0; 600_000]).finish();
    let mut request = produce("t", 0, records.clone());
    request.topic_data[0]
        .partition_data
        .extend((1..4).map(|index| ProducePartition { index, records: Some(records.clone()) }));
    for _ in 0..3 {
        let partitions = client.call(&request).responses.remove(0).partition_responses;
        let codes = Vec::from_iter(partitions.iter().map(|it| it.error_code));
        assert_eq!(codes, [[ErrorCode::NONE; 2], [ErrorCode::REQUEST_TIMED_OUT; 2]].concat());
    }
}

#[test]
fn log_append_time_replaces_any_timestamp_and_a_repeat_gets_the_first_one() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 1, &[("message.timestamp.type", "LogAppendTime")]);
    let mut builder = builder(Codec::Gzip, i64::MAX, b"a");
    builder.producer(1, 0, 0);
    let (batch, before_ms) = (builder.finish(), wall_ms());
    let time_ms = client.produce("t", 0, batch.clone()).log_append_time_ms;
    assert!((before_ms..=wall_ms()).contains(&time_ms));
    assert_eq!(client.produce("t", 0, batch).log_append_time_ms, time_ms);
    let records = stored(&mut client, "t")[0].records(1 << 20).unwrap();
    assert_eq!(Vec::from_iter(records.iter().map(|record| record.timestamp_ms)), [time_ms]);
    assert_eq!((client.list("t", 0, time_ms).offset, client.list("t", 0, time_ms + 1).offset), (0, -1));
}

#[test]
fn a_record_that_breaks_a_rule_of_the_topic_fails_its_batch() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 1, &[("cleanup.policy", "compact"), ("message.timestamp.before.max.ms", "1h")]);
    let (now_ms, key) = (wall_ms(), Some(&b"key"[..]));
    for codec in [Codec::None, Codec::Lz4] {
        for (timestamp_ms, second_key, code) in [
            (-1, key, ErrorCode::NONE),
            (now_ms, None, ErrorCode::INVALID_RECORD),
            (now_ms - 4_000_000, key, ErrorCode::INVALID_TIMESTAMP),
            (now_ms + 4_000_000, key, ErrorCode::INVALID_TIMESTAMP),
        ] {
            let mut builder = BatchBuilder::new(codec);
            builder.push(now_ms, key, None, &[]);
            builder.push(timestamp_ms, second_key, None, &[]);
            assert_eq!(client.produce("t", 0, builder.finish()).error_code, code, "{codec} {timestamp_ms}");
        }
    }
}
