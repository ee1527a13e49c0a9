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

    /// What the names of its files say.
    pub fn owner(&self) -> (Offset, u64) {
        (self.summary.base_offset, self.rewrites)
    }

    pub fn log_path(&self, directory: &Path) -> PathBuf {
        self.path(directory, "log")
    }

    pub fn index_path(&self, directory: &Path) -> PathBuf {
        self.path(directory, "index")
    }

    fn path(&self, directory: &Path, kind: &str) -> PathBuf {
        directory.join(format!("{}.{kind}", stem_of(self.owner())))
    }
}

/// The base offset and rewrites of the segment that a file belongs to, if it is one of ours.
pub fn owner_of(file_name: &str) -> Option<(Offset, u64)> {
    let (stem, kind) = file_name.split_once('.')?;
    let (digits, count) = stem.split_once('-').unwrap_or((stem, "0"));
    let owner = (Offset(digits.parse().ok()?), count.parse().ok()?);
    (stem == stem_of(owner) && matches!(kind, "log" | "index" | "index.new")).then_some(owner)
}

fn stem_of((base_offset, rewrites): (Offset, u64)) -> String {
    match rewrites {
        0 => format!("{:020}", base_offset.0),
        rewrites => format!("{:020}-{rewrites}", base_offset.0),
    }
}
