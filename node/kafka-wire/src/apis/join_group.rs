//! JoinGroup: enter a classic group, and wait for its next generation.

use bytes::Bytes;

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    JOIN_GROUP, versions 0..=9, flexible from 6, JoinGroupRequest => JoinGroupResponse;

    struct JoinGroupRequest {
        group_id: ByteString,
        session_timeout_ms: i32,
        rebalance_timeout_ms: i32 [1..] = -1,
        member_id: ByteString,
        group_instance_id: Option<ByteString> [5..],
        protocol_type: ByteString,
        protocols: Vec<JoinGroupRequestProtocol>,
        reason: Option<ByteString> [8..],
    }

    struct JoinGroupRequestProtocol {
        name: ByteString,
        metadata: Bytes,
    }

    struct JoinGroupResponse {
        throttle_time_ms: i32 [2..],
        error_code: ErrorCode,
        generation_id: i32 = -1,
        protocol_type: Option<ByteString> [7..],
        protocol_name: Option<ByteString> [0.., null 7..],
        leader: ByteString,
        skip_assignment: bool [9..],
        member_id: ByteString,
        members: Vec<JoinGroupResponseMember>,
    }

    struct JoinGroupResponseMember {
        member_id: ByteString,
        group_instance_id: Option<ByteString> [5..],
        metadata: Bytes,
    }
}
