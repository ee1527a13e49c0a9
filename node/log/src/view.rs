//! What a partition should have on the disk, as plain data that can leave its shard.

use std::ops::Range;
use std::path::PathBuf;

use firn_records::{Offset, PartitionId};

use crate::{Bounds, Frame, Summary};

#[derive(Clone, Debug)]
pub struct LocalView {
    pub id: PartitionId,
    /// Under the data directory's `topics`, and under the bucket's prefix.
    pub folder: String,
    pub directory: PathBuf,
    pub bounds: Bounds,
    /// Oldest first.
    pub segments: Vec<LocalSegment>,
}

#[derive(Clone, Debug)]
pub struct LocalSegment {
    /// Of an open segment, only the part that is synced. The journal has the rest.
    pub summary: Summary,
    pub is_sealed: bool,
    pub log_path: PathBuf,
    pub index_path: PathBuf,
}

/// A run of a segment's offsets, as one of its copies has them.
#[derive(Clone, Debug)]
pub enum Stretch {
    /// Verified.
    Sound {
        offsets: Range<Offset>,
        frames: Vec<Frame>,
    },
    Lost {
        offsets: Range<Offset>,
        reason: String,
    },
}
