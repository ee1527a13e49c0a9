//! Bounded codecs of Kafka's messages, for both ends of a connection. No I/O, and nothing of what a request means.
//!
//! A server calls [`RequestHeader::decode`], [`RequestHeader::decode_body`] and [`encode_response`]. A client calls
//! [`encode_request`], [`ResponseHeader::decode`] and [`ResponseHeader::decode_body`]. Decoding takes a frame without
//! its four-byte size; encoding yields a [`Frame`] with it.
//!
//! Each API has a module of plain structs whose fields bear Kafka's names. A field that a version lacks is left out
//! when encoding, and holds its default after decoding. Decoded strings and bytes share the frame's allocation, so copy
//! any that must outlive the request.

mod api_key;
mod apis;
mod declare;
mod envelope;
mod error;
mod error_code;
mod field;
mod reader;
mod record_set;
#[cfg(test)]
mod tests;
mod writer;

pub use api_key::ApiKey;
pub use apis::*;
pub use bytestring::ByteString;
pub use envelope::{Request, RequestHeader, Response, ResponseHeader, encode_request, encode_response};
pub use error::{DecodeError, EncodeError};
pub use error_code::ErrorCode;
pub use field::Uuid;
pub use record_set::RecordSet;
pub use writer::Frame;
