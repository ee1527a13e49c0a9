//! A partition's folder in the bucket. Its calls go past the caches, and need no running log.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use firn_io::Disk;
use firn_records::{Offset, PartitionId};
use firn_store::{Condition, Store, Version};

use crate::format::{Head, Manifest, Name, State};
use crate::object::{find, put_and_compare};
use crate::requests::each_to_its_end;
use crate::{Claim, TierError};

/// How many small objects are read or written at a time.
pub(crate) const CONCURRENCY: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct RemoteFolder<'a> {
    pub store: &'a dyn Store,
    pub id: PartitionId,
    pub folder: &'a str,
    /// The partition's directory, if it has a node.
    pub local: Option<(&'a Disk, &'a Path)>,
}

/// One object of a listing.
pub(crate) struct Listed {
    pub name: Name,
    /// Whether it is a segment's `.log`.
    pub is_data: bool,
    pub size_bytes: u64,
    pub modified_ms: i64,
}

impl RemoteFolder<'_> {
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
        Manifest::decode(&object.body, self.id, name).map_err(|error| match error.needs_newer_release() {
            true => TierError::locked(&key, error),
            false => TierError::damaged(&key, error),
        })
    }

    /// The objects of the segments and pages that begin within `offsets`, in order of offset.
    pub async fn list(self, offsets: Range<Offset>) -> Result<Vec<Listed>, TierError> {
        let (prefix, mut from, mut all) = (format!("{}/", self.folder), None, Vec::new());
        loop {
            let page = self.store.list(&prefix, from.as_deref()).await?;
            all.extend(page.entries.iter().filter_map(|entry| {
                let name = Name::of_key(entry.key.strip_prefix(&prefix)?)?;
                let (size_bytes, modified_ms) = (entry.size_bytes, entry.modified_ms);
                let listed = Listed { name, is_data: entry.key.ends_with(".log"), size_bytes, modified_ms };
                offsets.contains(&name.base_offset).then_some(listed)
            }));
            from = page.next;
            if from.is_none() {
                return Ok(all);
            }
        }
    }

    /// Writes both copies of each.
    pub async fn store_pages(self, pages: Vec<(Name, Bytes)>) -> Result<(), TierError> {
        if !pages.is_empty() {
            self.create_pages_directory().await?;
        }
        let stores = pages.into_iter().map(|(name, bytes)| async move {
            self.store_local_page(name, &bytes).await?;
            put_and_compare(self.store, &name.page_key(self.folder), bytes).await
        });
        each_to_its_end(stores, CONCURRENCY).await.map(drop)
    }

    pub async fn create_pages_directory(self) -> Result<(), TierError> {
        let Some((disk, directory)) = self.local else { return Ok(()) };
        Ok(disk.create_directory(&Name::pages_directory(directory)).await?)
    }

    pub async fn store_local_page(self, name: Name, bytes: &[u8]) -> Result<(), TierError> {
        let Some((disk, directory)) = self.local else { return Ok(()) };
        Ok(disk.write_whole(&name.page_path(directory), bytes).await?)
    }

    /// Writes `remote.state`.
    pub async fn record(self, state: &State) -> Result<(), TierError> {
        let Some((disk, directory)) = self.local else { return Ok(()) };
        disk.create_directory(directory).await?;
        Ok(disk.write_whole(&State::path(directory), &state.encode(self.id)).await?)
    }
}
