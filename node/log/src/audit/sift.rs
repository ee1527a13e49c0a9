//! The sound frames of a damaged run that lies in memory, such as a remote chunk.

use std::ops::Range;

use bytes::{Buf, Bytes};
use firn_records::Offset;

use crate::Frame;
use crate::frame::Claim;

/// Steps over a damaged frame whose size is certain, and stops at any other: a search could come upon a frame in a
/// record's value.
pub fn sift(mut bytes: Bytes, mut offsets: Range<Offset>) -> Vec<Frame> {
    let mut frames = Vec::new();
    while let Some(claim) = Claim::of(&bytes).filter(|claim| claim.size_bytes <= bytes.len()) {
        match Frame::take(&mut bytes.clone()) {
            Ok(Some(frame))
                if frame.batch.base_offset() >= offsets.start && frame.batch.end_offset() <= offsets.end =>
            {
                offsets.start = frame.batch.end_offset();
                frames.push(frame);
            }
            Ok(None) => {}
            _ if claim.is_confirmed => {}
            _ => break,
        }
        bytes.advance(claim.size_bytes);
    }
    frames
}
