//! The repair of damaged journals: the log's salvage, completed from the bucket's metadata and the topics' folders.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use firn_catalog::{
    ATTACHED_TABLE, Catalog, CatalogSettings, TABLE, Topic, TopicSettings, decode_table, metadata_objects,
    producer_ids_record,
};
use firn_io::Disk;
use firn_log::{Damage, Loss, Records, RecoveryError, Salvage, TOPICS_FOLDER, plan_salvage};
use firn_records::{Epoch, PartitionId, TopicId};
use firn_store::Store;
use firn_tier::{Keys, RemoteView, TierError, get_metadata};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::CheckError;

const CONCURRENT_HEADS: usize = 16;
/// Far more than lost commits can have handed out.
const PRODUCER_IDS_PASSED_OVER: i64 = 1 << 24;

/// A stopped node, whose lock the caller holds, and the prefix that is known to be its own.
#[derive(Clone, Copy)]
pub struct JournalSources<'a> {
    pub disk: &'a Disk,
    pub data_dir: &'a Path,
    pub store: &'a dyn Store,
    pub keys: Option<&'a Keys>,
    pub catalog_settings: &'a CatalogSettings,
    pub topic_defaults: &'a TopicSettings,
}

pub struct JournalRepair {
    pub damage: Vec<Damage>,
    /// Each with its topic's name.
    pub losses: Vec<(String, Loss)>,
    /// Topics that neither the journals nor the bucket's catalog have. They come back without their settings.
    pub recreated: Vec<String>,
    /// Topics that give way to another of the same name, each with its id. Their segment files stay.
    pub left_out: Vec<(String, TopicId)>,
    has_taken_copies: bool,
    salvage: Salvage,
}

/// The topics that were made anew, and those that were left out.
type Completion = (Vec<String>, Vec<(String, TopicId)>);

