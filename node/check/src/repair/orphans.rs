//! Deletes what nothing refers to. Each is looked at again first, and only names that firn writes are ever removed.

use std::path::Path;

use firn_catalog::{CATALOG_OBJECT, decode_table, has_partition};
use firn_io::{Disk, DiskError};
use firn_log::owner_of;
use firn_records::{Offset, PartitionId, TopicId};
use firn_tier::{Copies, ObjectName, Place, RemoteView, Step, TierError, get_metadata};

use super::{Attempt, Mending, Outcome};
use crate::local::{PAGES_FOLDER, our_files, partition_folders};
use crate::{Finding, Part, Subject, Tier};

impl<S: Subject> Mending<'_, S> {
    pub(super) async fn delete(&self, finding: &Finding) -> Attempt {
        if (finding.tier, finding.part) == (Tier::Remote, Part::Folder) {
            self.require_unlisted(finding).await?;
        }
        self.consent.allows(false)?;
        match (finding.tier, finding.part) {
            (Tier::Remote, Part::Folder) => self.delete_remote_folder(&finding.place).await,
            (Tier::Remote, _) => {
                let Some(Place::Partition { id, folder, object: Some((name, _)), .. }) = Place::of(&finding.place)
                else {
                    return Err(Outcome::Needless);
                };
                self.require_unknown(id, name).await?;
                Ok(self.checker.store.delete(&name.keys(folder)).await?)
            }
            (Tier::Local, Part::Folder) => self.delete_local_folder(finding).await,
            (Tier::Local, _) => self.delete_file(finding).await,
        }
    }

    pub(super) async fn abort_uploads(&self, key: &str) -> Attempt {
        self.consent.allows(false)?;
        let mut outcome = Err(Outcome::Needless);
        for (upload, begun_ms) in self.checker.store.list_dated_uploads(key).await? {
            if upload.key == key && begun_ms.is_none_or(|time_ms| self.checker.scope.is_past_grace(time_ms)) {
                self.checker.store.abort_upload(&upload).await?;
                outcome = Ok(());
            }
        }
        outcome
    }

    /// Passes if the bucket's head is the one that the node knows, and leads to no object of that name.
    async fn require_unknown(&self, id: PartitionId, name: ObjectName) -> Attempt {
        let view = self.checker.subject.view(id).await?.ok_or(Outcome::Needless)?;
        let remote = self.require_sound_head(&view).await?;
        if remote.is_in_flight(name) || self.leads_to(remote, name).await? { Err(Outcome::Needless) } else { Ok(()) }
    }

    async fn leads_to(&self, remote: &RemoteView, name: ObjectName) -> Attempt<bool> {
        let offsets = name.base_offset()..Offset(name.base_offset().0.saturating_add(1));
        let mut walk = remote.walk(&self.checker.disk, &*self.checker.store, offsets, Copies::Either);
        while let Some(step) = walk.next().await? {
            match step {
                _ if step.name() == name => return Ok(true),
                Step::Page(page) if !page.is_read() => {
                    return Err(Outcome::Waits("a page that may lead to it cannot be read".into()));
                }
                _ => {}
            }
        }
        Ok(false)
    }

    /// The bucket's catalog never has a topic before its node does. If it has this one, the node is the one that errs.
    async fn require_unlisted(&self, folder: &Finding) -> Attempt {
        let first = TopicId::of_folder(&folder.place).map(|(_, topic)| PartitionId { topic, index: 0 });
        let id = folder.partition.or(first).ok_or(Outcome::Needless)?;
        let is_listed = match get_metadata(&*self.checker.store, self.checker.keys.as_ref(), CATALOG_OBJECT).await {
            Err(TierError::Damaged(_)) => None,
            body => match body? {
                Some(body) => decode_table(&body).and_then(|records| has_partition(&records, id)).ok(),
                None => Some(false),
            },
        };
        let reason = "the bucket's catalog has it, so this data directory may be an old copy, or another node's: \
                      restore from the bucket; or start the node, which replaces that catalog, and repair again";
        match is_listed {
            Some(false) => Ok(()),
            Some(true) => Err(Outcome::Refused(reason.into())),
            None => Err(Outcome::Waits("the bucket's catalog has to be mended first".into())),
        }
    }

    async fn delete_remote_folder(&self, folder: &str) -> Attempt {
        let (prefix, mut from) = (format!("{folder}/"), None);
        loop {
            let page = self.checker.store.list(&prefix, from.as_deref()).await?;
            // Taken after the listing, so that it knows whatever a new topic or partition has written.
            let catalog = self.checker.subject.catalog().await?;
            let is_unknown = |id: PartitionId| catalog.topic_of(id).is_none();
            let orphans = page.entries.into_iter().filter(|entry| {
                self.checker.scope.is_past_grace(entry.modified_ms)
                    && matches!(Place::of(&entry.key), Some(Place::Partition { id, .. }) if is_unknown(id))
            });
            self.checker.store.delete(&Vec::from_iter(orphans.map(|entry| entry.key))).await?;
            from = page.next;
            if from.is_none() {
                return Ok(());
            }
        }
    }

    /// Removes the files that a check takes for firn's, and each folder that this empties.
    async fn delete_local_folder(&self, finding: &Finding) -> Attempt {
        let (disk, path) = (&self.checker.disk, Path::new(&finding.place));
        let catalog = self.checker.subject.catalog().await?;
        let folders = match finding.partition {
            Some(id) if catalog.topic_of(id).is_some() => return Err(Outcome::Needless),
            Some(id) => vec![(id.index, path.to_owned())],
            None => partition_folders(self.checker, path).await?,
        };
        for (_, folder) in folders {
            for file in our_files(self.checker, &folder).await? {
                disk.remove(&file).await?;
            }
            if disk.list(&folder).await?.iter().any(|entry| entry.is_directory && entry.name == PAGES_FOLDER) {
                remove_if_empty(disk, &folder.join(PAGES_FOLDER)).await?;
            }
            remove_if_empty(disk, &folder).await?;
        }
        Ok(remove_if_empty(disk, path).await?)
    }

    async fn delete_file(&self, finding: &Finding) -> Attempt {
        let (disk, path) = (&self.checker.disk, Path::new(&finding.place));
        let file_name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        if let (Some(id), Some(owner)) = (finding.partition, owner_of(file_name)) {
            let view = self.checker.subject.view(id).await?.and_then(|view| view.local);
            view.filter(|view| !view.owners.contains(&owner)).ok_or(Outcome::Needless)?;
            let stem = path.with_file_name(file_name.split('.').next().unwrap_or_default());
            for ending in ["log", "index", "index.new"] {
                disk.remove(&stem.with_added_extension(ending)).await?;
            }
        }
        disk.remove(path).await?;
        Ok(disk.sync_directory(path.parent().unwrap_or(path)).await?)
    }
}

async fn remove_if_empty(disk: &Disk, directory: &Path) -> Result<(), DiskError> {
    if disk.list(directory).await?.is_empty() { disk.remove_tree(directory).await } else { Ok(()) }
}
