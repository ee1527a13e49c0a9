use std::collections::BTreeMap;
use std::sync::Arc;

use firn_log::Records;
use firn_records::TopicId;
use rustc_hash::FxHashMap;

use crate::error::TopicError;
use crate::records::{PRODUCER_IDS_KEY, TOPIC_PREFIX, producer_ids_end};
use crate::settings::{CatalogSettings, TopicSettings};
use crate::topic::{Topic, check_topic_name};

#[derive(Clone, Debug, Default)]
pub struct NewTopic {
    pub name: String,
    /// `None` for `num.partitions`.
    pub partitions: Option<u32>,
    pub settings: BTreeMap<String, String>,
}

/// Every topic at one moment. Its one writer changes a copy, and publishes that.
#[derive(Clone, Debug)]
pub struct Catalog {
    pub settings: CatalogSettings,
    pub defaults: TopicSettings,
    by_name: BTreeMap<Arc<str>, Arc<Topic>>,
    /// Ids are ours and random, so a weak hash is safe.
    by_id: FxHashMap<TopicId, Arc<Topic>>,
    partitions: u64,
    next_ordinal: u64,
}

impl Catalog {
    /// The catalog that `records` describe, and the first producer id that was never handed out.
    pub fn load(records: &Records, settings: CatalogSettings, defaults: TopicSettings) -> Result<(Self, i64), String> {
        let (by_name, by_id) = Default::default();
        let mut catalog = Self { settings, defaults, by_name, by_id, partitions: 0, next_ordinal: 0 };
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

    /// Adds a topic, if it is in order.
    pub fn create(&mut self, new: NewTopic, id: TopicId) -> Result<Arc<Topic>, TopicError> {
        check_topic_name(&new.name)?;
        if self.topic(&new.name).is_some() {
            return Err(TopicError::Exists(new.name));
        }
        let partitions = new.partitions.unwrap_or(self.settings.default_partitions);
        if partitions == 0 {
            return Err(TopicError::NoPartitions);
        }
        let (total, limit) = (self.partitions + u64::from(partitions), self.settings.max_partitions);
        if total > u64::from(limit) {
            return Err(TopicError::TooManyPartitions { total, limit });
        }
        let mut settings = self.defaults.clone();
        new.settings.iter().try_for_each(|(key, text)| settings.set_for_topic(key, text))?;
        settings.check()?;
        // Kept in their canonical form: what clients expect to be shown, and of bounded size.
        let canonical = |key: String| firn_settings::Settings::get(&settings, &key).map(|text| (key, text));
        let overrides = new.settings.into_keys().filter_map(canonical).collect();
        let topic =
            Arc::new(Topic { name: new.name, id, partitions, first_ordinal: self.next_ordinal, overrides, settings });
        self.insert(topic.clone());
        Ok(topic)
    }

    fn insert(&mut self, topic: Arc<Topic>) {
        self.partitions += u64::from(topic.partitions);
        self.next_ordinal = self.next_ordinal.max(topic.first_ordinal + u64::from(topic.partitions));
        self.by_id.insert(topic.id, topic.clone());
        self.by_name.insert(topic.name.as_str().into(), topic);
    }
}
