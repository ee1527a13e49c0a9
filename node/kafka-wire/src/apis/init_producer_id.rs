//! InitProducerId: give an idempotent producer its id and epoch.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    INIT_PRODUCER_ID, versions 0..=5, flexible from 2, InitProducerIdRequest => InitProducerIdResponse;

    struct InitProducerIdRequest {
        transactional_id: Option<ByteString>,
        transaction_timeout_ms: i32,
        producer_id: i64 [3..] = -1,
        producer_epoch: i16 [3..] = -1,
    }

    struct InitProducerIdResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 = -1,
        producer_epoch: i16,
    }
}
