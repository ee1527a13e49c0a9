//! SyncGroup: the leader of a classic group hands out assignments, and each member collects its own.

use bytes::Bytes;

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    SYNC_GROUP, versions 0..=5, flexible from 4, SyncGroupRequest => SyncGroupResponse;

    struct SyncGroupRequest {
        group_id: ByteString,
        generation_id: i32,
        member_id: ByteString,
        group_instance_id: Option<ByteString> [3..],
        protocol_type: Option<ByteString> [5..],
        protocol_name: Option<ByteString> [5..],
        assignments: Vec<SyncGroupRequestAssignment>,
    }

    struct SyncGroupRequestAssignment {
        member_id: ByteString,
        assignment: Bytes,
    }

    struct SyncGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        protocol_type: Option<ByteString> [5..],
        protocol_name: Option<ByteString> [5..],
        assignment: Bytes,
    }
}
