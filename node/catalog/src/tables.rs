//! The keyed tables, and the names of their copies under the bucket's `metadata/`. All of it is part of the format.

use firn_log::Table;

use crate::TABLE;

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
