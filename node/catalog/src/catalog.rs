use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use firn_log::Records;
use firn_records::TopicId;
use rustc_hash::FxHashMap;

use crate::error::TopicError;
use crate::overrides::{self, Edit, Overrides};
use crate::records::{PRODUCER_IDS_KEY, TOPIC_PREFIX, producer_ids_end};
use crate::settings::{CatalogSettings, TopicSettings};
use crate::topic::{Topic, check_topic_name};

#[derive(Clone, Debug, Default)]
pub struct NewTopic {
    pub name: String,
    /// `None` for `num.partitions`.
    pub partitions: Option<u32>,
    pub settings: Overrides,
}

/// One change to one topic. It is made whole or not at all.
#[derive(Clone, Debug)]
pub enum Change {
    Create(NewTopic),
    Alter(TopicId, Alteration),
    Delete(TopicId),
}

#[derive(Clone, Debug, Default)]
pub struct Alteration {
    /// A higher count.
    pub partitions: Option<u32>,
    /// Whether the edits start from the node's defaults, and not from the topic's settings.
    pub resets: bool,
    pub edits: BTreeMap<String, Edit>,
}

/// Every topic at one moment. Its one writer changes a copy, and publishes that.
#[derive(Clone, Debug)]
pub struct Catalog {
    pub settings: CatalogSettings,
    pub defaults: TopicSettings,
    by_name: BTreeMap<Arc<str>, Arc<Topic>>,
    /// Ids are ours and random, so a weak hash is safe.
    by_id: FxHashMap<TopicId, Arc<Topic>>,
    /// Topics that were deleted, and may still have files or objects.
    deleted: BTreeMap<TopicId, Arc<Topic>>,
    partitions: u64,
    next_ordinal: u64,
}

impl Catalog {
    /// The catalog that `records` describe, and the first producer id that was never handed out.
    pub fn load(records: &Records, settings: CatalogSettings, defaults: TopicSettings) -> Result<(Self, i64), String> {
        let (by_name, by_id, deleted) = Default::default();
        let mut catalog = Self { settings, defaults, by_name, by_id, deleted, partitions: 0, next_ordinal: 0 };
        let mut next_producer_id = 0;
        for (key, value) in records {
            if key.starts_with(TOPIC_PREFIX) {
                catalog.insert(Arc::new(Topic::from_record(value, &catalog.defaults)?));
            } else if key == PRODUCER_IDS_KEY {
                next_producer_id = producer_ids_end(value).map_err(|error| error.to_string())?;
            } else {
                return Err(format!("it has a record {key:?}, which this firn does not know: use a newer release"));
            }
        }
        Ok((catalog, next_producer_id))
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.by_name.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.by_id.get(&id)
    }

    /// By name.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.by_name.values()
    }

    /// By name, from `name` on.
    pub fn topics_from(&self, name: &str) -> impl Iterator<Item = &Arc<Topic>> + use<'_> {
        self.by_name.range::<str, _>((Bound::Included(name), Bound::Unbounded)).map(|(_, topic)| topic)
    }

    /// The deleted topics that have not been [forgotten](Self::forget).
    pub fn deleted(&self) -> &BTreeMap<TopicId, Arc<Topic>> {
        &self.deleted
    }

    /// Nothing is left of a deleted topic.
    pub fn forget(&mut self, id: TopicId) {
        self.deleted.remove(&id);
    }

    /// Makes a change if it is in order, and returns the topic as it then is. A new one gets `new_id`.
    pub fn change(&mut self, change: Change, new_id: TopicId) -> Result<Arc<Topic>, TopicError> {
        let find = |id| self.topic_by_id(id).map(|topic| Topic::clone(topic)).ok_or(TopicError::Unknown);
        let topic = Arc::new(match change {
            Change::Create(new) => self.created(new, new_id)?,
            Change::Alter(id, alteration) => self.altered(find(id)?, alteration)?,
            Change::Delete(_) if !self.settings.may_delete => return Err(TopicError::DeletionDisabled),
            Change::Delete(id) => Topic { is_deleted: true, ..find(id)? },
        });
        self.insert(topic.clone());
        Ok(topic)
    }

    fn created(&self, NewTopic { name, partitions, settings: mut overrides }: NewTopic, id: TopicId) -> Outcome {
        check_topic_name(&name)?;
        if self.topic(&name).is_some() {
            return Err(TopicError::Exists(name));
        }
        let partitions = partitions.unwrap_or(self.settings.default_partitions);
        if partitions == 0 {
            return Err(TopicError::NoPartitions);
        }
        self.check_room(partitions)?;
        let settings = overrides::resolve(&mut overrides, &self.defaults)?;
        settings.check()?;
        Ok(Topic { name, id, partitions, first_ordinal: self.next_ordinal, overrides, settings, is_deleted: false })
    }

    fn altered(&self, mut topic: Topic, Alteration { partitions, resets, edits }: Alteration) -> Outcome {
        if let Some(asked) = partitions {
            if asked <= topic.partitions {
                return Err(TopicError::NotMorePartitions { asked, present: topic.partitions });
            }
            self.check_room(asked - topic.partitions)?;
            topic.partitions = asked;
        }
        if resets || !edits.is_empty() {
            let old = topic.settings;
            topic.overrides.retain(|_, _| !resets);
            for (key, edit) in edits {
                overrides::edit(&mut topic.overrides, &key, edit, if resets { &self.defaults } else { &old })?;
            }
            topic.settings = overrides::resolve(&mut topic.overrides, &self.defaults)?;
            topic.settings.check()?;
            topic.settings.check_change_from(&old)?;
        }
        Ok(topic)
    }

    fn check_room(&self, more_partitions: u32) -> Result<(), TopicError> {
        // A deleted topic counts as one until the bucket is rid of it, or an outage would let them pile up.
        let total = self.partitions + self.deleted.len() as u64 + u64::from(more_partitions);
        let limit = self.settings.max_partitions;
        if total > u64::from(limit) { Err(TopicError::TooManyPartitions { total, limit }) } else { Ok(()) }
    }

    /// Replaces the topic of the same id.
    fn insert(&mut self, topic: Arc<Topic>) {
        if let Some(old) = self.by_id.remove(&topic.id) {
            self.partitions -= u64::from(old.partitions);
            self.by_name.remove(old.name.as_str());
        }
        if topic.is_deleted {
            self.deleted.insert(topic.id, topic);
            return;
        }
        self.partitions += u64::from(topic.partitions);
        self.next_ordinal = self.next_ordinal.max(topic.first_ordinal + u64::from(topic.partitions));
        self.by_id.insert(topic.id, topic.clone());
        self.by_name.insert(topic.name.as_str().into(), topic);
    }
}

type Outcome = Result<Topic, TopicError>;
