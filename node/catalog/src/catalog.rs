use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use firn_log::Records;
use firn_metrics::{Limit, Registry};
use firn_records::{PartitionId, TopicId};
use rustc_hash::FxHashMap;

use crate::error::TopicError;
use crate::names::{ESCAPED, TopicPath};
use crate::namespaces::{Namespace, Tenancy, Tenant};
use crate::overrides::{self, Edit, Overrides};
use crate::records::{NAMESPACE_PREFIX, PRODUCER_IDS_KEY, TENANT_PREFIX, TOPIC_PREFIX, producer_ids_end};
use crate::schemas::Schemas;
use crate::settings::{CatalogSettings, TopicSettings};
use crate::topic::{Topic, check_topic_name};
use crate::users::{USER_PREFIX, UserRecords};

#[derive(Clone, Debug, Default)]
pub struct NewTopic {
    pub name: String,
    /// `None` for `num.partitions`.
    pub partitions: Option<u32>,
    pub settings: Overrides,
    /// Whether it is [partitioned](Topic::is_partitioned) even with one partition.
    pub is_partitioned: bool,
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
    /// Whether the edits start from nothing, and not from the topic's own settings.
    pub resets: bool,
    pub edits: BTreeMap<String, Edit>,
    /// Partitions that are to take no more appends, for good.
    pub terminates: Vec<u32>,
    /// Whether it is being offloaded by hand, which turns tiering on where that may be.
    pub offloads_by_hand: bool,
}

/// What has changed in a copy of the catalog.
#[derive(Clone, Debug, Default)]
pub struct Unsaved {
    /// To be set or removed in this order, so that whatever part a crash leaves is a catalog that has been.
    pub records: Vec<(Bytes, Option<Bytes>)>,
    /// As they now are.
    pub topics: BTreeMap<TopicId, Arc<Topic>>,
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
    /// The metrics of `max.partitions`, which all copies share.
    partition_limit: Limit,
    next_ordinal: u64,
    /// Shared, as the catalog is copied for every change and every shard.
    pub(crate) tenancy: Arc<Tenancy>,
    pub(crate) schemas: Arc<Schemas>,
    pub(crate) users: UserRecords,
    unsaved: Unsaved,
}

impl Catalog {
    /// The catalog that `records` describe, and the first producer id that was never handed out.
    pub fn load(records: &Records, settings: CatalogSettings, defaults: TopicSettings) -> Result<(Self, i64), String> {
        let mut catalog = Self {
            settings,
            defaults,
            by_name: BTreeMap::new(),
            by_id: FxHashMap::default(),
            deleted: BTreeMap::new(),
            partitions: 0,
            partition_limit: Limit::default(),
            next_ordinal: 0,
            tenancy: Arc::default(),
            schemas: Arc::default(),
            users: Arc::default(),
            unsaved: Unsaved::default(),
        };
        let mut next_producer_id = 0;
        // In the order of the keys, which puts namespaces before the topics that inherit from them.
        for (key, value) in records {
            let name_after = |prefix| key.strip_prefix(prefix).map(|name| String::from_utf8_lossy(name).into_owned());
            if key.starts_with(TOPIC_PREFIX) {
                catalog.insert(Arc::new(Topic::from_record(value, &catalog)?));
            } else if let Some(name) = name_after(TENANT_PREFIX) {
                let tenant = Tenant::from_record(value).map_err(|error| format!("tenant {name}: {error}"))?;
                Arc::make_mut(&mut catalog.tenancy).tenants.insert(name, Arc::new(tenant));
            } else if let Some(name) = name_after(NAMESPACE_PREFIX) {
                let namespace = Namespace::from_record(value, &catalog.defaults);
                let namespace = namespace.map_err(|error| format!("namespace {name}: {error}"))?;
                Arc::make_mut(&mut catalog.tenancy).namespaces.insert(name, namespace);
            } else if let Some(name) = name_after(USER_PREFIX) {
                Arc::make_mut(&mut catalog.users).insert(name, value.clone());
            } else if Schemas::is_key(key) {
                Arc::make_mut(&mut catalog.schemas).load(key, value)?;
            } else if key == PRODUCER_IDS_KEY {
                next_producer_id = producer_ids_end(value).map_err(|error| error.to_string())?;
            } else {
                return Err(format!("it has a record {key:?}, which this firn does not know: use a newer release"));
            }
        }
        Ok((catalog, next_producer_id))
    }

    /// Call it once for the node, before the catalog is copied.
    pub fn declare_limit(&mut self, registry: &Registry) {
        self.partition_limit = registry.limit("max.partitions", self.settings.max_partitions as usize);
        self.report_usage();
    }

    /// Has the metrics show how much of `max.partitions` this copy takes.
    pub fn report_usage(&self) {
        self.partition_limit.set_used(self.used_partitions() as usize);
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.by_name.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.by_id.get(&id)
    }

    /// `None` unless the partition exists.
    pub fn topic_of(&self, partition: PartitionId) -> Option<&Arc<Topic>> {
        self.topic_by_id(partition.topic).filter(|topic| partition.index < topic.partitions)
    }

    /// The topic that a Pulsar client means, and the partition if it names one of a partitioned topic.
    pub fn locate(&self, path: &TopicPath) -> Option<(&Arc<Topic>, Option<u32>)> {
        let find = |path: &TopicPath| self.topic(&path.name().ok()?);
        let partition = path.split_partition().and_then(|(whole, index)| {
            let topic = find(&whole).filter(|topic| topic.is_partitioned() && index < topic.partitions)?;
            Some((topic, Some(index)))
        });
        partition.or_else(|| Some((find(path)?, None)))
    }

