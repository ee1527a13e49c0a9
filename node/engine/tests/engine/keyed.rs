//! Writes and reads records with keys, and knows what compaction must leave of them.

use std::collections::BTreeMap;

use firn_engine::{Append, Query, Read, ReadLimits};
use firn_io::{now, wall_ms};
use firn_records::{Batch, BatchBuilder, Codec, Offset, PartitionId};

use crate::rig::{RECORD_BYTES, Rig};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Keyed {
    pub offset: u64,
    pub key: Option<u64>,
    pub is_tombstone: bool,
    pub timestamp_ms: i64,
}

/// The last record of each key, in the order of the log.
pub fn last_of_each(records: &[Keyed]) -> Vec<Keyed> {
    let last: BTreeMap<_, _> = records.iter().map(|record| (record.key, record.offset)).collect();
    records.iter().filter(|record| last[&record.key] == record.offset).copied().collect()
}

/// It does not compress.
fn value(offset: u64, size_bytes: usize) -> Vec<u8> {
    let mut value = vec![0; size_bytes];
    fastrand::Rng::with_seed(offset).fill(&mut value);
    value
}

impl Rig {
    pub async fn send(&self, partition: PartitionId, batch: Batch) {
        self.engine.append(vec![Append { partition, batch }], 0).await.unwrap()[0].unwrap();
    }

    /// One batch of keys, each with whether it is a tombstone. Ten such batches at most fill a segment.
    pub async fn put(&self, partition: PartitionId, codec: Codec, keys: &[(u64, bool)]) -> Vec<Keyed> {
        let (first, timestamp_ms) = (self.offset(partition, Query::End).await.unwrap(), wall_ms());
        let (mut builder, mut records) = (BatchBuilder::new(codec), Vec::new());
        for (offset, &(key, is_tombstone)) in (first..).zip(keys) {
            let filling = value(offset, (RECORD_BYTES - 20) / keys.len());
            let headers = [("h", is_tombstone.then_some(&filling[..]))];
            builder.push(timestamp_ms, Some(&key.to_le_bytes()), (!is_tombstone).then_some(&filling), &headers);
            records.push(Keyed { offset, key: Some(key), is_tombstone, timestamp_ms });
        }
        self.send(partition, Batch::from_stored(builder.finish()).unwrap()).await;
        records
    }

    /// A batch for each key.
    pub async fn put_each(&self, partition: PartitionId, keys: impl IntoIterator<Item = u64>) -> Vec<Keyed> {
        let mut records = Vec::new();
        for key in keys {
            records.extend(self.put(partition, Codec::None, &[(key, false)]).await);
        }
        records
    }

    pub async fn batches(&self, partition: PartitionId, offset: Offset) -> Vec<Batch> {
        let limits = ReadLimits { max_bytes: 9000, min_bytes: 1, deadline: now(), memory: &self.memory };
        let read = self.engine.read(&[Read { partition, offset, max_bytes: 9000 }], limits).await;
        read.unwrap().0.remove(0).unwrap().batches
    }

    /// Reads as a client does, to the end that the partition has now.
    pub async fn scan(&self, partition: PartitionId, from: u64) -> Vec<Keyed> {
        let (mut offset, mut found) = (Offset(from), Vec::new());
        let end = self.offset(partition, Query::End).await.unwrap();
        while offset.0 < end {
            let batches = self.batches(partition, offset).await;
            assert!(!batches.is_empty(), "a read at {offset} made no progress");
            for batch in batches {
                assert!(batch.end_offset() > offset && batch.verify_crc().is_ok());
                let records = batch.records(usize::MAX).unwrap();
                for record in records.iter().filter(|it| it.offset >= offset) {
                    let key = record.key.map(|key| u64::from_le_bytes(key.try_into().unwrap()));
                    let filling = record.value.or(record.headers.clone().find_map(|(_, value)| value)).unwrap();
                    assert!(key.is_none() || filling == value(record.offset.0, filling.len()));
                    let (is_tombstone, timestamp_ms) = (record.value.is_none(), record.timestamp_ms);
                    found.push(Keyed { offset: record.offset.0, key, is_tombstone, timestamp_ms });
                }
                offset = batch.end_offset();
            }
        }
        found
    }

    pub async fn offsets(&self, partition: PartitionId) -> Vec<u64> {
        let start = self.offset(partition, Query::Start).await.unwrap();
        self.scan(partition, start).await.iter().map(|record| record.offset).collect()
    }

    pub fn passes(&self) -> u64 {
        self.metric("firn_compaction_passes_total")
    }
}
