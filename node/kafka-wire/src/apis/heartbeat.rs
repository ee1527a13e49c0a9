//! Heartbeat: stay in a classic group, and learn of a rebalance.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    HEARTBEAT, versions 0..=4, flexible from 4, HeartbeatRequest => HeartbeatResponse;

    struct HeartbeatRequest {
        group_id: ByteString,
        generation_id: i32,
        member_id: ByteString,
        group_instance_id: Option<ByteString> [3..],
    }

    struct HeartbeatResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
    }
}
