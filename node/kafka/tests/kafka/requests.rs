//! Everyday requests, and the parts of their replies that matter.

use bytes::Bytes;
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::create_topics::{CreateTopicsRequest, NewTopic, NewTopicConfig};
use firn_kafka_wire::fetch::{FetchPartition, FetchRequest, FetchTopic, FetchedPartition};
use firn_kafka_wire::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic, ListedPartition};
use firn_kafka_wire::produce::{ProducePartition, ProduceRequest, ProduceTopic, ProducedPartition};
use firn_records::{Batch, BatchBuilder, Codec, TopicId};

use crate::client::Client;

pub fn new_topic(name: &str, num_partitions: i32, settings: &[(&str, &str)]) -> NewTopic {
    let config = |&(name, value): &(&str, &str)| NewTopicConfig { name: name.into(), value: Some(value.into()) };
    let configs = settings.iter().map(config).collect();
    NewTopic { name: name.into(), num_partitions, replication_factor: 1, configs, ..Default::default() }
}

pub fn create(topics: Vec<NewTopic>) -> CreateTopicsRequest {
    CreateTopicsRequest { topics, ..Default::default() }
}

pub fn builder(codec: Codec, timestamp_ms: i64, value: &[u8]) -> BatchBuilder {
    let mut builder = BatchBuilder::new(codec);
    builder.push(timestamp_ms, None, Some(value), &[]);
    builder
}

pub fn batch(value: &[u8]) -> Bytes {
    builder(Codec::None, firn_io::wall_ms(), value).finish()
}

pub fn produce(topic: &str, index: i32, records: Bytes) -> ProduceRequest {
    let partition_data = vec![ProducePartition { index, records: Some(records) }];
    let topic_data = vec![ProduceTopic { name: topic.into(), partition_data, ..Default::default() }];
    ProduceRequest { acks: -1, topic_data, ..Default::default() }
}

/// Takes partitions with their offsets.
pub fn fetch(topic: &str, positions: &[(i32, i64)]) -> FetchRequest {
    let wanted = |&(partition, fetch_offset)| FetchPartition {
        partition,
        fetch_offset,
        partition_max_bytes: i32::MAX,
        ..Default::default()
    };
    let partitions = positions.iter().map(wanted).collect();
    FetchRequest {
        topics: vec![FetchTopic { topic: topic.into(), partitions, ..Default::default() }],
        ..Default::default()
    }
}

/// A fetch that outlasts any test unless records come.
pub fn long_poll(topic: &str, positions: &[(i32, i64)]) -> FetchRequest {
    FetchRequest { min_bytes: 1, max_wait_ms: 3_600_000, ..fetch(topic, positions) }
}

/// Takes partitions with their timestamps.
pub fn list(topic: &str, questions: &[(i32, i64)]) -> ListOffsetsRequest {
    let asked =
        |&(partition_index, timestamp)| ListOffsetsPartition { partition_index, timestamp, ..Default::default() };
    let topics = vec![ListOffsetsTopic { name: topic.into(), partitions: questions.iter().map(asked).collect() }];
    ListOffsetsRequest { replica_id: -1, topics, ..Default::default() }
}

pub fn values(partition: &FetchedPartition) -> Vec<Vec<u8>> {
    assert_eq!(partition.error_code, ErrorCode::NONE);
    let values_of = |batch: Batch| {
        batch.verify_crc().unwrap();
        let records = batch.records(usize::MAX).unwrap();
        records.iter().map(|record| record.value.unwrap().to_vec()).collect::<Vec<_>>()
    };
    Batch::split(partition.records.to_bytes()).map(Result::unwrap).flat_map(values_of).collect()
}

impl Client {
    pub fn create(&mut self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> TopicId {
        let created = self.call(&create(vec![new_topic(name, partitions, settings)])).topics.remove(0);
        assert_eq!(created.error_code, ErrorCode::NONE, "{created:?}");
        created.topic_id
    }

    pub fn produce(&mut self, topic: &str, index: i32, records: Bytes) -> ProducedPartition {
        self.call(&produce(topic, index, records)).responses.remove(0).partition_responses.remove(0)
    }

    /// Returns the offset.
    pub fn append(&mut self, topic: &str, index: i32, value: &[u8]) -> i64 {
        let produced = self.produce(topic, index, batch(value));
        assert_eq!(produced.error_code, ErrorCode::NONE, "{produced:?}");
        produced.base_offset
    }

    pub fn fetch(&mut self, request: &FetchRequest) -> Vec<FetchedPartition> {
        self.call(request).responses.remove(0).partitions
    }

    pub fn list(&mut self, topic: &str, index: i32, timestamp: i64) -> ListedPartition {
        self.call(&list(topic, &[(index, timestamp)])).topics.remove(0).partitions.remove(0)
    }

    /// A topic whose partition 0 has offsets 0 to 2 in the bucket alone, and offset 3 on the disk alone.
    pub fn create_evicted(&mut self, name: &str) {
        self.create(
            name,
            2,
            &[("segment.bytes", "1048576"), ("remote.storage.enable", "true"), ("local.retention.bytes", "1")],
        );
        (0..4).for_each(|fill| _ = self.append(name, 0, &vec![fill; 600_000]));
        crate::node::wait_until(|| self.list(name, 0, -4).offset == 3);
    }
}
