//! A Kafka client that sends one request at a time and retries nothing, so that a test sees every answer.

use std::io;

use bytes::Bytes;
use firn_kafka_wire::api_versions::{ApiVersion, ApiVersionsRequest};
use firn_kafka_wire::create_topics::{CreateTopicsRequest, NewTopic, NewTopicConfig};
use firn_kafka_wire::delete_records::{DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic};
use firn_kafka_wire::delete_topics::DeleteTopicsRequest;
use firn_kafka_wire::fetch::{FetchPartition, FetchRequest, FetchTopic};
use firn_kafka_wire::init_producer_id::InitProducerIdRequest;
use firn_kafka_wire::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use firn_kafka_wire::offset_commit::{OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use firn_kafka_wire::produce::{ProducePartition, ProduceRequest, ProduceTopic};
use firn_kafka_wire::{ErrorCode, Request};
use firn_records::Batch;

use super::{PATIENCE, Wire, eventually, require};

const TOPIC: &str = "events";

/// It works on one topic.
pub struct Client(pub Wire);

impl Client {
    pub fn connect(address: &str) -> Self {
        Self(Wire::plain(address))
    }

    fn call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        self.0.kafka(version, request)
    }

    /// Creates the topic, such that each segment is offloaded when it is sealed, and then evicted unless it is the last.
    pub fn create_tiered_topic(&mut self, num_partitions: i32, segment_bytes: usize) {
        let segment_bytes = segment_bytes.to_string();
        let settings =
            [("remote.storage.enable", "true"), ("local.retention.bytes", "1"), ("segment.bytes", &segment_bytes)];
        let configs =
            settings.map(|(name, value)| NewTopicConfig { name: name.into(), value: Some(value.into()) }).into();
        let topic =
            NewTopic { name: TOPIC.into(), num_partitions, replication_factor: 1, configs, ..Default::default() };
        let reply = self.call(7, &CreateTopicsRequest { topics: vec![topic], ..Default::default() }).unwrap();
        assert_eq!(reply.topics[0].error_code, ErrorCode::NONE, "{reply:?}");
    }

    pub fn delete_topic(&mut self) {
        let reply = self.call(5, &DeleteTopicsRequest { topic_names: vec![TOPIC.into()], ..Default::default() });
        assert_eq!(reply.unwrap().responses[0].error_code, ErrorCode::NONE);
    }

    pub fn expire_before(&mut self, partition: usize, offset: i64) {
        let partitions = vec![DeleteRecordsPartition { partition_index: partition as i32, offset }];
        let topics = vec![DeleteRecordsTopic { name: TOPIC.into(), partitions }];
        let reply = self.call(2, &DeleteRecordsRequest { topics, timeout_ms: PATIENCE.as_millis() as i32 }).unwrap();
        assert_eq!(reply.topics[0].partitions[0].error_code, ErrorCode::NONE);
    }

    /// For partition 0.
    pub fn commit(&mut self, group: &'static str, committed_offset: i64) {
        let partitions = vec![OffsetCommitRequestPartition { committed_offset, ..Default::default() }];
        let topics = vec![OffsetCommitRequestTopic { name: TOPIC.into(), partitions, ..Default::default() }];
        let reply =
            self.call(8, &OffsetCommitRequest { group_id: group.into(), topics, ..Default::default() }).unwrap();
        assert_eq!(reply.topics[0].partitions[0].error_code, ErrorCode::NONE);
    }

    pub fn api_versions(&mut self) -> Vec<ApiVersion> {
        self.call(0, &ApiVersionsRequest::default()).unwrap().api_keys
    }

    pub fn new_producer(&mut self) -> (i64, i16) {
        let reply = self.call(4, &InitProducerIdRequest::default()).unwrap();
        assert_eq!(reply.error_code, ErrorCode::NONE);
        (reply.producer_id, reply.producer_epoch)
    }

    /// Returns the batch's offset, or an error if the connection broke.
    pub fn produce(&mut self, partition: usize, batch: Bytes) -> io::Result<u64> {
        let partition_data = vec![ProducePartition { index: partition as i32, records: Some(batch) }];
        let topic_data = vec![ProduceTopic { name: TOPIC.into(), partition_data, ..Default::default() }];
        let timeout_ms = PATIENCE.as_millis() as i32;
        let reply = self.call(9, &ProduceRequest { acks: -1, timeout_ms, topic_data, transactional_id: None })?;
        let answer = &reply.responses[0].partition_responses[0];
        assert_eq!(answer.error_code, ErrorCode::NONE, "{answer:?}");
        Ok(answer.base_offset as u64)
    }

    /// The offsets and values of the first fetch that is not empty. It holds at least one batch.
    pub fn fetch(&mut self, partition: usize, offset: u64, partition_max_bytes: i32) -> Vec<(u64, Vec<u8>)> {
        self.fetch_despite(ErrorCode::NONE, partition, offset, partition_max_bytes)
    }

    /// Takes the error `passing` for an empty fetch.
    pub fn fetch_despite(
        &mut self,
        passing: ErrorCode,
        partition: usize,
        offset: u64,
        partition_max_bytes: i32,
    ) -> Vec<(u64, Vec<u8>)> {
        let (partition, fetch_offset) = (partition as i32, offset as i64);
        let partitions = vec![FetchPartition { partition, fetch_offset, partition_max_bytes, ..Default::default() }];
        let topics = vec![FetchTopic { topic: TOPIC.into(), partitions, ..Default::default() }];
        let request = FetchRequest { max_wait_ms: 500, min_bytes: 1, topics, ..Default::default() };
        let bytes = eventually(|| {
            let reply = self.call(12, &request).unwrap();
            let answer = &reply.responses[0].partitions[0];
            let code = answer.error_code;
            assert!([ErrorCode::NONE, passing].contains(&code), "{code:?} at offset {offset} of partition {partition}");
            let bytes = answer.records.to_bytes();
            require(!bytes.is_empty(), format!("nothing at offset {offset} of partition {partition}")).map(|()| bytes)
        });
        let mut found = Vec::new();
        for batch in Batch::split(bytes).map(Result::unwrap) {
            batch.verify_crc().unwrap();
            found.extend(
                batch.records(0).unwrap().iter().map(|record| (record.offset.0, record.value.unwrap().to_vec())),
            );
        }
        found
    }

    /// `timestamp` is one of the constants of ListOffsets.
    pub fn offset(&mut self, partition: usize, timestamp: i64) -> i64 {
        let partitions =
            vec![ListOffsetsPartition { partition_index: partition as i32, timestamp, ..Default::default() }];
        let topics = vec![ListOffsetsTopic { name: TOPIC.into(), partitions }];
        let timeout_ms = PATIENCE.as_millis() as i32;
        let reply =
            self.call(11, &ListOffsetsRequest { replica_id: -1, isolation_level: 0, topics, timeout_ms }).unwrap();
        let answer = &reply.topics[0].partitions[0];
        assert_eq!(answer.error_code, ErrorCode::NONE);
        answer.offset
    }
}
