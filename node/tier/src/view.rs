//! What a partition should have in the bucket, as plain data that can leave its shard.

use std::ops::Range;
use std::path::PathBuf;

use firn_io::Disk;
use firn_log::Offloaded;
use firn_records::{Offset, PartitionId};
use firn_store::Store;

use crate::audit::{Flaw, Found, ObjectName, decoded};
use crate::format::{Garbage, Head, Intent, Name, State};
use crate::object::find;
use crate::{Claim, RemoteLog, TierError};

#[derive(Clone, Debug)]
pub struct RemoteView {
    pub id: PartitionId,
    pub folder: String,
    /// Where the local copies of its pages are, if it has a node.
    pub directory: Option<PathBuf>,
    pub(crate) head: Head,
    /// What may be left of the head's garbage.
    garbage: Vec<Garbage>,
    intent: Option<Intent>,
}

impl RemoteView {
    fn of_state(id: PartitionId, folder: String, directory: Option<PathBuf>, state: &State) -> Self {
        let (garbage, intent) = (state.garbage().to_vec(), state.intent.clone());
        Self { id, folder, directory, head: Head::clone(&state.head), garbage, intent }
    }

    /// As `remote.state` has it. Without that file the partition has never been offloaded, and has no head.
    pub async fn from_disk(
        disk: &Disk,
        id: PartitionId,
        folder: String,
        directory: PathBuf,
    ) -> Result<Found<Self>, TierError> {
        let path = State::path(&directory);
        let state = match disk.read_whole(&path).await? {
            Some(bytes) => decoded(&path.to_string_lossy(), Ok(bytes), |bytes| State::decode(bytes, id))?,
            None => Ok(State::default()),
        };
        Ok(state.map(|state| Self::of_state(id, folder, Some(directory), &state)))
    }

    /// As the bucket's head has it. Where there is none, the view is empty and [says so](Self::has_head).
    pub async fn from_bucket(store: &dyn Store, id: PartitionId, folder: String) -> Result<Found<Self>, TierError> {
        let key = Head::key(&folder);
        let bytes = find(store, &key).await?.map(|object| object.body).ok_or(Flaw::Missing);
        let head = match decoded(&key, bytes, |bytes| Head::decode(bytes, id))? {
            Err(Flaw::Missing) => Ok(Head::default()),
            found => found,
        };
        Ok(head.map(|head| Self::of_state(id, folder, None, &State { head: head.into(), ..State::default() })))
    }

    /// `None` if it holds no segment.
    pub fn offsets(&self) -> Option<Range<Offset>> {
        self.head.offsets()
    }

    /// Where the partition goes on, if it has a head.
    pub fn offloaded(&self) -> Option<Offloaded> {
        let (end, next_number) = (self.head.end_offset(), self.head.next_number);
        self.has_head().then(|| Offloaded { offsets: self.offsets().unwrap_or(end..end), next_number })
    }

    pub fn has_head(&self) -> bool {
        self.head.sequence > 0
    }

    /// Counts the commits.
    pub fn sequence(&self) -> u64 {
        self.head.sequence
    }

    /// Who wrote the head.
    pub fn writer(&self) -> Option<Claim> {
        self.head.writer()
    }

    pub fn head_key(folder: &str) -> String {
        Head::key(folder)
    }

    pub fn state_path(&self) -> Option<PathBuf> {
        self.directory.as_deref().map(State::path)
    }

    /// The folder of the pages' local copies.
    pub fn pages_directory(&self) -> Option<PathBuf> {
        self.directory.as_deref().map(Name::pages_directory)
    }

    /// Whether the bucket may have `other`'s head now: it is this one, or the one that the attempt under way commits.
    pub fn expects(&self, other: &RemoteView) -> bool {
        self.head == other.head || self.intent.as_ref().is_some_and(|intent| intent.attempt == other.head.attempt)
    }

    /// Whether it is on its way into the bucket or out of it, so that it may or may not be there.
    pub fn is_in_flight(&self, name: ObjectName) -> bool {
        let intended = self.intent.iter().flat_map(|intent| &intent.objects);
        self.garbage.iter().chain(intended).any(|each| each.name == name.0)
    }
}

impl RemoteLog {
    pub fn view(&self) -> RemoteView {
        RemoteView::of_state(self.id, self.folder.clone(), Some(self.directory.clone()), &self.state())
    }
}
