//! LeaveGroup: take members out of a classic group. One up to version 2, a list after that.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    LEAVE_GROUP, versions 0..=5, flexible from 4, LeaveGroupRequest => LeaveGroupResponse;

    struct LeaveGroupRequest {
        group_id: ByteString,
        member_id: ByteString [..=2],
        members: Vec<MemberIdentity> [3..],
    }

    struct MemberIdentity {
        member_id: ByteString,
        group_instance_id: Option<ByteString>,
        reason: Option<ByteString> [5..],
    }

    struct LeaveGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        members: Vec<MemberResponse> [3..],
    }

    struct MemberResponse {
        member_id: ByteString,
        group_instance_id: Option<ByteString>,
        error_code: ErrorCode,
    }
}
