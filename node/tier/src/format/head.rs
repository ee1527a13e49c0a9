//! The head, and the pages that keep it small.
//!
//! The head lists links in order of offset. Their heights rise and then fall, as in a finger tree: appends pack full
//! runs into pages at the new end, and expiry unpacks pages at the old end. Both touch O(log n) links.

use std::ops::Range;

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_log::SegmentNumber;
use firn_records::{Epoch, Offset, PartitionId};

use super::link::Identity;
use super::{AttemptId, Link, Name, require};
use crate::Claim;

pub(crate) const PAGE_LINKS: usize = 32;
/// This many links of a run stay out of the page, so that the newest segments are found without one.
const RECENT_LINKS: usize = 8;

pub(super) const IDENTITY: Tag = Tag(1);
pub(super) const LINKS: Tag = Tag(2);
const COMMIT: Tag = Tag(3);
const EPOCHS: Tag = Tag(4);
const BOUNDS: Tag = Tag(5);
const GARBAGE: Tag = Tag(6);
const ENCRYPTED_FROM: Tag = Tag(7);
pub(super) const HEAD: Format = Format {
    name: "head",
    magic: *b"FIRNHEAD",
    version: 1,
    tags: &[IDENTITY, LINKS, COMMIT, EPOCHS, BOUNDS, GARBAGE, ENCRYPTED_FROM],
};
pub(super) const PAGE: Format = Format { name: "page", magic: *b"FIRNPAGE", version: 1, tags: &[IDENTITY, LINKS] };

/// Objects that no head will name again, and that may still exist.
#[derive(Clone, Copy, Debug, Eq, PartialEq, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub(crate) struct Garbage {
    pub name: Name,
    /// There may be unfinished multipart uploads of it too.
    pub has_uploads: bool,
}

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(crate) struct Head {
    /// Counts the swaps. 0 stands for a head that does not exist yet.
    pub sequence: u64,
    pub attempt: AttemptId,
    pub node: [u8; 16],
    /// Each epoch that has written the head, and where the log ended when it first did.
    pub epochs: Vec<(u32, u64)>,
    pub log_start: Offset,
    /// Outlives the segments, so that no number is used again after a restore.
    pub next_number: SegmentNumber,
    /// Consecutive. The first is a segment, so retention needs no page to see that nothing is due.
    pub links: Vec<Link>,
    pub garbage: Vec<Garbage>,
    /// Every segment from here on is encrypted, whatever its index says.
    pub encrypted_from: Option<Offset>,
}

impl Head {
    pub fn key(folder: &str) -> String {
        format!("{folder}/head")
    }

    pub fn offsets(&self) -> Option<Range<Offset>> {
        Some(self.links.first()?.summary.base_offset.max(self.log_start)..self.links.last()?.summary.end_offset)
    }

    /// Every offset before this is held or has expired.
    pub fn end_offset(&self) -> Offset {
        self.offsets().map_or(self.log_start, |offsets| offsets.end)
    }

    pub fn epoch(&self) -> Option<u32> {
        self.epochs.last().map(|&(epoch, _)| epoch)
    }

    /// Whether a segment's index must show that it is encrypted.
    pub fn is_encrypted(&self, segment: &Link) -> bool {
        self.encrypted_from.is_some_and(|from| segment.summary.base_offset >= from)
    }

    /// `None` before the first commit.
    pub fn writer(&self) -> Option<Claim> {
        self.epoch().map(|epoch| Claim { node: self.node, epoch: Epoch(epoch) })
    }

    /// `claim`, at the epoch in which the segment at `base_offset` was first offloaded.
    pub fn first_writer(&self, base_offset: Offset, claim: Claim) -> Claim {
        let first = self.epochs.iter().rfind(|(_, start)| *start <= base_offset.0);
        Claim { epoch: first.map_or(claim.epoch, |&(epoch, _)| Epoch(epoch)), ..claim }
    }

    /// The same contents, as the next commit.
    pub fn successor(&self, attempt: AttemptId, claim: Claim) -> Head {
        let epochs = self.epochs_with(claim.epoch);
        Head { sequence: self.sequence + 1, attempt, node: claim.node, epochs, ..self.clone() }
    }

    /// The history once `epoch` has written the head.
    pub fn epochs_with(&self, epoch: Epoch) -> Vec<(u32, u64)> {
        let new = (self.epoch() != Some(epoch.0)).then_some((epoch.0, self.end_offset().0));
        self.epochs.iter().copied().chain(new).collect()
    }

