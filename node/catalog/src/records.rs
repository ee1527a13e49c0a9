//! The catalog's keyed records: `topic/<id>`, `tenant/<name>`, `namespace/<name>` and `producer-ids`.

use std::sync::Arc;

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_log::Records;
use firn_records::{PartitionId, TopicId};

use crate::catalog::Catalog;
use crate::layers::Layers;
use crate::namespaces::{Namespace, Tenant};
use crate::overrides::Overrides;
use crate::settings::TopicSettings;
use crate::topic::Topic;

pub(crate) const TOPIC_PREFIX: &[u8] = b"topic/";
pub(crate) const TENANT_PREFIX: &[u8] = b"tenant/";
pub(crate) const NAMESPACE_PREFIX: &[u8] = b"namespace/";
pub(crate) const PRODUCER_IDS_KEY: &[u8] = b"producer-ids";

const MAIN: Tag = Tag(1);
const SETTINGS: Tag = Tag(2);
const DELETED: Tag = Tag(3);
const PARTITIONED: Tag = Tag(4);
const TERMINATED: Tag = Tag(5);
const OFFLOADED_BY_HAND: Tag = Tag(6);
const TOPIC_TAGS: &[Tag] = &[MAIN, SETTINGS, DELETED, PARTITIONED, TERMINATED, OFFLOADED_BY_HAND];
const TOPIC: Format = Format { name: "topic", magic: *b"FIRNTOPC", version: 1, tags: TOPIC_TAGS };
const TENANT: Format = Format { name: "tenant", magic: *b"FIRNTENT", version: 1, tags: &[MAIN] };
const NAMESPACE: Format = Format { name: "namespace", magic: *b"FIRNNMSP", version: 1, tags: &[SETTINGS] };
const PRODUCER_IDS: Format = Format { name: "producer id mark", magic: *b"FIRNPIDS", version: 1, tags: &[MAIN] };

#[derive(rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
struct StoredTopic {
    name: String,
    id: [u8; 16],
    partitions: u32,
    first_ordinal: u64,
}

impl Topic {
    pub fn record_key(&self) -> Bytes {
        [TOPIC_PREFIX, &self.id.0].concat().into()
    }

    /// Its key and value.
    pub fn record(&self) -> (Bytes, Bytes) {
        let Self { partitions, first_ordinal, .. } = *self;
        let stored = StoredTopic { name: self.name.clone(), id: self.id.0, partitions, first_ordinal };
        let mut writer = TOPIC.writer().required(MAIN, &stored).required(SETTINGS, &pairs(&self.overrides));
        let flags = [
            (DELETED, self.is_deleted),
            (PARTITIONED, self.was_created_partitioned),
            (OFFLOADED_BY_HAND, self.was_offloaded_by_hand),
        ];
        for (tag, _) in flags.into_iter().filter(|(_, is_set)| *is_set) {
            writer = writer.required(tag, &true);
        }
        if !self.terminated.is_empty() {
            writer = writer.required(TERMINATED, &Vec::from_iter(self.terminated.iter().copied()));
        }
        (self.record_key(), writer.finish())
    }

    /// The catalog must have its namespaces by now.
    pub(crate) fn from_record(value: &Bytes, catalog: &Catalog) -> Result<Self, String> {
        let read = || -> Result<Self, FormatError> {
            let reader = TOPIC.read(value)?;
            let StoredTopic { name, id, partitions, first_ordinal } = reader.get(MAIN)?;
            let flag = |tag| reader.find(tag).map(|flag| flag == Some(true));
            Ok(Self {
                inherited: catalog.inheritance(&name),
                name,
                id: TopicId(id),
                partitions,
                first_ordinal,
                overrides: reader.get::<Pairs>(SETTINGS)?.into_iter().collect(),
                settings: catalog.defaults.clone(),
                is_deleted: flag(DELETED)?,
                was_created_partitioned: flag(PARTITIONED)?,
                was_offloaded_by_hand: flag(OFFLOADED_BY_HAND)?,
                terminated: reader.find::<Vec<u32>>(TERMINATED)?.into_iter().flatten().collect(),
            })
        };
        let mut topic = read().map_err(|error| error.to_string())?;
        topic.resolve(&catalog.defaults).map_err(|error| format!("topic {}: {error}", topic.name))?;
        Ok(topic)
    }
}

/// Whether a copy of the table has the partition, in a topic that is not deleted.
pub fn has_partition(records: &Records, id: PartitionId) -> Result<bool, FormatError> {
    let key: Bytes = [TOPIC_PREFIX, &id.topic.0].concat().into();
    let Some(value) = records.get(&key) else { return Ok(false) };
    let reader = TOPIC.read(value)?;
    Ok(reader.find::<bool>(DELETED)? != Some(true) && id.index < reader.get::<StoredTopic>(MAIN)?.partitions)
}

type Pairs = Vec<(String, String)>;

fn pairs(overrides: &Overrides) -> Pairs {
    overrides.clone().into_iter().collect()
}

pub(crate) fn tenant_key(name: &str) -> Bytes {
    [TENANT_PREFIX, name.as_bytes()].concat().into()
}

impl Tenant {
    pub(crate) fn record_value(&self) -> Bytes {
        TENANT.writer().required(MAIN, self).finish()
    }

    pub(crate) fn from_record(value: &Bytes) -> Result<Self, FormatError> {
        TENANT.read(value)?.get(MAIN)
    }
}

pub(crate) fn namespace_key(name: &str) -> Bytes {
    [NAMESPACE_PREFIX, name.as_bytes()].concat().into()
}

impl Namespace {
    pub(crate) fn record_value(&self) -> Bytes {
        NAMESPACE.writer().required(SETTINGS, &pairs(&self.overrides)).finish()
    }

    pub(crate) fn from_record(value: &Bytes, defaults: &TopicSettings) -> Result<Self, String> {
        let stored = NAMESPACE.read(value).and_then(|reader| reader.get::<Pairs>(SETTINGS));
        let overrides: Overrides = stored.map_err(|error| error.to_string())?.into_iter().collect();
        Layers::of_namespace(defaults).resolve(&mut overrides.clone()).map_err(|error| error.to_string())?;
        Ok(Self { overrides: Arc::new(overrides) })
    }
}

/// The record that says that every producer id below `end` may have been handed out.
pub fn producer_ids_record(end: i64) -> (Bytes, Bytes) {
    (Bytes::from_static(PRODUCER_IDS_KEY), PRODUCER_IDS.writer().required(MAIN, &end).finish())
}

pub(crate) fn producer_ids_end(value: &Bytes) -> Result<i64, FormatError> {
    PRODUCER_IDS.read(value)?.get(MAIN)
}
