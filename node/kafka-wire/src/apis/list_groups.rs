//! ListGroups: every group, perhaps only of some states or types.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    LIST_GROUPS, versions 0..=5, flexible from 3, ListGroupsRequest => ListGroupsResponse;

    struct ListGroupsRequest {
        states_filter: Vec<ByteString> [4..],
        types_filter: Vec<ByteString> [5..],
    }

    struct ListGroupsResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        groups: Vec<ListedGroup>,
    }

    struct ListedGroup {
        group_id: ByteString,
        protocol_type: ByteString,
        group_state: ByteString [4..],
        group_type: ByteString [5..],
    }
}