    /// Adds segments, and returns the pages that must be stored before this head is.
    pub fn append(&mut self, partition: PartitionId, segments: &[Link]) -> Vec<(Name, Bytes)> {
        let mut pages = Vec::new();
        for segment in segments {
            self.links.push(*segment);
            self.next_number = SegmentNumber(segment.summary.number.0 + 1);
            while let Some(run) = self.full_run() {
                let (link, bytes) = Page(self.links[run.clone()].to_vec()).pack(partition, self.attempt);
                self.links.splice(run, [link]);
                pages.push((link.name(), bytes));
            }
        }
        pages
    }

    /// The oldest links of a run of one height that has outgrown the head.
    fn full_run(&self) -> Option<Range<usize>> {
        let mut start = 1;
        for run in self.links.get(1..)?.chunk_by(|left, right| left.height == right.height) {
            if run.len() >= PAGE_LINKS + RECENT_LINKS {
                return Some(start..start + PAGE_LINKS);
            }
            start += run.len();
        }
        None
    }

    /// Drops the first link. The links of a page take its place.
    pub fn drop_first(&mut self, below: &[Link]) {
        self.garbage.push(Garbage { name: self.links[0].name(), has_uploads: false });
        self.links.splice(..1, below.iter().copied());
    }

    pub fn encode(&self, partition: PartitionId) -> Bytes {
        HEAD.writer()
            .required(IDENTITY, &(partition.topic.0, partition.index))
            .required(COMMIT, &(self.sequence, self.attempt, self.node))
            .required(EPOCHS, &self.epochs)
            .required(BOUNDS, &(self.log_start.0, self.next_number))
            .required(LINKS, &self.links)
            .required(GARBAGE, &self.garbage)
            .required(ENCRYPTED_FROM, &self.encrypted_from.map(|offset| offset.0))
            .finish()
    }

    pub fn decode(bytes: &Bytes, partition: PartitionId) -> Result<Self, FormatError> {
        let reader = HEAD.read(bytes)?;
        let identity: ([u8; 16], u32) = reader.get(IDENTITY)?;
        require(&HEAD, identity == (partition.topic.0, partition.index), "it belongs to another partition")?;
        let (sequence, attempt, node) = reader.get(COMMIT)?;
        let (log_start, next_number) = reader.get(BOUNDS)?;
        let links: Vec<Link> = reader.get(LINKS)?;
        let is_sound = Link::are_consecutive(&links) && links.first().is_none_or(Link::is_segment);
        require(&HEAD, is_sound, "its segments are out of order")?;
        let (epochs, garbage) = (reader.get(EPOCHS)?, reader.get(GARBAGE)?);
        let encrypted_from = reader.find::<Option<u64>>(ENCRYPTED_FROM)?.flatten().map(Offset);
        Ok(Self {
            sequence,
            attempt,
            node,
            epochs,
            log_start: Offset(log_start),
            next_number,
            links,
            garbage,
            encrypted_from,
        })
    }
}

/// Consecutive links of one height. It never changes.
#[derive(Debug)]
pub(crate) struct Page(pub Vec<Link>);

impl Page {
    /// The link to it, and its bytes.
    pub fn pack(&self, partition: PartitionId, attempt: AttemptId) -> (Link, Bytes) {
        let sum = Link::sum(&self.0).expect("a page is not empty");
        let link = Link { height: sum.height + 1, attempt, index_bytes: 0, manifest_bytes: 0, ..sum };
        let bytes =
            PAGE.writer().required(IDENTITY, &link.name().identity(partition)).required(LINKS, &self.0).finish();
        (Link { data_bytes: bytes.len() as u64, ..link }, bytes)
    }

    pub fn decode(bytes: &Bytes, partition: PartitionId, link: &Link) -> Result<Self, FormatError> {
        let reader = PAGE.read(bytes)?;
        require(&PAGE, reader.get::<Identity>(IDENTITY)? == link.name().identity(partition), "it is another page")?;
        let links: Vec<Link> = reader.get(LINKS)?;
        let is_sound = Link::are_consecutive(&links)
            && links.iter().all(|below| below.height < link.height)
            && Link::sum(&links).is_some_and(|sum| sum.summary == link.summary);
        require(&PAGE, is_sound, "it does not hold the segments that the link to it describes")?;
        Ok(Self(links))
    }
}
