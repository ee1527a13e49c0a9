//! Reads a sealed segment for a pass, an extent at a time.

use std::collections::VecDeque;

use firn_io::off_shard;
use firn_records::Offset;

use crate::error::ReadError;
use crate::frame::{Frame, Verified};
use crate::log::Log;
use crate::partition::Partition;
use crate::read::{explain, fault};
use crate::segment::{SealedSegment, SegmentId, Summary};

pub(super) struct Source {
    id: SegmentId,
    pub segment: SealedSegment,
    /// Verified, and not yet taken.
    pub frames: VecDeque<Frame>,
    /// Where the next read begins.
    next_offset: Offset,
}

impl Source {
    pub async fn open(log: &Log, partition: &Partition, summary: &Summary, from: Offset) -> Result<Self, ReadError> {
        let id = partition.state.borrow().id_of(summary);
        if !partition.state.borrow().holds(&id) {
            return Err(ReadError::Moved);
        }
        Ok(Self { id, segment: log.open_segment(partition, &id).await?, frames: VecDeque::new(), next_offset: from })
    }

    /// Everything before it has been taken.
    pub fn offset(&self) -> Offset {
        self.frames.front().map_or(self.next_offset, |frame| frame.batch.base_offset())
    }

    /// Reads the next extent, which there must be, and returns its size. Nothing of a damaged one is handed on.
    pub async fn read(&mut self, partition: &Partition) -> Result<u64, ReadError> {
        let extent = self.segment.index.extents(self.next_offset).next().expect("extents reach the segment's end");
        let bytes = self.segment.read(extent.positions.clone()).await;
        let bytes = bytes.map_err(|error| explain(partition, &self.id, error))?;
        let (size_bytes, offsets) = (bytes.len() as u64, extent.offsets.clone());
        let verified = off_shard(move || Verified::check(bytes, offsets)).await;
        let from = std::mem::replace(&mut self.next_offset, extent.offsets.end);
        fault(partition, &(self.id, extent), &verified)?;
        self.frames = verified.frames.into();
        self.frames.retain(|frame| frame.batch.end_offset() > from);
        Ok(size_bytes)
    }
}
