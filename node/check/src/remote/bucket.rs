//! What lies in the bucket outside the partitions that the catalog has: the owner, metadata, and what nobody knows.

use std::collections::{BTreeMap, BTreeSet};

use firn_catalog::{CATALOG_OBJECT, Catalog, decode_table};
use firn_io::off_shard;
use firn_records::{PartitionId, TopicId};
use firn_tier::{Place, PrefixError, TierError, get_metadata, read_owner};
use futures_util::{StreamExt, stream};

use super::finding;
use super::listing::Listing;
use super::uploads::check_uploads;
use crate::{CheckError, Checker, Finding, Kind, Part, Subject, Tier};

const METADATA_AT_ONCE: usize = 8;

/// What the catalog says of a partition's folder.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Standing {
    Known,
    /// The node is removing it.
    Deleted,
    UnknownTopic,
    UnknownPartition,
    /// A topic's id under another name: somebody's copy.
    Foreign,
}

impl Standing {
    pub fn of(catalog: &Catalog, id: PartitionId, folder: &str) -> Self {
        match catalog.topic_by_id(id.topic).or(catalog.deleted().get(&id.topic)) {
            None => Self::UnknownTopic,
            Some(topic) if id.folder(&topic.name) != folder => Self::Foreign,
            Some(topic) if topic.is_deleted => Self::Deleted,
            Some(topic) if id.index >= topic.partitions => Self::UnknownPartition,
            Some(_) => Self::Known,
        }
    }
}

/// The folder of an unknown topic, or of an unknown partition of a known one.
struct Stray {
    topic: String,
    /// The first that has an object.
    id: PartitionId,
    standing: Standing,
    object_count: u64,
    size_bytes: u64,
    is_old: bool,
}

#[derive(Default)]
struct Survey {
    metadata: BTreeSet<String>,
    /// By their folders.
    strays: BTreeMap<String, Stray>,
    has_partitions: bool,
}

pub(crate) async fn check_bucket(checker: &Checker<impl Subject>) -> Result<(), CheckError> {
    // A topic's folder is its name and then its id, and so is that of an earlier topic of the name.
    let no_id = TopicId::default();
    let prefix = checker.scope.topic.as_ref().map(|name| no_id.folder(name)).unwrap_or_default();
    let prefix = prefix.strip_suffix(&no_id.to_string()).unwrap_or_default();
    let survey = survey(checker, prefix).await?;
    if checker.scope.has_all_topics() {
        check_owner(checker).await?;
        let others = stream::iter(survey.metadata.iter().filter(|name| *name != CATALOG_OBJECT));
        others.for_each_concurrent(METADATA_AT_ONCE, async |name| _ = check_metadata(checker, name, false).await).await;
        // A node uploads its catalog before any segment.
        if !check_metadata(checker, CATALOG_OBJECT, survey.has_partitions).await && checker.data_dir.is_none() {
            checker.unchecked("the topics", "without their node, only a sound metadata/catalog says which there are");
            return Ok(());
        }
    }
    for (folder, stray) in survey.strays.into_iter().filter(|(_, stray)| stray.is_old) {
        confirm_stray(checker, folder, stray).await?;
    }
    check_uploads(checker, prefix).await
}

async fn survey(checker: &Checker<impl Subject>, prefix: &str) -> Result<Survey, CheckError> {
    let (catalog, scope) = (checker.subject.catalog().await?, &checker.scope);
    let topics = catalog.topics().filter(|topic| scope.has_topic(&topic.name));
    let folders = BTreeSet::from_iter(topics.map(|topic| topic.id.folder(&topic.name)));
    let (mut survey, mut listing) = (Survey::default(), Listing::new(checker, prefix.to_owned()));
    while let Some(entry) = listing.next().await? {
        let topic_folder = entry.key.split('/').next().unwrap_or_default();
        let is_in_scope = scope.has_all_topics() || folders.contains(topic_folder);
        match Place::of(&entry.key) {
            Some(Place::Owner) => {}
            Some(Place::Metadata(name)) => _ = survey.metadata.insert(name.to_owned()),
            Some(Place::Partition { topic, id, folder, .. }) => {
                survey.has_partitions = true;
                let standing = Standing::of(&catalog, id, folder);
                let folder = match standing {
                    Standing::UnknownTopic if scope.has_topic(topic) => topic_folder,
                    Standing::UnknownPartition if is_in_scope => folder,
                    Standing::Foreign if is_in_scope => {
                        checker.foreign(Tier::Remote, entry.key);
                        continue;
                    }
                    _ => continue,
                };
                let new = || Stray { topic: topic.into(), id, standing, object_count: 0, size_bytes: 0, is_old: true };
                let stray = survey.strays.entry(folder.to_owned()).or_insert_with(new);
                stray.object_count += 1;
                stray.size_bytes += entry.size_bytes;
                stray.is_old &= scope.is_past_grace(entry.modified_ms);
            }
            None if is_in_scope => checker.foreign(Tier::Remote, entry.key),
            None => {}
        }
    }
    Ok(survey)
}

/// It counts if a later catalog does not know it either, and it is still there after that.
async fn confirm_stray(checker: &Checker<impl Subject>, folder: String, stray: Stray) -> Result<(), CheckError> {
    let Stray { topic, id, standing, object_count, size_bytes, .. } = stray;
    if Standing::of(&*checker.subject.catalog().await?, id, &id.folder(&topic)) != standing {
        return Ok(());
    }
    let mut listing = Listing::new(checker, format!("{folder}/"));
    while let Some(entry) = listing.next().await? {
        if Place::of(&entry.key).is_some() {
            let partition = (standing == Standing::UnknownPartition).then_some(id);
            let what = if partition.is_some() { "partition" } else { "topic" };
            let detail = format!("the catalog has no such {what} (objects: {object_count}, bytes: {size_bytes})");
            let finding = finding(Kind::Orphan, Part::Folder, folder, detail);
            checker.found(Finding { topic: Some(topic), partition, ..finding });
            break;
        }
    }
    Ok(())
}

async fn check_owner(checker: &Checker<impl Subject>) -> Result<(), CheckError> {
    let (kind, detail) = match read_owner(&*checker.store).await {
        Err(PrefixError::Unreachable(error)) => return Err(error.into()),
        Err(PrefixError::Missing) => (Kind::Missing, "it is not there".to_owned()),
        Err(PrefixError::Damaged(error)) => (Kind::Damaged, error.to_string()),
        _ => return Ok(()),
    };
    checker.found(finding(kind, Part::Owner, "owner".into(), detail));
    Ok(())
}

/// Returns whether it found nothing wrong.
async fn check_metadata(checker: &Checker<impl Subject>, name: &str, is_needed: bool) -> bool {
    let key = format!("metadata/{name}");
    checker.pace.admit(0).await;
    let (kind, detail) = match get_metadata(&*checker.store, checker.keys.as_ref(), name).await {
        Ok(None) if is_needed => (Kind::Missing, "it is not there, and objects of topics are".to_owned()),
        Ok(None) => return true,
        Ok(Some(body)) => match off_shard(move || decode_table(&body).map(drop)).await {
            Ok(()) => return true,
            Err(error) => (Kind::Damaged, error.to_string()),
        },
        Err(TierError::Damaged(reason)) => (Kind::Damaged, reason),
        Err(error) => {
            checker.unchecked(&key, error);
            return false;
        }
    };
    checker.found(finding(kind, Part::Metadata, key, detail));
    false
}
