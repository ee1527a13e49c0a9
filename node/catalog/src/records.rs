//! The catalog's keyed records: `topic/<id>` for each topic, and `producer-ids`.

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_log::{Records, Table};
use firn_records::TopicId;

use crate::overrides::{self, Overrides};
use crate::settings::TopicSettings;
use crate::topic::Topic;

pub const TABLE: Table = Table(0);

pub(crate) const TOPIC_PREFIX: &[u8] = b"topic/";
pub(crate) const PRODUCER_IDS_KEY: &[u8] = b"producer-ids";

const MAIN: Tag = Tag(1);
const SETTINGS: Tag = Tag(2);
const DELETED: Tag = Tag(3);
const TOPIC: Format = Format { name: "topic", magic: *b"FIRNTOPC", version: 1, tags: &[MAIN, SETTINGS, DELETED] };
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
    pub fn record_key(&self) -> Bytes {
        [TOPIC_PREFIX, &self.id.0].concat().into()
    }

    /// Its key and value.
    pub fn record(&self) -> (Bytes, Bytes) {
        let Self { partitions, first_ordinal, .. } = *self;
        let stored = StoredTopic { name: self.name.clone(), id: self.id.0, partitions, first_ordinal };
        let overrides: Vec<(String, String)> = self.overrides.clone().into_iter().collect();
        let writer = TOPIC.writer().required(MAIN, &stored).required(SETTINGS, &overrides);
        let value = if self.is_deleted { writer.required(DELETED, &true) } else { writer }.finish();
        (self.record_key(), value)
    }

    pub(crate) fn from_record(value: &Bytes, defaults: &TopicSettings) -> Result<Self, String> {
        let read = || -> Result<(StoredTopic, Overrides, bool), FormatError> {
            let reader = TOPIC.read(value)?;
            let overrides: Vec<(String, String)> = reader.get(SETTINGS)?;
            Ok((reader.get(MAIN)?, overrides.into_iter().collect(), reader.find(DELETED)?.unwrap_or(false)))
        };
        let (StoredTopic { name, id, partitions, first_ordinal }, mut overrides, is_deleted) =
            read().map_err(|error| error.to_string())?;
        let settings =
            overrides::resolve(&mut overrides, defaults).map_err(|error| format!("topic {name}: {error}"))?;
        Ok(Self { name, id: TopicId(id), partitions, first_ordinal, overrides, settings, is_deleted })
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
