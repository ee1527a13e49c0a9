//! OffsetDelete: remove a group's offsets in some partitions.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    OFFSET_DELETE, versions 0..=0, flexible from i16::MAX, OffsetDeleteRequest => OffsetDeleteResponse;

    struct OffsetDeleteRequest {
        group_id: ByteString,
        topics: Vec<OffsetDeleteRequestTopic>,
    }

    struct OffsetDeleteRequestTopic {
        name: ByteString,
        partitions: Vec<OffsetDeleteRequestPartition>,
    }

    struct OffsetDeleteRequestPartition {
        partition_index: i32,
    }

    struct OffsetDeleteResponse {
        error_code: ErrorCode,
        throttle_time_ms: i32,
        topics: Vec<OffsetDeleteResponseTopic>,
    }

    struct OffsetDeleteResponseTopic {
        name: ByteString,
        partitions: Vec<OffsetDeleteResponsePartition>,
    }

    struct OffsetDeleteResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
