//! One producer as the broker sees it: an id, a sequence in each partition, and the batches that it makes.

use std::ops::Range;
use std::time::Instant;

use bytes::Bytes;
use firn_records::{BatchBuilder, Codec};
use smallvec::SmallVec;

use super::Shape;
use super::demand::Demand;
use super::keys::Key;
use crate::client::ProducerId;
use crate::pacing::unix_ns;
use crate::record::{Identity, WriterId};
use crate::workload::Values;

/// Where one record goes. The order of the fields is the order in which records are packed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pick {
    pub leader: usize,
    pub partition: usize,
    /// Its place in the schedule.
    pub index: u64,
    pub key: Option<Key>,
}

/// A batch that has not been acknowledged.
pub struct Made {
    pub partition: usize,
    pub batch: Bytes,
    pub indexes: SmallVec<[Range<u64>; 1]>,
    pub at: Instant,
}

/// How batches are made.
pub struct Recipe {
    /// With room for the key counted into a record.
    pub shape: Shape,
    pub codec: Codec,
    pub values: Values,
    /// Space for one value.
    pub value: Vec<u8>,
}

pub struct Writer {
    pub id: WriterId,
    /// `None` without idempotence.
    producer_id: Option<ProducerId>,
    /// Where its next request goes, if there are no keys.
    pub next_partition: usize,
    pub next_sequences: Vec<u64>,
    known_to_broker: Vec<bool>,
}

impl Writer {
    pub fn new(producer_id: Option<ProducerId>, first_partition: usize, partition_count: usize) -> Self {
        Self {
            id: WriterId(fastrand::u64(..)),
            producer_id,
            next_partition: first_partition,
            next_sequences: vec![0; partition_count],
            known_to_broker: vec![producer_id.is_none(); partition_count],
        }
    }

    /// A broker lets an unknown producer begin at any sequence, so a second batch could overtake a refused first one.
    pub fn may_write_to(&self, partition: usize) -> bool {
        self.known_to_broker[partition] || self.next_sequences[partition] == 0
    }

    pub fn note_acknowledged(&mut self, partition: usize) {
        self.known_to_broker[partition] = true;
    }

    /// `picks` are all of one partition.
    pub fn make_batch(&mut self, picks: &[Pick], recipe: &mut Recipe, demand: &Demand, now: Instant) -> Made {
        let partition = picks[0].partition;
        let sequence = &mut self.next_sequences[partition];
        let capacity_bytes = recipe.shape.stored_bytes_max(picks.len() as u64);
        let mut builder = BatchBuilder::with_capacity(recipe.codec, capacity_bytes as usize);
        if let Some(ProducerId { id, epoch }) = self.producer_id {
            // Kafka's sequence wraps from i32::MAX to 0.
            builder.producer(id, epoch, *sequence as i32 & i32::MAX);
        }
        let now_unix_ns = unix_ns(now);
        let mut indexes = SmallVec::<[Range<u64>; 1]>::new();
        for Pick { index, key, .. } in picks {
            let due_unix_ns = demand.due_at(*index).map_or(now_unix_ns, unix_ns);
            let identity = Identity { writer: self.id, partition: partition as i32, sequence: *sequence, due_unix_ns };
            match recipe.values {
                Values::Incompressible => identity.write(&mut recipe.value),
                Values::Compressible => identity.write_compressible(&mut recipe.value),
            }
            builder.push((due_unix_ns / 1_000_000) as i64, key.as_ref().map(|key| &key[..]), Some(&recipe.value), &[]);
            *sequence += 1;
            match indexes.last_mut().filter(|range| range.end == *index) {
                Some(range) => range.end += 1,
                None => indexes.push(*index..index + 1),
            }
        }
        Made { partition, batch: builder.finish(), indexes, at: now }
    }
}
