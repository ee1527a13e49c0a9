//! DescribeGroups: the state and members of classic groups.

use bytes::Bytes;

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    DESCRIBE_GROUPS, versions 0..=6, flexible from 5, DescribeGroupsRequest => DescribeGroupsResponse;

    struct DescribeGroupsRequest {
        groups: Vec<ByteString>,
        include_authorized_operations: bool [3..],
    }

    struct DescribeGroupsResponse {
        throttle_time_ms: i32 [1..],
        groups: Vec<DescribedGroup>,
    }

    struct DescribedGroup {
        error_code: ErrorCode,
        error_message: Option<ByteString> [6..],
        group_id: ByteString,
        group_state: ByteString,
        protocol_type: ByteString,
        protocol_data: ByteString,
        members: Vec<DescribedGroupMember>,
        authorized_operations: i32 [3..] = i32::MIN,
    }

    struct DescribedGroupMember {
        member_id: ByteString,
        group_instance_id: Option<ByteString> [4..],
        client_id: ByteString,
        client_host: ByteString,
        member_metadata: Bytes,
        member_assignment: Bytes,
    }
}
