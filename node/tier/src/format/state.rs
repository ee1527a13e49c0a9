//! `remote.state`: what the local disk knows of a partition's head.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_records::PartitionId;
use firn_store::Version;

use super::{AttemptId, Garbage, Head};

pub(super) const HEAD: Tag = Tag(1);
const VERSION: Tag = Tag(2);
const INTENT: Tag = Tag(3);
const SWEPT: Tag = Tag(4);
pub(super) const FORMAT: Format =
    Format { name: "remote state", magic: *b"FIRNRSTA", version: 1, tags: &[HEAD, VERSION, INTENT, SWEPT] };

/// An attempt that has begun, and whose outcome is not known.
#[derive(Clone, Debug, Eq, PartialEq, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub(crate) struct Intent {
    pub attempt: AttemptId,
    /// All that it may write, which is garbage unless it commits.
    pub objects: Vec<Garbage>,
}

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(crate) struct State {
    /// The last head that is known to be committed.
    pub head: Rc<Head>,
    /// `None` before the first commit.
    pub version: Option<Version>,
    pub intent: Option<Intent>,
    /// What a sweep has left of the head's garbage. The next head leaves out the rest, which saves a swap. The file
    /// records only whether nothing is left, as deletes can be repeated.
    pub unswept: Option<Vec<Garbage>>,
}

impl State {
    pub fn path(directory: &Path) -> PathBuf {
        directory.join("remote.state")
    }

    pub fn committed(head: Head, version: Version) -> Self {
        Self { head: Rc::new(head), version: Some(version), intent: None, unswept: None }
    }

    /// Whether the attempt under way writes anew a segment that the head holds.
    pub fn is_replacing(&self) -> bool {
        let mut intended = self.intent.iter().flat_map(|intent| &intent.objects);
        intended.any(|each| each.name.is_segment() && each.name.base_offset < self.head.end_offset())
    }

    pub fn garbage(&self) -> &[Garbage] {
        self.unswept.as_ref().unwrap_or(&self.head.garbage)
    }

    pub fn encode(&self, partition: PartitionId) -> Bytes {
        FORMAT
            .writer()
            .required(HEAD, &self.head.encode(partition).to_vec())
            .required(VERSION, &self.version.clone().map(|version| version.0))
            .required(INTENT, &self.intent)
            .required(SWEPT, &self.unswept.as_ref().is_some_and(Vec::is_empty))
            .finish()
    }

    pub fn decode(bytes: &Bytes, partition: PartitionId) -> Result<Self, FormatError> {
        let reader = FORMAT.read(bytes)?;
        Ok(Self {
            head: Rc::new(Head::decode(&reader.get::<Vec<u8>>(HEAD)?.into(), partition)?),
            version: reader.get::<Option<String>>(VERSION)?.map(Version),
            intent: reader.get(INTENT)?,
            unswept: reader.get::<bool>(SWEPT)?.then(Vec::new),
        })
    }
}
