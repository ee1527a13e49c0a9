//! The keyed tables, and their copies under the bucket's `metadata/`. All of it is part of the format.

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_log::{Records, Table};

const MAIN: Tag = Tag(1);
const WHOLE_TABLE: Format = Format { name: "table", magic: *b"FIRNTABL", version: 1, tags: &[MAIN] };

/// The catalog's own.
pub const TABLE: Table = Table(0);
pub const CATALOG_OBJECT: &str = "catalog";
/// Groups hash to this many tables, and the table of attached records is copied in this many parts.
pub const SLOTS: u8 = 16;
/// The records that live with a partition.
pub const ATTACHED_TABLE: Table = Table(1 + SLOTS as u64);

pub fn groups_table(slot: u8) -> Table {
    Table(1 + u64::from(slot))
}

pub fn groups_object(slot: u8) -> String {
    format!("groups-{slot:02}")
}

pub fn attached_object(slot: u8) -> String {
    format!("partitions-{slot:02}")
}

/// Each object, and the table that it is a copy of, whole or in part. The catalog comes first.
pub fn metadata_objects() -> impl Iterator<Item = (String, Table)> {
    let groups = (0..SLOTS).map(|slot| (groups_object(slot), groups_table(slot)));
    let attached = (0..SLOTS).map(|slot| (attached_object(slot), ATTACHED_TABLE));
    [(CATALOG_OBJECT.to_owned(), TABLE)].into_iter().chain(groups).chain(attached)
}

/// A whole table as one object, for the bucket.
pub fn encode_table(records: &Records) -> Bytes {
    let pairs: Vec<(Vec<u8>, Vec<u8>)> = records.iter().map(|(key, value)| (key.to_vec(), value.to_vec())).collect();
    WHOLE_TABLE.writer().required(MAIN, &pairs).finish()
}

pub fn decode_table(bytes: &Bytes) -> Result<Records, FormatError> {
    let pairs: Vec<(Vec<u8>, Vec<u8>)> = WHOLE_TABLE.read(bytes)?.get(MAIN)?;
    Ok(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
}
