//! Segments: `<base offset>.log` holds a header and frames, and once it is sealed `<base offset>.index` describes it.

mod id;
mod index;
mod open;
mod scan;
mod sealed;

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_records::{Offset, PartitionId, TopicId};

pub use self::id::owner_of;
pub(crate) use self::id::{SegmentId, SegmentKey};
pub use self::index::Extent;
pub(crate) use self::index::{Index, IndexFile};
pub(crate) use self::open::{OpenSegment, Progress, StoredOpenSegment};
pub(crate) use self::scan::Scan;
pub use self::sealed::SealedSegment;

/// Frames start here.
pub(crate) const HEADER_BYTES: u64 = 64;

const IDENTITY: Tag = Tag(1);
const HEADER: Format = Format { name: "segment", magic: *b"FIRNSEGM", version: 1, tags: &[IDENTITY] };

/// Counts a partition's segments. It rises and is never reused.
#[derive(
    Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize,
)]
pub struct SegmentNumber(pub u64);

/// Stores an [`Offset`] as its number: `#[rkyv(with = StoredOffset)]`.
#[derive(rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
#[rkyv(remote = Offset)]
pub struct StoredOffset(pub u64);

impl From<StoredOffset> for Offset {
    fn from(stored: StoredOffset) -> Self {
        Offset(stored.0)
    }
}

/// What retention and look-ups need to know of a segment, in either tier. Its fields are part of the stored formats.
#[derive(Clone, Copy, Debug, Eq, PartialEq, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub struct Summary {
    pub number: SegmentNumber,
    /// The end of the segment before it.
    #[rkyv(with = StoredOffset)]
    pub base_offset: Offset,
    /// One past its last record.
    #[rkyv(with = StoredOffset)]
    pub end_offset: Offset,
    /// Of its frames, without padding: the measure of `segment.bytes` and of retention.
    pub size_bytes: u64,
    /// No record has a later one, and no batch with an annex was appended later. Negative if neither gives one.
    pub max_timestamp_ms: i64,
    pub first_append_ms: i64,
    pub last_append_ms: i64,
}

impl Summary {
    /// The time that retention counts from: the newest timestamp, as in Kafka. One that is missing, or further ahead
    /// than the hour that Kafka allows, does not count, or a single odd record would hold back all expiry.
    pub fn newest_ms(&self) -> i64 {
        const AHEAD_MS: i64 = 3_600_000;
        match self.max_timestamp_ms {
            ..0 => self.last_append_ms,
            timestamp => timestamp.min(self.last_append_ms.saturating_add(AHEAD_MS)),
        }
    }
}

pub(crate) fn header(partition: PartitionId, summary: &Summary) -> Bytes {
    let identity = (partition.topic.0, partition.index, summary.number, summary.base_offset.0);
    let header = HEADER.writer().required(IDENTITY, &identity).finish();
    assert_eq!(header.len() as u64, HEADER_BYTES);
    header
}

/// Whether `bytes` start with the header of some segment.
pub(crate) fn is_header(bytes: &Bytes) -> bool {
    HEADER.read(bytes).is_ok()
}

/// Whose segment it is, its number and its base offset.
pub(crate) fn read_header(bytes: &Bytes) -> Result<(PartitionId, SegmentNumber, Offset), FormatError> {
    let (topic, index, number, base_offset) = HEADER.read(bytes)?.get(IDENTITY)?;
    Ok((PartitionId { topic: TopicId(topic), index }, number, Offset(base_offset)))
}
