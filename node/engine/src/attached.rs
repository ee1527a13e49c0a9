//! Keyed records that are attached to a partition: they live on its shard, and go when it does.
//!
//! A key is `slot u8 | topic id | index u32 | the caller's key`. The slot says which object in the bucket has the
//! record, so that the number of uploads does not grow with the number of partitions.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bytes::Bytes;
use firn_catalog::{ATTACHED_TABLE, SLOTS, attached_object};
use firn_log::{Records, Table};
use firn_records::{PartitionId, TopicId};

use crate::engine::Engine;
use crate::own::Own;
use crate::tables::UPLOAD_DELAY;
use crate::uploads::Upload;

/// Every shard has the part of it that belongs to its partitions.
pub(crate) const TABLE: Table = ATTACHED_TABLE;
const PREFIX_BYTES: usize = 21;

#[derive(Default)]
pub(crate) struct Slots {
    /// A bit for each slot whose upload this shard has asked for, and which has yet to fetch the records.
    requested: Cell<u16>,
    /// On the catalog's shard.
    uploads: OnceCell<Vec<Rc<Upload>>>,
}

impl Slots {
    pub fn uploads(&self) -> &[Rc<Upload>] {
        self.uploads.get().map_or(&[], Vec::as_slice)
    }
}

fn prefix(partition: PartitionId) -> Vec<u8> {
    let slot = partition.topic.0[0].wrapping_add(partition.index as u8) % SLOTS;
    [&[slot][..], &partition.topic.0, &partition.index.to_be_bytes()].concat()
}

pub(crate) fn partition_of(key: &[u8]) -> Option<PartitionId> {
    let (topic, rest) = key.get(1..)?.split_first_chunk()?;
    Some(PartitionId { topic: TopicId(*topic), index: u32::from_be_bytes(*rest.first_chunk()?) })
}

/// A partition's records. `lookup` returns those of a table whose keys start with the given bytes.
pub fn attached_records(lookup: &dyn Fn(Table, &[u8]) -> Records, partition: PartitionId) -> Records {
    lookup(TABLE, &prefix(partition)).into_iter().map(|(key, value)| (key.slice(PREFIX_BYTES..), value)).collect()
}

/// Has `edit` change each partition's part of the table's `records`, with keys as [`Own::records`] gives them.
pub fn edit_attached<E>(
    records: &mut Records,
    mut edit: impl FnMut(PartitionId, &mut Records) -> Result<(), E>,
) -> Result<(), E> {
    let mut parts = BTreeMap::<PartitionId, Records>::new();
    for (key, value) in std::mem::take(records) {
        if let Some(partition) = partition_of(&key) {
            parts.entry(partition).or_default().insert(key.slice(PREFIX_BYTES..), value);
        }
    }
    for (partition, mut part) in parts {
        edit(partition, &mut part)?;
        records.extend(part.into_iter().map(|(key, value)| ([&prefix(partition), &key[..]].concat().into(), value)));
    }
    Ok(())
}

impl Own {
    /// Sets or removes a record. Changes become durable in order.
    pub fn put(&self, key: &[u8], value: Option<Bytes>) {
        if !self.hosted.is_deleted.get() {
            self.engine.put_attached([&prefix(self.id()), key].concat().into(), value);
        }
    }

    /// Its records, with the changes that are not durable yet.
    pub fn records(&self) -> Records {
        attached_records(&|table, prefix| self.engine.log.records_under(table, prefix), self.id())
    }
}

impl Engine {
    /// This shard's partitions that have records. From the start, nothing of them expires until [`Own::hold`] allows.
    pub fn with_records(self: &Rc<Self>) -> Vec<Own> {
        let ids = BTreeSet::from_iter(self.log.records(TABLE).keys().filter_map(|key| partition_of(key)));
        ids.into_iter().filter_map(|id| self.own(id)).collect()
    }

    pub(crate) fn drop_attached(&self, partition: PartitionId) {
        self.log.records_under(TABLE, &prefix(partition)).into_keys().for_each(|key| self.put_attached(key, None));
    }

    fn put_attached(&self, key: Bytes, value: Option<Bytes>) {
        self.request_upload(key[0]);
        self.log.put(TABLE, key, value);
    }

    fn request_upload(&self, slot: u8) {
        let requested = &self.slots.requested;
        if requested.replace(requested.get() | 1 << slot) & 1 << slot == 0 {
            self.handle.send(self.catalog_shard(), move |engine| engine.slot_uploads()[usize::from(slot)].request());
        }
    }

    /// The last changes before the start may not have reached the bucket.
    pub(crate) fn resume_attached(self: &Rc<Self>) {
        self.with_records().iter().for_each(|own| own.hold(Some(Default::default())));
        (0..SLOTS).filter(|_| self.log.has_table(TABLE)).for_each(|slot| self.request_upload(slot));
    }

    pub(crate) fn slot_uploads(self: &Rc<Self>) -> &[Rc<Upload>] {
        let start = |slot: u8| {
            let part = async move |engine: Rc<Engine>| {
                engine.slots.requested.update(|requested| requested & !(1 << slot));
                let records = engine.log.records_under(TABLE, &[slot]);
                engine.log.settle().await;
                records
            };
            self.keep_uploading(attached_object(slot), UPLOAD_DELAY, async move |engine| {
                let mut records = Records::new();
                for shard in engine.handle.shards() {
                    records.append(&mut engine.handle.call(shard, part).await?);
                }
                Ok(records)
            })
        };
        self.slots.uploads.get_or_init(|| (0..SLOTS).map(start).collect())
    }
}
