//! Compaction: a pass notes where each key of the dirty records last occurs, and rewrites the sealed segments without
//! the records that those replace. When to run one, and how far, is the caller's choice.

mod cleaning;
mod key_map;
mod pass;
mod sieve;
mod source;

use firn_io::DiskError;
use firn_records::Offset;

pub(crate) use self::cleaning::Cleaning;
pub use self::cleaning::Cleanliness;
use crate::error::ReadError;

#[derive(Clone, Copy, Debug)]
pub struct PassOptions {
    /// Records from here on stay, and replace none. It is at most the end of the sealed segments.
    pub end_offset: Offset,
    /// Tombstones that were first kept by this time go.
    pub tombstones_until_ms: i64,
    /// Neighbours are merged up to this size, if they were appended within this time.
    pub segment_bytes: u64,
    pub merge_span_ms: i64,
    pub key_map_bytes: usize,
}

/// What a pass has done, whether or not it reached its end.
#[derive(Clone, Copy, Debug, Default)]
pub struct PassReport {
    pub read_bytes: u64,
    pub removed_bytes: u64,
    /// The first batch that could not be decoded, and so was kept whole.
    pub undecoded: Option<Offset>,
}

/// Why a pass ended early. The segments that it had replaced stay so, and the rest are as they were.
#[derive(Debug, thiserror::Error)]
pub enum PassError {
    #[error("it is no longer wanted")]
    Unwanted,
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Disk(#[from] DiskError),
}
