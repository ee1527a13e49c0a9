//! Tests of every message live inside the crate, where `api!` gives each struct a way to make random values.

mod frames;
mod messages;
mod sample;

use bytes::Bytes;

use crate::{DecodeError, Frame, Request, RequestHeader, Response, ResponseHeader};
pub use sample::Sample;

const BUDGET_BYTES: usize = 1 << 20;

/// What a peer hands to its decoder: the frame without its size, which must be right.
fn unframed(frame: &Frame) -> Bytes {
    let mut bytes = frame.to_bytes();
    assert_eq!(bytes.len(), frame.size_bytes());
    assert_eq!(bytes.split_to(4), (bytes.len() as u32).to_be_bytes()[..]);
    bytes
}

fn decode_request<R: Request>(mut frame: Bytes, budget_bytes: usize) -> Result<R, DecodeError> {
    // A mutation may have hit the key, and a server would then pick another decoder.
    let header = RequestHeader { api_key: R::KEY, ..RequestHeader::decode(&mut frame)? };
    header.decode_body(&frame, budget_bytes)
}

fn decode_response<R: Response>(mut frame: Bytes, version: i16) -> Result<R, DecodeError> {
    ResponseHeader::decode(&mut frame)?.decode_body(&frame, version, BUDGET_BYTES)
}
