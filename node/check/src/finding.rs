//! What a check reports.

use std::collections::BTreeMap;
use std::ops::Range;

use firn_records::{Offset, PartitionId};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Tier {
    Local,
    Remote,
}

/// What is wrong.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Kind {
    /// Known, but not there.
    Missing,
    /// There, but unknown, and older than the grace period.
    Orphan,
    WrongSize,
    /// It fails a checksum or decryption, or is not what its name says.
    Damaged,
    /// Two copies are each sound, and differ.
    Mismatch,
    /// No segment in either tier has these offsets.
    Gap,
    /// Two segments claim these offsets.
    Overlap,
}

/// What it is wrong with.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Part {
    /// A `.log` file or object. An orphan of this part stands for its index and manifest too.
    Segment,
    Index,
    Manifest,
    Page,
    Head,
    /// `remote.state`.
    State,
    /// An unfinished multipart upload.
    Upload,
    /// That of a topic or partition, with all of firn's that is in it.
    Folder,
    /// A journal file or the roster.
    Journal,
    /// An object under `metadata/`.
    Metadata,
    Owner,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Finding {
    pub kind: Kind,
    pub part: Part,
    pub tier: Tier,
    /// Its Kafka name, or as much of it as a folder's name has.
    pub topic: Option<String>,
    pub partition: Option<PartitionId>,
    pub offsets: Option<Range<Offset>>,
    /// The file's path, or the object's key.
    pub place: String,
    /// What was expected and what was found.
    pub detail: String,
    /// Those who have yet to read `offsets`.
    pub readers: Vec<Reader>,
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Reader {
    Group(String),
    Subscription(String),
}

/// How much has been looked at.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Tally {
    pub partitions_in_scope: u64,
    pub partitions: u64,
    pub local_segments: u64,
    pub remote_segments: u64,
    pub read_bytes: u64,
}

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// Files and objects that are not firn's.
    pub foreign: Vec<(Tier, String)>,
    /// What could not be looked at, and why.
    pub unchecked: Vec<String>,
    pub omitted: Omitted,
    pub tally: Tally,
}

/// What a report has counted, but had no room to list.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Omitted {
    pub findings: BTreeMap<(Tier, Kind), u64>,
    pub foreign: u64,
    pub unchecked: u64,
}

impl Report {
    /// Nothing is wrong, and nothing was left out.
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty() && self.unchecked.is_empty()
    }

    /// Of all findings, listed or not.
    pub fn counts(&self) -> BTreeMap<(Tier, Kind), u64> {
        let mut counts = self.omitted.findings.clone();
        self.findings.iter().for_each(|it| *counts.entry((it.tier, it.kind)).or_default() += 1);
        counts
    }

    pub fn foreign_count(&self) -> u64 {
        self.foreign.len() as u64 + self.omitted.foreign
    }

    pub fn unchecked_count(&self) -> u64 {
        self.unchecked.len() as u64 + self.omitted.unchecked
    }
}

impl Tier {
    pub const ALL: [Self; 2] = [Self::Local, Self::Remote];

    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Remote => "remote",
        }
    }
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Missing, Self::Orphan, Self::WrongSize, Self::Damaged, Self::Mismatch, Self::Gap, Self::Overlap];

    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Orphan => "orphan",
            Self::WrongSize => "wrong_size",
            Self::Damaged => "damaged",
            Self::Mismatch => "mismatch",
            Self::Gap => "gap",
            Self::Overlap => "overlap",
        }
    }
}

impl Part {
    pub const ALL: [Self; 11] = [
        Self::Segment,
        Self::Index,
        Self::Manifest,
        Self::Page,
        Self::Head,
        Self::State,
        Self::Upload,
        Self::Folder,
        Self::Journal,
        Self::Metadata,
        Self::Owner,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Segment => "segment",
            Self::Index => "index",
            Self::Manifest => "manifest",
            Self::Page => "page",
            Self::Head => "head",
            Self::State => "state",
            Self::Upload => "upload",
            Self::Folder => "folder",
            Self::Journal => "journal",
            Self::Metadata => "metadata",
            Self::Owner => "owner",
        }
    }
}
