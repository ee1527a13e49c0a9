//! What lies in the data directory outside the partitions that the catalog has.

use std::path::{Path, PathBuf};

use firn_catalog::{Catalog, Topic};
use firn_log::{JOURNAL_FOLDER, TOPICS_FOLDER};
use firn_records::{PartitionId, TopicId};
use firn_tier::{Object, ObjectName};

use super::files::{PAGES_FOLDER, is_ours};
use super::finding;
use super::journal::check_journals;
use crate::identity::BEFORE_START;
use crate::{CheckError, Checker, Finding, Kind, Part, Subject};

/// What a start adds to a data directory.
const AFTER_START: [&str; 3] = [JOURNAL_FOLDER, TOPICS_FOLDER, "disk-cache"];

pub(crate) async fn check_local_folders(checker: &Checker<impl Subject>) -> Result<(), CheckError> {
    let Some((data_dir, _)) = &checker.data_dir else { return Ok(()) };
    let scope = &checker.scope;
    if scope.has_all_topics() {
        let entries = checker.disk.list(data_dir).await?;
        let is_known = |name: &str| BEFORE_START.contains(&name) || AFTER_START.contains(&name);
        let others = entries.iter().filter(|entry| !is_known(&entry.name));
        others.for_each(|entry| checker.foreign_file(&data_dir.join(&entry.name)));
        check_journals(checker, data_dir).await?;
    }
    let entries = checker.disk.list(&data_dir.join(TOPICS_FOLDER)).await?;
    let catalog = checker.subject.catalog().await?;
    for entry in entries {
        let path = data_dir.join(TOPICS_FOLDER).join(&entry.name);
        let named = TopicId::of_folder(&entry.name);
        match (named, named.and_then(|(_, id)| catalog.topic_by_id(id).or(catalog.deleted().get(&id)))) {
            (_, Some(topic)) if topic.id.folder(&topic.name) == entry.name => {
                check_topic(checker, topic, &path).await?
            }
            (Some((name, id)), None) if entry.is_directory && scope.has_topic(name) => {
                let mut files = Vec::new();
                for (_, path) in partition_folders(checker, &path).await? {
                    files.extend(our_files(checker, &path).await?);
                }
                confirm(checker, name, (id, None), &path, files).await?;
            }
            _ if scope.has_all_topics() => checker.foreign_file(&path),
            _ => {}
        }
    }
    Ok(())
}

async fn check_topic(checker: &Checker<impl Subject>, topic: &Topic, path: &Path) -> Result<(), CheckError> {
    // The node is still at work on the removal of one that is deleted.
    if topic.is_deleted || !checker.scope.has_topic(&topic.name) {
        return Ok(());
    }
    let folders = partition_folders(checker, path).await?;
    for (index, path) in folders.into_iter().filter(|(index, _)| *index >= topic.partitions) {
        let files = our_files(checker, &path).await?;
        confirm(checker, &topic.name, (topic.id, Some(index)), &path, files).await?;
    }
    Ok(())
}

/// Those in a topic's folder. The rest is noted as foreign.
pub(crate) async fn partition_folders(
    checker: &Checker<impl Subject>,
    topic: &Path,
) -> Result<Vec<(u32, PathBuf)>, CheckError> {
    let mut folders = Vec::new();
    for entry in checker.disk.list(topic).await? {
        let path = topic.join(&entry.name);
        match entry.name.parse::<u32>() {
            Ok(index) if entry.is_directory && index.to_string() == entry.name => folders.push((index, path)),
            _ => checker.foreign_file(&path),
        }
    }
    Ok(folders)
}

/// Those in a partition's folder. The rest is noted as foreign.
pub(crate) async fn our_files(checker: &Checker<impl Subject>, partition: &Path) -> Result<Vec<PathBuf>, CheckError> {
    let mut files = Vec::new();
    for entry in checker.disk.list(partition).await? {
        let path = partition.join(&entry.name);
        if entry.name == PAGES_FOLDER && entry.is_directory {
            for page in checker.disk.list(&path).await? {
                match ObjectName::parse(page.name.strip_suffix(".new").unwrap_or(&page.name)) {
                    Some((_, Object::Page)) if !page.is_directory => files.push(path.join(page.name)),
                    _ => checker.foreign_file(&path.join(page.name)),
                }
            }
        } else if is_ours(&entry) && entry.name != PAGES_FOLDER {
            files.push(path);
        } else {
            checker.foreign_file(&path);
        }
    }
    Ok(files)
}

/// A folder is an orphan if a later catalog does not know it either, and old files of firn's are in it after that.
async fn confirm(
    checker: &Checker<impl Subject>,
    name: &str,
    (topic, index): (TopicId, Option<u32>),
    path: &Path,
    files: Vec<PathBuf>,
) -> Result<(), CheckError> {
    let knows = |catalog: &Catalog| {
        catalog.deleted().contains_key(&topic)
            || catalog.topic_by_id(topic).is_some_and(|topic| index.is_none_or(|index| index < topic.partitions))
    };
    if !files.is_empty() && !knows(&*checker.subject.catalog().await?) && checker.are_stale(&files).await? {
        let what = if index.is_some() { "partition" } else { "topic" };
        let detail = format!("the catalog has no such {what} (files: {})", files.len());
        let (name, partition) = (Some(name.to_owned()), index.map(|index| PartitionId { topic, index }));
        checker.found(Finding { topic: name, partition, ..finding(Kind::Orphan, Part::Folder, path, detail) });
    }
    Ok(())
}