    /// By name.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.by_name.values()
    }

    /// By name, from `name` on.
    pub fn topics_from(&self, name: &str) -> impl Iterator<Item = &Arc<Topic>> + use<'_> {
        self.by_name.range::<str, _>((Bound::Included(name), Bound::Unbounded)).map(|(_, topic)| topic)
    }

    /// In no order. Only a damaged catalog has two of one name, and then [`Self::topics`] leaves one out.
    pub fn topics_by_id(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.by_id.values()
    }

    /// Stands in for a topic whose record is lost. Nothing of it expires until it is given its settings again.
    pub fn salvaged_topic(&self, name: String, id: TopicId) -> Topic {
        let unlimited = ["retention.ms", "retention.bytes"].map(|key| (key.to_owned(), "-1".to_owned()));
        let harmless = [("cleanup.policy", "delete"), ("remote.log.delete.on.disable", "false")];
        let harmless = harmless.map(|(key, text)| (key.to_owned(), text.to_owned()));
        let settings = unlimited.into_iter().chain(harmless).collect();
        self.unresolved(NewTopic { name, settings, ..NewTopic::default() }, id, 1)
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
        self.replace(topic.clone(), true);
        if topic.is_deleted {
            self.forget_schemas(&topic.name);
        }
        Ok(topic)
    }

    /// What has changed since the last call. The writer makes it durable before it publishes the catalog.
    pub fn take_unsaved(&mut self) -> Unsaved {
        std::mem::take(&mut self.unsaved)
    }

    /// Has a record set or removed.
    pub(crate) fn write(&mut self, key: Bytes, value: Option<Bytes>) {
        self.unsaved.records.push((key, value));
    }

    pub(crate) fn replace(&mut self, topic: Arc<Topic>, has_new_record: bool) {
        if has_new_record {
            let (key, value) = topic.record();
            self.write(key, Some(value));
        }
        self.unsaved.topics.insert(topic.id, topic.clone());
        self.insert(topic);
    }

    fn created(&self, new: NewTopic, id: TopicId) -> Outcome {
        let name = &new.name;
        check_topic_name(name)?;
        if name.starts_with(ESCAPED) {
            let fault = || format!("{name} begins with {ESCAPED}, but is not the escaped name of a Pulsar topic");
            let path = TopicPath::unescaped(name).ok_or_else(|| TopicError::InvalidName(fault()))?;
            let namespace = path.namespace_name();
            self.namespace(&namespace).ok_or(TopicError::UnknownNamespace(namespace))?;
        }
        if self.topic(name).is_some() {
            return Err(TopicError::Exists(new.name));
        }
        let partitions = new.partitions.unwrap_or(self.settings.default_partitions);
        if partitions == 0 {
            return Err(TopicError::NoPartitions);
        }
        self.check_room(partitions)?;
        let mut topic = self.unresolved(new, id, partitions);
        topic.resolve(&self.defaults)?;
        topic.settings.check()?;
        Ok(topic)
    }

    fn unresolved(
        &self,
        NewTopic { name, settings, is_partitioned, .. }: NewTopic,
        id: TopicId,
        partitions: u32,
    ) -> Topic {
        Topic {
            inherited: self.inheritance(&name),
            name,
            id,
            partitions,
            first_ordinal: self.next_ordinal,
            overrides: settings,
            settings: self.defaults.clone(),
            is_deleted: false,
            was_created_partitioned: is_partitioned,
            was_offloaded_by_hand: false,
            terminated: Default::default(),
        }
    }

    fn altered(&self, mut topic: Topic, alteration: Alteration) -> Outcome {
        let Alteration { partitions, resets, edits, terminates, offloads_by_hand } = alteration;
        if let Some(asked) = partitions {
            if asked <= topic.partitions {
                return Err(TopicError::NotMorePartitions { asked, present: topic.partitions });
            }
            self.check_room(asked - topic.partitions)?;
            topic.partitions = asked;
        }
        for index in terminates {
            topic.partition(index).ok_or(TopicError::UnknownPartition(index))?;
            topic.terminated.insert(index);
        }
        if !resets && edits.is_empty() && !offloads_by_hand {
            return Ok(topic);
        }
        let mut current = topic.settings.clone();
        if resets {
            topic.overrides.clear();
            current = self.defaults.clone();
            overrides::apply(&topic.inherited, &mut current)?;
        }
        for (key, edit) in edits {
            overrides::edit(&mut topic.overrides, &key, edit, &current)?;
        }
        topic.was_offloaded_by_hand |= offloads_by_hand;
        topic.resettled(&self.defaults)
    }

    /// A deleted topic counts as one until the bucket is rid of it, or an outage would let them pile up.
    fn used_partitions(&self) -> u64 {
        self.partitions + self.deleted.len() as u64
    }

    fn check_room(&self, more_partitions: u32) -> Result<(), TopicError> {
        let total = self.used_partitions() + u64::from(more_partitions);
        let limit = self.settings.max_partitions;
        if total > u64::from(limit) {
            self.partition_limit.count_refusal();
            return Err(TopicError::TooManyPartitions { total, limit });
        }
        Ok(())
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
