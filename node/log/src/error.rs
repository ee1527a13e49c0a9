use std::fmt::{self, Display};
use std::ops::Range;
use std::path::{Path, PathBuf};

use firn_io::DiskError;
use firn_records::Offset;

/// Why a batch was not appended. Nothing has changed.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum AppendError {
    #[error("the batch has sequence number {sent} and this producer's next is {expected}")]
    OutOfOrderSequence { sent: i32, expected: i32 },
    #[error("the batch has producer epoch {sent} and the partition has seen {current}")]
    StaleProducerEpoch { sent: i16, current: i16 },
    #[error("the disk is full; appends resume once there is room")]
    DiskFull,
    #[error("the node is stopping")]
    Stopping,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    /// The segment was evicted or expired while it was being read. Look at the bounds again.
    #[error("the segment is no longer on this disk")]
    Moved,
    #[error("offsets {} to {} cannot be read from {}: {reason}", offsets.start, offsets.end.0 - 1, path.display())]
    Damaged { path: PathBuf, offsets: Range<Offset>, reason: String },
    #[error(transparent)]
    Disk(#[from] DiskError),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum RecoveryError {
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error(transparent)]
    Disk(#[from] DiskError),
}

/// Acknowledged data that cannot be recovered. The node refuses to start rather than drop it.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Damage {
    pub path: PathBuf,
    pub reason: String,
    /// Folders of partitions, each with offsets that are known to be affected.
    pub lost: Vec<(String, Range<Offset>)>,
}

impl Damage {
    pub(crate) fn new(path: &Path, reason: impl Display) -> Self {
        Self { path: path.to_owned(), reason: reason.to_string(), lost: Vec::new() }
    }

    /// The reason, and the offsets that are affected.
    pub fn detail(&self) -> String {
        const SHOWN: usize = 10;
        let mut text = self.reason.clone();
        for (folder, offsets) in self.lost.iter().take(SHOWN) {
            text += &format!("; it held offsets {} to {} of {folder}", offsets.start, offsets.end.0 - 1);
        }
        if self.lost.len() > SHOWN {
            text += &format!(", and {} more", self.lost.len() - SHOWN);
        }
        text
    }
}

impl Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot recover {}: {}", self.path.display(), self.detail())?;
        write!(
            f,
            "; nothing was dropped: put a good copy of the file back, or run \
             `firn check --repair` with the node's --data-dir, --remote and --config"
        )
    }
}
