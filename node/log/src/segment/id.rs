//! Which files a segment is in.

use std::path::{Path, PathBuf};

use firn_records::{Offset, PartitionId};

use super::{SegmentNumber, Summary};

/// One version of a segment. Compaction gives what it writes the number and base offset of the first segment that it
/// replaces, and new files: so whoever still has the old version never takes the new one's bytes for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SegmentId {
    pub summary: Summary,
    pub rewrites: u64,
}

/// What a version is cached under.
pub(crate) type SegmentKey = (PartitionId, SegmentNumber, u64);

impl SegmentId {
    /// The version that appends wrote.
    pub fn original(summary: Summary) -> Self {
        Self { summary, rewrites: 0 }
    }

    pub fn key(&self, partition: PartitionId) -> SegmentKey {
        (partition, self.summary.number, self.rewrites)
    }

    pub fn log_path(&self, directory: &Path) -> PathBuf {
        self.path(directory, "log")
    }

    pub fn index_path(&self, directory: &Path) -> PathBuf {
        self.path(directory, "index")
    }

    fn path(&self, directory: &Path, kind: &str) -> PathBuf {
        directory.join(match self.rewrites {
            0 => format!("{:020}.{kind}", self.summary.base_offset.0),
            rewrites => format!("{:020}-{rewrites}.{kind}", self.summary.base_offset.0),
        })
    }
}

/// The base offset and rewrites of the segment that a file belongs to, if it is one of ours.
pub(crate) fn owner_of(file_name: &str) -> Option<(Offset, u64)> {
    let (stem, kind) = file_name.split_once('.')?;
    let (digits, rewrites) = stem.split_once('-').unwrap_or((stem, "0"));
    let is_ours = digits.len() == 20 && matches!(kind, "log" | "index" | "index.new");
    is_ours.then_some((Offset(digits.parse().ok()?), rewrites.parse().ok()?))
}
