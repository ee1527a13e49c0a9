//! Tells firn's keys from those of others. A key is firn's only if firn would spell it exactly so.

use std::cmp::Ordering;

use firn_records::{Offset, PartitionId, TopicId};

use crate::format::Name;

/// Names a segment's three objects, or one page. Names sort as their keys do.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ObjectName(pub(crate) Name);

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Object {
    Data,
    Index,
    Manifest,
    Page,
}

impl ObjectName {
    /// From the last part of a key, or from the name of a page's local copy.
    pub fn parse(file: &str) -> Option<(Self, Object)> {
        let name = Self(Name::of_key(file)?);
        let is_it = |object: &&Object| name.key("", **object).strip_prefix('/') == Some(file);
        name.objects().iter().find(is_it).map(|&object| (name, object))
    }

    pub fn base_offset(self) -> Offset {
        self.0.base_offset
    }

    pub fn shares_attempt_with(self, other: Self) -> bool {
        self.0.attempt == other.0.attempt
    }

    pub fn objects(self) -> &'static [Object] {
        if self.0.is_segment() { &[Object::Data, Object::Index, Object::Manifest] } else { &[Object::Page] }
    }

    pub fn key(self, folder: &str, object: Object) -> String {
        match object {
            Object::Data => self.0.log_key(folder),
            Object::Index => self.0.index_key(folder),
            Object::Manifest => self.0.manifest_key(folder),
            Object::Page => self.0.page_key(folder),
        }
    }

    /// Those of all its objects.
    pub fn keys(self, folder: &str) -> Vec<String> {
        self.0.keys(folder)
    }
}

impl Ord for ObjectName {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |Self(name): &Self| (name.base_offset, name.attempt, name.height);
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for ObjectName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// What a key under the prefix stands for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Place<'a> {
    Owner,
    /// With its name.
    Metadata(&'a str),
    Partition {
        /// As much of the name as a folder has.
        topic: &'a str,
        id: PartitionId,
        folder: &'a str,
        /// `None` for the head.
        object: Option<(ObjectName, Object)>,
    },
}

impl<'a> Place<'a> {
    /// `None` if it is not firn's.
    pub fn of(key: &'a str) -> Option<Self> {
        let Some((folder, file)) = key.rsplit_once('/') else { return (key == "owner").then_some(Self::Owner) };
        if folder == "metadata" {
            return is_metadata_name(file).then_some(Self::Metadata(file));
        }
        let (topic_folder, index) = folder.split_once('/')?;
        let (topic, topic_id) = TopicId::of_folder(topic_folder)?;
        let id = PartitionId { topic: topic_id, index: index.parse().ok()? };
        let object = if file == "head" { None } else { Some(ObjectName::parse(file)?) };
        (id.folder(topic) == folder).then_some(Self::Partition { topic, id, folder, object })
    }
}

/// Whether a key under the prefix holds a segment's chunks, and so is neither small nor rewritten.
pub fn is_segment_data(key: &str) -> bool {
    key.ends_with(".log") && !key.starts_with("metadata/")
}

fn is_metadata_name(name: &str) -> bool {
    let is_slot = |slot: &str| !slot.is_empty() && slot.bytes().all(|byte| byte.is_ascii_digit());
    name == "catalog" || matches!(name.split_once('-'), Some(("groups" | "partitions", slot)) if is_slot(slot))
}
