//! OffsetCommit: store a group's position in some partitions.

use firn_records::TopicId;

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    OFFSET_COMMIT, versions 2..=10, flexible from 8, OffsetCommitRequest => OffsetCommitResponse;

    struct OffsetCommitRequest {
        group_id: ByteString,
        generation_id_or_member_epoch: i32 = -1,
        member_id: ByteString,
        group_instance_id: Option<ByteString> [7..],
        retention_time_ms: i64 [..=4] = -1,
        topics: Vec<OffsetCommitRequestTopic>,
    }

    struct OffsetCommitRequestTopic {
        name: ByteString [..=9],
        topic_id: TopicId [10..],
        partitions: Vec<OffsetCommitRequestPartition>,
    }

    struct OffsetCommitRequestPartition {
        partition_index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32 [6..] = -1,
        committed_metadata: Option<ByteString>,
    }

    struct OffsetCommitResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<OffsetCommitResponseTopic>,
    }

    struct OffsetCommitResponseTopic {
        name: ByteString [..=9],
        topic_id: TopicId [10..],
        partitions: Vec<OffsetCommitResponsePartition>,
    }

    struct OffsetCommitResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
