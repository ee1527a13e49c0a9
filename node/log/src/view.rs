//! What a partition should have on the disk, as plain data that can leave its shard.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use firn_records::{Batch, BatchBuilder, Codec, Epoch, Offset, PartitionId};

use crate::segment::SegmentId;
use crate::{Bounds, Frame, Partition, Summary};

#[derive(Clone, Debug)]
pub struct LocalView {
    pub id: PartitionId,
    /// Under the data directory's `topics`, and under the bucket's prefix.
    pub folder: String,
    pub directory: PathBuf,
    pub bounds: Bounds,
    /// Oldest first.
    pub segments: Vec<LocalSegment>,
    /// The [owner](crate::owner_of) of every file that may be there: segments, drafts, and what is about to be removed.
    pub owners: BTreeSet<(Offset, u64)>,
}

#[derive(Clone, Debug)]
pub struct LocalSegment {
    /// Of an open segment, only the part that is synced. The journal has the rest.
    pub summary: Summary,
    pub is_sealed: bool,
    /// How much of an open segment's file is synced. While that is nothing, there may be no file.
    pub synced_bytes: u64,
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

impl LocalSegment {
    pub fn offsets(&self) -> Range<Offset> {
        self.summary.base_offset..self.summary.end_offset
    }
}

impl Stretch {
    pub fn offsets(&self) -> Range<Offset> {
        let (Self::Sound { offsets, .. } | Self::Lost { offsets, .. }) = self;
        offsets.clone()
    }

    /// Its frames. For lost offsets that is an empty batch of this time and epoch, which takes readers past them.
    pub fn into_frames(self, append_time_ms: i64, epoch: Epoch) -> Vec<Frame> {
        match self {
            Self::Sound { frames, .. } => frames,
            Self::Lost { offsets, .. } if offsets.is_empty() => Vec::new(),
            Self::Lost { offsets, .. } => {
                let mut builder = BatchBuilder::new(Codec::None);
                builder.push(-1, None, None, &[]);
                let mut last = Batch::from_stored(builder.finish()).expect("it was just built");
                last.place(Offset(offsets.end.0 - 1), epoch);
                vec![Frame::new(last.emptied(), append_time_ms)]
            }
        }
    }
}

impl Partition {
    pub fn view(&self) -> LocalView {
        let state = self.state.borrow();
        let sealed = state.sealed.iter().map(|summary| self.local_segment(state.id_of(summary), None));
        let open = state.open.iter().map(|open| open.synced);
        let open = open.map(|it| self.local_segment(SegmentId::original(it.summary), Some(it.end_position)));
        LocalView {
            id: self.id(),
            folder: state.folder.clone(),
            directory: self.directory().to_owned(),
            bounds: self.bounds(),
            segments: sealed.chain(open).collect(),
            owners: state.ids().map(|id| id.owner()).chain(state.passing.iter().copied()).collect(),
        }
    }

    pub(crate) fn local_segment(&self, id: SegmentId, synced_bytes: Option<u64>) -> LocalSegment {
        LocalSegment {
            summary: id.summary,
            is_sealed: synced_bytes.is_none(),
            synced_bytes: synced_bytes.unwrap_or(0),
            log_path: id.log_path(self.directory()),
            index_path: id.index_path(self.directory()),
        }
    }
}
