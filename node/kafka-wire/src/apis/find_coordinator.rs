//! FindCoordinator: which broker looks after a group or a transaction. One key up to version 3, a list after that.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    FIND_COORDINATOR, versions 0..=6, flexible from 3, FindCoordinatorRequest => FindCoordinatorResponse;

    struct FindCoordinatorRequest {
        key: ByteString [..=3],
        /// 0 for a group, 1 for a transaction, 2 for a share group's partition.
        key_type: i8 [1..],
        coordinator_keys: Vec<ByteString> [4..],
    }

    struct FindCoordinatorResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode [..=3],
        error_message: Option<ByteString> [1..=3],
        node_id: i32 [..=3],
        host: ByteString [..=3],
        port: i32 [..=3],
        coordinators: Vec<Coordinator> [4..],
    }

    struct Coordinator {
        key: ByteString,
        node_id: i32,
        host: ByteString,
        port: i32,
        error_code: ErrorCode,
        error_message: Option<ByteString>,
    }
}
