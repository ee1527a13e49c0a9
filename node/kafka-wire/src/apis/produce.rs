//! Produce: append one batch to each of some partitions.

use bytes::Bytes;
use firn_records::TopicId;

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    PRODUCE, versions 3..=13, flexible from 9, ProduceRequest => ProduceResponse;

    struct ProduceRequest {
        transactional_id: Option<ByteString>,
        /// 0 asks for no response, 1 for the leader's word, and -1 for that of every replica in sync.
        acks: i16,
        timeout_ms: i32,
        topic_data: Vec<ProduceTopic>,
    }

    struct ProduceTopic {
        name: ByteString [..=12],
        topic_id: TopicId [13..],
        partition_data: Vec<ProducePartition>,
    }

    struct ProducePartition {
        index: i32,
        records: Option<Bytes>,
    }

    struct ProduceResponse {
        responses: Vec<ProducedTopic>,
        throttle_time_ms: i32,
        node_endpoints: Vec<NodeEndpoint> [10.., tag 0],
    }

    struct ProducedTopic {
        name: ByteString [..=12],
        topic_id: TopicId [13..],
        partition_responses: Vec<ProducedPartition>,
    }

    struct ProducedPartition {
        index: i32,
        error_code: ErrorCode,
        base_offset: i64,
        /// -1 when the records keep the producer's timestamps.
        log_append_time_ms: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        record_errors: Vec<RecordError> [8..],
        error_message: Option<ByteString> [8..],
        current_leader: CurrentLeader [10.., tag 0],
    }

    struct RecordError {
        batch_index: i32,
        batch_index_error_message: Option<ByteString>,
    }

    /// Where a client that asked the wrong broker should go.
    struct CurrentLeader {
        leader_id: i32 = -1,
        leader_epoch: i32 = -1,
    }

    /// The address of a broker that a [`CurrentLeader`] names.
    struct NodeEndpoint {
        node_id: i32,
        host: ByteString,
        port: i32,
        rack: Option<ByteString>,
    }
}
