//! DeleteGroups: remove empty groups with their offsets.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    DELETE_GROUPS, versions 0..=2, flexible from 2, DeleteGroupsRequest => DeleteGroupsResponse;

    struct DeleteGroupsRequest {
        groups_names: Vec<ByteString>,
    }

    struct DeleteGroupsResponse {
        throttle_time_ms: i32,
        results: Vec<DeletableGroupResult>,
    }

    struct DeletableGroupResult {
        group_id: ByteString,
        error_code: ErrorCode,
    }
}
