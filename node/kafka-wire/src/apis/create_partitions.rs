//! CreatePartitions: raise the partition count of some topics.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    CREATE_PARTITIONS, versions 0..=3, flexible from 2, CreatePartitionsRequest => CreatePartitionsResponse;

    struct CreatePartitionsRequest {
        topics: Vec<CreatePartitionsTopic>,
        timeout_ms: i32,
        validate_only: bool,
    }

    struct CreatePartitionsTopic {
        name: ByteString,
        count: i32,
        assignments: Option<Vec<CreatePartitionsAssignment>>,
    }

    struct CreatePartitionsAssignment {
        broker_ids: Vec<i32>,
    }

    struct CreatePartitionsResponse {
        throttle_time_ms: i32,
        results: Vec<CreatePartitionsTopicResult>,
    }

    struct CreatePartitionsTopicResult {
        name: ByteString,
        error_code: ErrorCode,
        error_message: Option<ByteString>,
    }
}
