//! Reads a segment's files for a check or a repair: past every cache, and past damage.

mod scanner;
mod sift;

use std::collections::VecDeque;
use std::mem::take;

use bytes::Bytes;
use firn_io::{Disk, DiskError, File, Mode, align_up, off_shard};
use firn_records::PartitionId;
use futures_util::future::join;

use self::scanner::Scanner;
pub use self::sift::sift;
use crate::segment::{HEADER_BYTES, IndexFile};
use crate::{LocalSegment, LocalView, Stretch};

const READ_BYTES: u64 = 1 << 20;

/// What can be told of a segment's files without reading its frames.
#[derive(Clone, Debug, Default)]
pub struct LocalShape {
    /// `None` if the `.log` is missing.
    pub file_bytes: Option<u64>,
    /// How its size differs from what it should be.
    pub size_fault: Option<String>,
    pub is_index_missing: bool,
    /// Why the `.index` of a sealed segment is of no use.
    pub index_fault: Option<String>,
}

/// A segment from its first offset to its last, as stretches that are sound or lost. If its file is missing, all is lost.
pub struct LocalFrames {
    pub shape: LocalShape,
    file: Option<File>,
    index: Option<IndexFile>,
    scanner: Scanner,
    /// What has been read and not yet scanned, and where it ends.
    ahead: (Bytes, u64),
    ready: VecDeque<Stretch>,
}

impl LocalFrames {
    /// About the most that it holds, unless frames are larger than its reads.
    pub const MEMORY_BYTES: usize = 4 * READ_BYTES as usize;

    /// Reads the index, and no frame yet.
    pub async fn open(disk: &Disk, view: &LocalView, segment: &LocalSegment) -> Result<Self, DiskError> {
        Self::of(disk, view.id, segment).await
    }

    pub(crate) async fn of(disk: &Disk, id: PartitionId, segment: &LocalSegment) -> Result<Self, DiskError> {
        let (mut shape, mut index) = (LocalShape::default(), None);
        let file = match disk.open(&segment.log_path, Mode::Read).await {
            Err(error) if error.is_missing() => None,
            outcome => Some(outcome?),
        };
        if segment.is_sealed {
            let bytes = disk.read_whole(&segment.index_path).await?;
            match bytes.map(|bytes| IndexFile::decode(&bytes, id, &segment.summary)) {
                Some(Ok(decoded)) => index = Some(decoded),
                Some(Err(error)) => shape.index_fault = Some(error.to_string()),
                None => (shape.is_index_missing, shape.index_fault) = (true, Some("it is missing".into())),
            }
        }
        let exact_bytes = index.as_ref().map(|index| index.progress.end_position);
        let mut end_position = 0;
        if let Some(file) = &file {
            let file_bytes = file.size().await?;
            (shape.file_bytes, shape.size_fault) = (Some(file_bytes), size_fault(segment, exact_bytes, file_bytes));
            let needed_bytes = if segment.is_sealed { exact_bytes } else { Some(segment.synced_bytes) };
            end_position = file_bytes.min(needed_bytes.unwrap_or(u64::MAX));
        }
        let mut scanner = Scanner::new(id, segment.summary, end_position, index.as_ref());
        if file.is_none() {
            scanner.note_damage("the file is missing".into());
        }
        Ok(Self { shape, file, index, scanner, ahead: (Bytes::new(), 0), ready: VecDeque::new() })
    }

    /// Each stretch starts where the last one ended. A call that fails or is dropped ends the use of `self`.
    pub async fn next(&mut self) -> Result<Option<Stretch>, DiskError> {
        while self.ready.is_empty() && !self.scanner.is_done {
            let (bytes, position) = take(&mut self.ahead);
            let range = position..self.scanner.end_position.min(position + READ_BYTES);
            let read = async {
                match self.file.as_ref().filter(|_| !range.is_empty()) {
                    Some(file) => file.read_off_shard(range.clone()).await,
                    None => Ok(Bytes::new()),
                }
            };
            let mut scanner = take(&mut self.scanner);
            let scan = off_shard(move || (scanner.scan(bytes), scanner));
            let (read, (stretches, scanner)) = join(read, scan).await;
            (self.ready, self.scanner) = (stretches.into(), scanner);
            self.ahead = (read?, range.end);
            if self.scanner.is_done && self.index.as_ref().is_some_and(|index| self.scanner.refutes(index)) {
                self.shape.index_fault = Some("it does not describe the segment's frames".into());
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Of the `.log`, so far.
    pub fn read_bytes(&self) -> u64 {
        self.ahead.1
    }

    /// Damage that has cost no record, such as in the header or in padding. It is known once all has been read.
    pub fn flaw(&self) -> Option<&str> {
        self.scanner.flaw.as_deref()
    }

    /// The index of the frames that have been read.
    pub(crate) fn into_index(self, producers: Vec<u8>) -> IndexFile {
        self.scanner.into_index(producers)
    }
}

/// Only the index knows how much padding a sealed segment has.
fn size_fault(segment: &LocalSegment, exact_bytes: Option<u64>, file_bytes: u64) -> Option<String> {
    let frames_bytes = align_up(HEADER_BYTES + segment.summary.size_bytes);
    let least_bytes = if segment.is_sealed { frames_bytes } else { segment.synced_bytes };
    let expected = match exact_bytes {
        Some(exact_bytes) if file_bytes != exact_bytes => exact_bytes.to_string(),
        None if file_bytes < least_bytes => format!("at least {least_bytes}"),
        _ => return None,
    };
    Some(format!("it has {file_bytes} bytes and should have {expected}"))
}
