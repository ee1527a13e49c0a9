//! How heads and pages refer to what lies below them.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use firn_log::{StoredOffset, Summary};
use firn_records::{Offset, PartitionId};

/// Marks one try at changing a head, and every object that the try writes. No key is therefore written twice with
/// different bytes.
#[derive(
    Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize,
)]
pub(crate) struct AttemptId(pub [u8; 16]);

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// Names a segment's three objects, or one page.
#[derive(Clone, Copy, Debug, Eq, PartialEq, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub(crate) struct Name {
    /// 0 for a segment, 1 for a page of segments, 2 for a page of those.
    pub height: u8,
    #[rkyv(with = StoredOffset)]
    pub base_offset: Offset,
    pub attempt: AttemptId,
}

/// What every immutable object says of itself.
pub(super) type Identity = ([u8; 16], u32, Name);

impl Name {
    pub fn is_segment(&self) -> bool {
        self.height == 0
    }

    pub(super) fn identity(self, partition: PartitionId) -> Identity {
        (partition.topic.0, partition.index, self)
    }

    /// What a segment's data key is bound to.
    pub fn key_owner(self, partition: PartitionId) -> Vec<u8> {
        let (index, base_offset) = (partition.index.to_le_bytes(), self.base_offset.0.to_le_bytes());
        [b"FIRNRLOG".as_slice(), &partition.topic.0, &index, &base_offset, &self.attempt.0].concat()
    }

    fn stem(&self) -> String {
        format!("{:020}-{}", self.base_offset.0, self.attempt)
    }

    /// From the last part of any of its keys.
    pub fn of_key(file: &str) -> Option<Self> {
        let (stem, extension) = file.split_once('.')?;
        let (base_offset, attempt) = stem.split_once('-')?;
        let height = match extension {
            "log" | "index" | "manifest" => 0,
            _ => extension.strip_prefix("page")?.parse().ok()?,
        };
        let attempt = AttemptId(u128::from_str_radix(attempt, 16).ok()?.to_be_bytes());
        Some(Self { height, base_offset: Offset(base_offset.parse().ok()?), attempt })
    }

    pub fn log_key(&self, folder: &str) -> String {
        format!("{folder}/{}.log", self.stem())
    }

    pub fn index_key(&self, folder: &str) -> String {
        format!("{folder}/{}.index", self.stem())
    }

    pub fn manifest_key(&self, folder: &str) -> String {
        format!("{folder}/{}.manifest", self.stem())
    }

    pub fn page_key(&self, folder: &str) -> String {
        format!("{folder}/{}.page{}", self.stem(), self.height)
    }

    pub fn keys(&self, folder: &str) -> Vec<String> {
        if self.is_segment() {
            vec![self.manifest_key(folder), self.index_key(folder), self.log_key(folder)]
        } else {
            vec![self.page_key(folder)]
        }
    }

    pub fn pages_directory(directory: &Path) -> PathBuf {
        directory.join("remote-pages")
    }

    pub fn page_path(&self, directory: &Path) -> PathBuf {
        Self::pages_directory(directory).join(format!("{}.page{}", self.stem(), self.height))
    }
}

/// A segment, or a page with the sum of all the segments below it.
#[derive(Clone, Copy, Debug, Eq, PartialEq, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub(crate) struct Link {
    pub height: u8,
    pub attempt: AttemptId,
    /// A page has the number of its first segment.
    pub summary: Summary,
    pub segment_count: u64,
    /// The latest `Summary::newest_ms` of any segment.
    pub newest_ms: i64,
    /// The size of the `.log` object, or of the page.
    pub data_bytes: u64,
    pub index_bytes: u32,
    pub manifest_bytes: u32,
}

impl Link {
    /// The sizes of its objects are filled in once they are written.
    pub fn segment(attempt: AttemptId, summary: Summary) -> Self {
        let newest_ms = summary.newest_ms();
        Self {
            height: 0,
            attempt,
            summary,
            segment_count: 1,
            newest_ms,
            data_bytes: 0,
            index_bytes: 0,
            manifest_bytes: 0,
        }
    }

    /// Consecutive links as one. Only its summary, count and time have a meaning.
    pub fn sum(links: &[Link]) -> Option<Link> {
        links.iter().copied().reduce(|mut sum, link| {
            sum.summary.end_offset = link.summary.end_offset;
            sum.summary.size_bytes += link.summary.size_bytes;
            sum.summary.max_timestamp_ms = sum.summary.max_timestamp_ms.max(link.summary.max_timestamp_ms);
            sum.summary.last_append_ms = link.summary.last_append_ms;
            sum.segment_count += link.segment_count;
            sum.newest_ms = sum.newest_ms.max(link.newest_ms);
            sum
        })
    }

    /// Whether each link starts where the one before it ends.
    pub fn are_consecutive(links: &[Link]) -> bool {
        links.iter().all(|link| !link.offsets().is_empty())
            && links.windows(2).all(|pair| pair[0].summary.end_offset == pair[1].summary.base_offset)
    }

    pub fn name(&self) -> Name {
        Name { height: self.height, base_offset: self.summary.base_offset, attempt: self.attempt }
    }

    pub fn is_segment(&self) -> bool {
        self.height == 0
    }

    pub fn offsets(&self) -> Range<Offset> {
        self.summary.base_offset..self.summary.end_offset
    }

    /// Whether retention drops every segment of it, as far as the sum shows. Exact for a segment.
    pub fn is_expirable(&self, excess_bytes: u64, before_ms: i64) -> bool {
        self.summary.size_bytes <= excess_bytes || self.newest_ms < before_ms
    }
}
