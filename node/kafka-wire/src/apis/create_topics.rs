//! CreateTopics.

use firn_records::TopicId;

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    CREATE_TOPICS, versions 2..=7, flexible from 5, CreateTopicsRequest => CreateTopicsResponse;

    struct CreateTopicsRequest {
        topics: Vec<NewTopic>,
        timeout_ms: i32 = 60_000,
        validate_only: bool,
    }

    struct NewTopic {
        name: ByteString,
        /// -1 leaves it to `assignments`, or else to the server.
        num_partitions: i32,
        /// -1 leaves it to `assignments`, or else to the server.
        replication_factor: i16,
        assignments: Vec<ReplicaAssignment>,
        configs: Vec<NewTopicConfig>,
    }

    struct ReplicaAssignment {
        partition_index: i32,
        broker_ids: Vec<i32>,
    }

    struct NewTopicConfig {
        name: ByteString,
        value: Option<ByteString>,
    }

    struct CreateTopicsResponse {
        throttle_time_ms: i32,
        topics: Vec<CreatedTopic>,
    }

    struct CreatedTopic {
        name: ByteString,
        topic_id: TopicId [7..],
        error_code: ErrorCode,
        error_message: Option<ByteString>,
        topic_config_error_code: ErrorCode [5.., tag 0],
        num_partitions: i32 [5..] = -1,
        replication_factor: i16 [5..] = -1,
        configs: Option<Vec<CreatedTopicConfig>> [5..],
    }

    struct CreatedTopicConfig {
        name: ByteString,
        value: Option<ByteString>,
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
    }
}
