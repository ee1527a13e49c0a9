//! What a check reports.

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
    pub tally: Tally,
}
