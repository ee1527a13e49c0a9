use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;
use firn_io::{DiskError, File};

use super::{Extent, IndexFile, Summary};

/// A segment that will not change again, opened for offload.
pub struct SealedSegment {
    pub(crate) index: Rc<IndexFile>,
    pub(crate) file: Rc<File>,
}

impl SealedSegment {
    pub fn summary(&self) -> &Summary {
        &self.index.progress.summary
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// The partition's producer state at the segment's end, in an envelope of its own.
    pub fn producers(&self) -> &[u8] {
        &self.index.producers
    }

    /// All its frames, in runs of 256 KiB or up to a frame more. Each starts where the last one ends.
    pub fn extents(&self) -> impl Iterator<Item = Extent> + '_ {
        self.index.extents(self.summary().base_offset)
    }

    /// The raw bytes of one or more extents, read by a helper thread. Pass each extent to [`crate::Verified::check`].
    pub async fn read(&self, positions: Range<u64>) -> Result<Bytes, DiskError> {
        self.file.read_off_shard(positions).await
    }
}