impl JournalSources<'_> {
    /// Reads only. `None` if the journals are sound. The bucket is asked only if entries may be gone.
    pub async fn plan(self) -> Result<Option<JournalRepair>, CheckError> {
        let mut salvage = match plan_salvage(self.disk, self.data_dir).await {
            Ok(Some(salvage)) => salvage,
            Ok(None) => return Ok(None),
            Err(RecoveryError::Disk(error)) => return Err(error.into()),
            Err(RecoveryError::Damaged(Damage { path, reason, .. })) => {
                return Err(CheckError::Refused(format!("cannot salvage {}: {reason}", path.display())));
            }
        };
        let has_taken_copies = self.take_bucket_copies(&mut salvage).await?;
        let (recreated, left_out) =
            if salvage.is_in_doubt(TABLE) { self.complete_catalog(&mut salvage)? } else { Completion::default() };
        let (catalog, _) = self.load(&salvage.records(TABLE))?;
        salvage.partitions().into_keys().filter(|id| catalog.topic_of(*id).is_none()).for_each(|id| salvage.forget(id));

        let all = catalog.topics().flat_map(|topic| topic.partition_ids().map(|id| (id, id.folder(&topic.name))));
        let doubtful = Vec::from_iter(all.filter(|(id, _)| salvage.may_have_lost(*id)));
        let views = stream::iter(&doubtful).map(|(id, folder)| self.remote_view(*id, folder));
        let views: Vec<_> = views.buffered(CONCURRENT_HEADS).try_collect().await?;
        for ((id, folder), view) in doubtful.into_iter().zip(views) {
            salvage.confirm(id, folder, view.as_ref().and_then(RemoteView::offloaded));
            if view.is_none() {
                salvage.keep_start(id);
            }
        }

        let losses =
            salvage.losses().into_iter().filter_map(|loss| Some((catalog.topic_of(loss.id)?.name.clone(), loss)));
        let (damage, losses) = (salvage.damage().to_vec(), losses.collect());
        Ok(Some(JournalRepair { damage, losses, recreated, left_out, has_taken_copies, salvage }))
    }

    fn load(self, records: &Records) -> Result<(Catalog, i64), CheckError> {
        Catalog::load(records, self.catalog_settings.clone(), self.topic_defaults.clone())
            .map_err(|reason| CheckError::Refused(format!("cannot read the catalog: {reason}")))
    }

    /// The bucket's copies are at most seconds old, so they are likelier to have a lost change than to undo a kept one.
    /// Says whether it took any record.
    async fn take_bucket_copies(self, salvage: &mut Salvage) -> Result<bool, CheckError> {
        let (own, _) = self.load(&salvage.records(TABLE))?;
        let deleted = BTreeSet::from_iter(own.deleted().values().map(|topic| topic.record_key()));
        let mut has_taken = false;
        for (name, table) in metadata_objects() {
            // Every shard has a part of the attached records.
            if !(if table == ATTACHED_TABLE { salvage.may_lack_entries() } else { salvage.is_in_doubt(table) }) {
                continue;
            }
            let body = match get_metadata(self.store, self.keys, &name).await {
                Err(TierError::Damaged(_)) => None,
                body => body?,
            };
            let records = body.and_then(|body| decode_table(&body).ok()).unwrap_or_default();
            for (key, value) in records.into_iter().filter(|(key, _)| table != TABLE || !deleted.contains(key)) {
                has_taken |= salvage.offer(table, key, value);
            }
        }
        Ok(has_taken)
    }

    /// Gives every partition that is left a topic, and every name one topic.
    fn complete_catalog(self, salvage: &mut Salvage) -> Result<Completion, CheckError> {
        let (catalog, next_producer_id) = self.load(&salvage.records(TABLE))?;
        let mut topics = BTreeMap::from_iter(catalog.topics_by_id().map(|topic| (topic.id, Topic::clone(topic))));
        let sound = salvage.sound_partitions().iter().map(|(id, folder)| (*id, Some(folder.clone())));
        let mut recreated = Vec::new();
        for (id, folder) in sound.chain(salvage.partitions()).filter(|it| !catalog.deleted().contains_key(&it.0.topic))
        {
            let topic = topics.entry(id.topic).or_insert_with(|| {
                let named = folder.as_deref().and_then(|folder| TopicId::of_folder(folder.split('/').next()?));
                let name = named.map_or_else(|| format!("salvaged-{}", id.topic), |(name, _)| name.to_owned());
                recreated.push(name.clone());
                catalog.salvaged_topic(name, id.topic)
            });
            topic.partitions = topic.partitions.max(id.index.saturating_add(1));
        }
        // Of two with one name the earlier was deleted. It is only left out, so its files are there to be looked at.
        let mut topics = Vec::from_iter(topics.into_values());
        let sound = BTreeSet::from_iter(salvage.sound_partitions().keys().map(|id| id.topic));
        topics.sort_by_key(|topic| (sound.contains(&topic.id), topic.first_ordinal));
        let (mut names, mut left_out) = (BTreeSet::new(), Vec::new());
        for mut topic in topics.into_iter().rev() {
            topic.is_deleted = !names.insert(topic.name.clone());
            left_out.extend(topic.is_deleted.then(|| (topic.name.clone(), topic.id)));
            let (key, value): (Bytes, Bytes) = topic.record();
            salvage.put(TABLE, key, (!topic.is_deleted || sound.contains(&topic.id)).then_some(value));
        }
        let (key, value) = producer_ids_record(next_producer_id.saturating_add(PRODUCER_IDS_PASSED_OVER));
        salvage.put(TABLE, key, Some(value));
        Ok((recreated, left_out))
    }

    /// The later of `remote.state` and the bucket's head. `None` if the head is damaged and the file cannot stand in.
    async fn remote_view(self, id: PartitionId, folder: &str) -> Result<Option<RemoteView>, CheckError> {
        let directory = self.data_dir.join(TOPICS_FOLDER).join(folder);
        let own = RemoteView::from_disk(self.disk, id, folder.to_owned(), directory).await?.ok();
        let found = RemoteView::from_bucket(self.store, id, folder.to_owned()).await?.ok();
        let views = found.into_iter().chain(own.filter(RemoteView::has_head));
        Ok(views.max_by_key(|view| (view.has_head(), view.sequence())))
    }
}

impl JournalRepair {
    /// Whether it takes `--accept-loss`. Even with no record lost, changes to topics, offsets and cursors may be.
    pub fn has_loss(&self) -> bool {
        let has_changed_topics = !self.recreated.is_empty() || !self.left_out.is_empty();
        self.salvage.has_lost_commits() || self.has_taken_copies || has_changed_topics || !self.losses.is_empty()
    }

    /// `epoch` is the node's. Returns the files that were set aside.
    pub async fn apply(self, epoch: Epoch) -> Result<Vec<PathBuf>, CheckError> {
        Ok(self.salvage.apply(epoch).await?)
    }
}
