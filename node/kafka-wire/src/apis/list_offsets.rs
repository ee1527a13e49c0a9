//! ListOffsets: find an offset by time, or one of a log's landmarks.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

/// Asks for the end of the log.
pub const LATEST: i64 = -1;
/// Asks for the start of the log, remote data included.
pub const EARLIEST: i64 = -2;
/// Asks for the record with the highest timestamp. From version 7.
pub const MAX_TIMESTAMP: i64 = -3;
/// Asks for the first offset on local disk. From version 8.
pub const EARLIEST_LOCAL: i64 = -4;
/// Asks for the last offloaded offset. From version 9.
pub const LATEST_TIERED: i64 = -5;
/// Asks for the first offset that is not yet offloaded. From version 11.
pub const EARLIEST_PENDING_UPLOAD: i64 = -6;

api! {
    LIST_OFFSETS, versions 1..=11, flexible from 6, ListOffsetsRequest => ListOffsetsResponse;

    struct ListOffsetsRequest {
        /// -1 for a consumer.
        replica_id: i32,
        isolation_level: i8 [2..],
        topics: Vec<ListOffsetsTopic>,
        timeout_ms: i32 [10..],
    }

    struct ListOffsetsTopic {
        name: ByteString,
        partitions: Vec<ListOffsetsPartition>,
    }

    struct ListOffsetsPartition {
        partition_index: i32,
        current_leader_epoch: i32 [4..] = -1,
        /// A time in milliseconds, or one of this module's constants.
        timestamp: i64,
    }

    struct ListOffsetsResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<ListedTopic>,
    }

    struct ListedTopic {
        name: ByteString,
        partitions: Vec<ListedPartition>,
    }

    struct ListedPartition {
        partition_index: i32,
        error_code: ErrorCode,
        timestamp: i64 = -1,
        offset: i64 = -1,
        leader_epoch: i32 [4..] = -1,
    }
}
