//! SaslAuthenticate: one message of a mechanism, and its answer.

use bytes::Bytes;

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    SASL_AUTHENTICATE, versions 0..=2, flexible from 2, SaslAuthenticateRequest => SaslAuthenticateResponse;

    struct SaslAuthenticateRequest {
        auth_bytes: Bytes,
    }

    struct SaslAuthenticateResponse {
        error_code: ErrorCode,
        error_message: Option<ByteString>,
        auth_bytes: Bytes,
        session_lifetime_ms: i64 [1..],
    }
}
