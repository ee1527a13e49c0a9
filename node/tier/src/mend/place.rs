//! A partition's folder in the bucket, for calls that have no running log.

use std::path::Path;
use std::rc::Rc;

use firn_io::Disk;
use firn_records::PartitionId;
use firn_store::{Condition, Store, Version};

use crate::format::{Head, Manifest, Name, State};
use crate::object::find;
use crate::{Claim, TierError};

#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub store: &'a dyn Store,
    pub id: PartitionId,
    pub folder: &'a str,
}

impl Place<'_> {
    pub async fn head(self) -> Result<Option<(Head, Version)>, TierError> {
        let key = Head::key(self.folder);
        let Some(object) = find(self.store, &key).await? else { return Ok(None) };
        let head = Head::decode(&object.body, self.id).map_err(|error| TierError::damaged(&key, error))?;
        Ok(Some((head, object.version)))
    }

    /// `Fenced` if a higher epoch wrote `head`, or another node at this epoch.
    pub fn require_replaceable(self, head: &Head, claim: Claim) -> Result<(), TierError> {
        match head.writer().filter(|writer| !claim.may_follow(*writer)) {
            Some(writer) => Err(TierError::fenced(&Head::key(self.folder), writer.epoch.0)),
            None => Ok(()),
        }
    }

    /// After a failure, `head` may still land.
    pub async fn swap(self, head: &Head, old: Option<Version>) -> Result<Version, TierError> {
        let (key, body) = (Head::key(self.folder), head.encode(self.id));
        match self.store.put(&key, vec![body.clone()], old.map_or(Condition::Absent, Condition::Matches)).await {
            Ok(version) => Ok(version),
            Err(failure) => match find(self.store, &key).await {
                Ok(Some(found)) if found.body == body => Ok(found.version),
                _ => Err(failure.into()),
            },
        }
    }

    pub async fn manifest(self, name: Name) -> Result<Manifest, TierError> {
        let key = name.manifest_key(self.folder);
        let object = self.store.get(&key).await.map_err(TierError::unreadable)?;
        Manifest::decode(&object.body, self.id, name).map_err(|error| TierError::damaged(&key, error))
    }

    /// Writes `remote.state`.
    pub async fn record(self, disk: &Disk, directory: &Path, head: Head, version: Version) -> Result<(), TierError> {
        let state = State { head: Rc::new(head), version: Some(version), ..State::default() };
        disk.create_directory(directory).await?;
        Ok(disk.write_whole(&State::path(directory), &state.encode(self.id)).await?)
    }
}
