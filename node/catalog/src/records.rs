//! The catalog's keyed records: `topic/<id>` for each topic, and `producer-ids`.

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_log::{Records, Table};
use firn_records::TopicId;

use crate::settings::TopicSettings;
use crate::topic::Topic;

pub const TABLE: Table = Table(0);

pub(crate) const TOPIC_PREFIX: &[u8] = b"topic/";
pub(crate) const PRODUCER_IDS_KEY: &[u8] = b"producer-ids";

const MAIN: Tag = Tag(1);
const SETTINGS: Tag = Tag(2);
const TOPIC: Format = Format { name: "topic", magic: *b"FIRNTOPC", version: 1, tags: &[MAIN, SETTINGS] };
const PRODUCER_IDS: Format = Format { name: "producer id mark", magic: *b"FIRNPIDS", version: 1, tags: &[MAIN] };
const WHOLE_TABLE: Format = Format { name: "table", magic: *b"FIRNTABL", version: 1, tags: &[MAIN] };

#[derive(rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
struct StoredTopic {
    name: String,
    id: [u8; 16],
    partitions: u32,
    first_ordinal: u64,
}

impl Topic {
    /// Its key and value.
    pub fn record(&self) -> (Bytes, Bytes) {
        let Self { partitions, first_ordinal, .. } = *self;
        let stored = StoredTopic { name: self.name.clone(), id: self.id.0, partitions, first_ordinal };
        let overrides: Vec<(String, String)> = self.overrides.clone().into_iter().collect();
        let value = TOPIC.writer().required(MAIN, &stored).required(SETTINGS, &overrides).finish();
        ([TOPIC_PREFIX, &self.id.0].concat().into(), value)
    }

    pub(crate) fn from_record(value: &Bytes, defaults: &TopicSettings) -> Result<Self, String> {
        let read = || -> Result<(StoredTopic, Vec<(String, String)>), FormatError> {
            let reader = TOPIC.read(value)?;
            Ok((reader.get(MAIN)?, reader.get(SETTINGS)?))
        };
        let (StoredTopic { name, id, partitions, first_ordinal }, overrides) =
            read().map_err(|error| error.to_string())?;
        let mut settings = defaults.clone();
        for (key, text) in &overrides {
            settings.set_for_topic(key, text).map_err(|error| format!("topic {name}: {error}"))?;
        }
        Ok(Self {
            name,
            id: TopicId(id),
            partitions,
            first_ordinal,
            overrides: overrides.into_iter().collect(),
            settings,
        })
    }
}

/// The record that says that every producer id below `end` may have been handed out.
pub fn producer_ids_record(end: i64) -> (Bytes, Bytes) {
    (Bytes::from_static(PRODUCER_IDS_KEY), PRODUCER_IDS.writer().required(MAIN, &end).finish())
}

pub(crate) fn producer_ids_end(value: &Bytes) -> Result<i64, FormatError> {
    PRODUCER_IDS.read(value)?.get(MAIN)
}

/// A whole table as one object, for the bucket.
pub fn encode_table(records: &Records) -> Bytes {
    let pairs: Vec<(Vec<u8>, Vec<u8>)> = records.iter().map(|(key, value)| (key.to_vec(), value.to_vec())).collect();
    WHOLE_TABLE.writer().required(MAIN, &pairs).finish()
}
