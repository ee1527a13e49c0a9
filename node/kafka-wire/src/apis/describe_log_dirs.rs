//! DescribeLogDirs: what each partition takes on the disk.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    DESCRIBE_LOG_DIRS, versions 1..=5, flexible from 2, DescribeLogDirsRequest => DescribeLogDirsResponse;

    struct DescribeLogDirsRequest {
        topics: Option<Vec<DescribableLogDirTopic>>,
    }

    struct DescribableLogDirTopic {
        topic: ByteString,
        partitions: Vec<i32>,
    }

    struct DescribeLogDirsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [3..],
        results: Vec<DescribeLogDirsResult>,
    }

    struct DescribeLogDirsResult {
        error_code: ErrorCode,
        log_dir: ByteString,
        topics: Vec<DescribeLogDirsTopic>,
        total_bytes: i64 [4..] = -1,
        usable_bytes: i64 [4..] = -1,
        is_cordoned: bool [5..],
    }

    struct DescribeLogDirsTopic {
        name: ByteString,
        partitions: Vec<DescribeLogDirsPartition>,
    }

    struct DescribeLogDirsPartition {
        partition_index: i32,
        partition_size: i64,
        offset_lag: i64,
        is_future_key: bool,
    }
}
