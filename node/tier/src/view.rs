//! What a partition should have in the bucket, as plain data that can leave its shard.

use std::ops::Range;
use std::path::PathBuf;

use firn_records::{Offset, PartitionId};

use crate::RemoteLog;
use crate::format::Head;

#[derive(Clone, Debug)]
pub struct RemoteView {
    pub id: PartitionId,
    pub folder: String,
    /// Where the local copies of its pages are, if it has a node.
    pub directory: Option<PathBuf>,
    pub(crate) head: Head,
}

impl RemoteView {
    /// `None` if it holds no segment.
    pub fn offsets(&self) -> Option<Range<Offset>> {
        self.head.offsets()
    }
}

impl RemoteLog {
    pub fn view(&self) -> RemoteView {
        let (folder, directory) = (self.folder.clone(), Some(self.directory.clone()));
        RemoteView { id: self.id, folder, directory, head: Head::clone(&self.head()) }
    }
}
