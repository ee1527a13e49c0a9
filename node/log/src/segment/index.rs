//! The sparse index of a segment, by offset and by time.

use std::ops::Range;

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_records::{Offset, PartitionId, TopicId};

use super::{Progress, StoredOffset, Summary};

/// An entry is made once the extent before it has this size. It is the least that a read takes from the disk.
const EXTENT_BYTES: u64 = 256 << 10;

const SEGMENT: Tag = Tag(1);
const ENTRIES: Tag = Tag(2);
const PRODUCERS: Tag = Tag(3);
const FORMAT: Format =
    Format { name: "segment index", magic: *b"FIRNINDX", version: 1, tags: &[SEGMENT, ENTRIES, PRODUCERS] };

/// A run of whole frames that can be read and verified alone.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Extent {
    pub offsets: Range<Offset>,
    /// In the segment's file.
    pub positions: Range<u64>,
    /// No record in it has a later one.
    pub max_timestamp_ms: i64,
}

impl Extent {
    pub fn size_bytes(&self) -> usize {
        (self.positions.end - self.positions.start) as usize
    }
}

#[derive(Clone, Copy, Debug, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
struct Entry {
    #[rkyv(with = StoredOffset)]
    offset: Offset,
    position: u64,
    max_timestamp_ms: i64,
}

/// Where each extent starts.
#[derive(Clone, Debug, Default, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub(crate) struct Index(Vec<Entry>);

impl Index {
    /// Takes note of a frame at `position` that comes after `offset`.
    pub fn note(&mut self, offset: Offset, position: u64, max_timestamp_ms: i64) {
        match self.0.last_mut() {
            Some(last) if position - last.position < EXTENT_BYTES => {
                last.max_timestamp_ms = last.max_timestamp_ms.max(max_timestamp_ms);
            }
            _ => self.0.push(Entry { offset, position, max_timestamp_ms }),
        }
    }

    pub fn before(&self, position: u64) -> Index {
        Index(self.0.iter().copied().take_while(|entry| entry.position < position).collect())
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.capacity() * size_of::<Entry>()
    }

    /// The extents from the one that holds `from` up to `end`, which is the offset and position of a frame boundary.
    pub fn extents(&self, from: Offset, end: (Offset, u64)) -> impl Iterator<Item = Extent> + '_ {
        let entries = &self.0[..self.0.partition_point(|entry| entry.position < end.1)];
        let first = entries.partition_point(|entry| entry.offset <= from).saturating_sub(1);
        let extent = move |place: usize| {
            let entry = entries[place];
            let (end_offset, end_position) = entries.get(place + 1).map_or(end, |next| (next.offset, next.position));
            let (offsets, positions) = (entry.offset..end_offset, entry.position..end_position);
            Extent { offsets, positions, max_timestamp_ms: entry.max_timestamp_ms }
        };
        (first..entries.len()).map(extent).filter(move |extent| extent.offsets.end > from)
    }
}

/// The contents of a sealed segment's `.index`.
#[derive(Debug)]
pub(crate) struct IndexFile {
    pub progress: Progress,
    pub index: Index,
    /// The partition's producer state at the segment's end.
    pub producers: Vec<u8>,
}

impl IndexFile {
    pub fn encode(&self, partition: PartitionId) -> Bytes {
        let writer = FORMAT.writer().required(SEGMENT, &(partition.topic.0, partition.index, self.progress));
        writer.required(ENTRIES, &self.index).required(PRODUCERS, &self.producers).finish()
    }

    pub fn decode(bytes: &Bytes, partition: PartitionId, summary: &Summary) -> Result<Self, FormatError> {
        let (owner, index) = Self::decode_any(bytes)?;
        if (owner, &index.progress.summary) != (partition, summary) {
            return Err(FormatError::Damaged { format: FORMAT.name, reason: "it describes another segment" });
        }
        Ok(index)
    }

    /// With the partition that it says it belongs to.
    pub fn decode_any(bytes: &Bytes) -> Result<(PartitionId, Self), FormatError> {
        let reader = FORMAT.read(bytes)?;
        let (topic, index, progress) = reader.get(SEGMENT)?;
        let file = Self { progress, index: reader.get(ENTRIES)?, producers: reader.get(PRODUCERS)? };
        Ok((PartitionId { topic: TopicId(topic), index }, file))
    }

    pub fn extents(&self, from: Offset) -> impl Iterator<Item = Extent> + '_ {
        self.index.extents(from, (self.progress.summary.end_offset, self.progress.end_position))
    }
}
