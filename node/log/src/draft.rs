//! A segment that compaction or repair writes. It has a name of its own, and counts for nothing until the journal names it.

use std::rc::Rc;

use firn_io::{Class, Disk, DiskError, File, align_down};

use crate::frame::{Frame, write_padding};
use crate::journal::Entry;
use crate::log::Log;
use crate::partition::Partition;
use crate::segment::{self, IndexFile, OpenSegment, SealedSegment, SegmentId, Summary};

const WRITE_BYTES: u64 = 256 << 10;

pub(crate) struct Draft<'a> {
    disk: &'a Disk,
    partition: &'a Partition,
    /// With the summary of all that it replaces.
    id: SegmentId,
    file: File,
    segment: OpenSegment,
    unwritten: Vec<u8>,
    _notice: Notice<'a>,
}

/// Tells a check, for as long as it lives, that the draft's files are no orphans.
struct Notice<'a>(&'a Partition, SegmentId);

impl Drop for Notice<'_> {
    fn drop(&mut self) {
        self.0.state.borrow_mut().passing.remove(&self.1.owner());
    }
}

impl<'a> Draft<'a> {
    pub async fn create(disk: &'a Disk, partition: &'a Partition, id: SegmentId) -> Result<Self, DiskError> {
        partition.state.borrow_mut().passing.insert(id.owner());
        let notice = Notice(partition, id);
        let file = disk.open_empty(&id.log_path(partition.directory())).await?;
        let Summary { number, base_offset, first_append_ms, .. } = id.summary;
        let unwritten = segment::header(partition.id(), &id.summary).to_vec();
        Ok(Self {
            disk,
            partition,
            id,
            file,
            segment: OpenSegment::new(number, base_offset, first_append_ms),
            unwritten,
            _notice: notice,
        })
    }

    /// An empty batch is kept only as the last, where it takes readers to the segment's end.
    pub async fn push(&mut self, frames: Vec<Frame>) -> Result<(), DiskError> {
        for frame in frames {
            if frame.batch.record_count() > 0 || frame.batch.end_offset() == self.id.summary.end_offset {
                self.segment.place(&frame);
                frame.write(|piece| self.unwritten.extend_from_slice(piece));
            }
        }
        if self.unwritten.len() as u64 >= WRITE_BYTES { self.write_blocks().await } else { Ok(()) }
    }

    async fn write_blocks(&mut self) -> Result<(), DiskError> {
        let whole_bytes = align_down(self.unwritten.len() as u64) as usize;
        let piece_bytes = WRITE_BYTES.min(self.disk.background_limit_bytes()) as usize;
        for piece in self.unwritten[..whole_bytes].chunks(piece_bytes) {
            let mut buffer = self.disk.buffer(piece.len());
            buffer.put(piece);
            self.file.write_at(buffer, self.segment.written_position, Class::Background).await?;
            self.segment.written_position += piece.len() as u64;
        }
        self.unwritten = self.unwritten[whole_bytes..].to_vec();
        Ok(())
    }

    async fn write_rest(&mut self) -> Result<(), DiskError> {
        assert_eq!(self.segment.placed.summary.end_offset, self.id.summary.end_offset, "the last batch is kept");
        match self.segment.pad() {
            0 => {}
            size_bytes => write_padding(size_bytes as usize, |piece| self.unwritten.extend_from_slice(piece)),
        }
        self.write_blocks().await
    }

    /// The segment for reading alone: it is not durable, and its index is in memory.
    pub async fn into_sealed(mut self, producers: Vec<u8>) -> Result<SealedSegment, DiskError> {
        self.write_rest().await?;
        let index = IndexFile { progress: self.segment.placed, index: self.segment.index, producers };
        Ok(SealedSegment { index: Rc::new(index), file: Rc::new(self.file) })
    }

    /// Makes the segment and its index durable.
    pub async fn finish(mut self, producers: Vec<u8>) -> Result<SegmentId, DiskError> {
        self.write_rest().await?;
        self.file.sync().await?;
        let index = IndexFile { progress: self.segment.placed, index: self.segment.index, producers };
        // This syncs the directory, and with it the name of the segment's file.
        let path = self.id.index_path(self.partition.directory());
        self.disk.write_whole(&path, &index.encode(self.partition.id())).await?;
        Ok(SegmentId { summary: index.progress.summary, ..self.id })
    }
}

impl Log {
    /// Puts a finished draft in the place of the sealed segments with its offsets, durably, and returns them for
    /// [`Self::remove_segments`]. `None`, with nothing changed, if they are gone.
    pub(crate) async fn adopt_draft(&self, partition: &Partition, new: SegmentId) -> Option<Vec<SegmentId>> {
        let replaced = partition.state.borrow_mut().replace(new)?;
        self.journal.append(&Entry::Replace { partition: partition.id(), segment: new });
        // If damage to the entry could pass for a torn write, a start would remove the only copy as a draft.
        self.journal.vouch().await;
        Some(replaced)
    }
}
