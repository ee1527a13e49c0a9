//! SaslHandshake: agree on a mechanism. After version 0 its messages come bare, and later in SaslAuthenticate.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    SASL_HANDSHAKE, versions 0..=1, flexible from 2, SaslHandshakeRequest => SaslHandshakeResponse;

    struct SaslHandshakeRequest {
        mechanism: ByteString,
    }

    struct SaslHandshakeResponse {
        error_code: ErrorCode,
        mechanisms: Vec<ByteString>,
    }
}
