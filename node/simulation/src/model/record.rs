//! Records whose every byte follows from a few numbers.

use firn_io::wall_ms;
use firn_records::{Batch, BatchBuilder, Codec};

use crate::chance::{one_in, one_of};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Record {
    pub id: u64,
    pub key: u8,
    /// `None` for a tombstone.
    pub value_bytes: Option<usize>,
    pub timestamp_ms: i64,
}

/// Half of it compresses.
fn value(id: u64, size_bytes: usize) -> Vec<u8> {
    let mut value = id.to_le_bytes().repeat(size_bytes.div_ceil(8));
    value.truncate(size_bytes);
    fastrand::Rng::with_seed(id).fill(&mut value[..size_bytes / 2]);
    value
}

impl Record {
    /// Panics unless the bytes are those of a record that a client could have made.
    pub fn recognise(record: &firn_records::Record<'_>) -> Self {
        let id = record.headers.clone().find_map(|(_, id)| Some(u64::from_le_bytes(id?.try_into().ok()?)));
        match (id, record.key) {
            (Some(id), Some(&[key])) if record.value.is_none_or(|found| found == value(id, found.len())) => {
                Self { id, key, value_bytes: record.value.map(<[u8]>::len), timestamp_ms: record.timestamp_ms }
            }
            _ => panic!("offset {} has other bytes than were written", record.offset),
        }
    }

    /// No less than it takes in a segment, with a batch and a frame of its own, and with a codec that it defeats.
    pub fn max_stored_bytes(&self) -> u64 {
        self.value_bytes.unwrap_or(0) as u64 * 33 / 32 + 200
    }
}

/// A batch, as its producer keeps it to send again.
#[derive(Clone, Debug)]
pub struct Sent {
    pub records: Vec<Record>,
    codec: Codec,
    /// An idempotent producer's id, and the batch's first sequence number.
    pub stamp: Option<(i64, i32)>,
}

impl Sent {
    pub fn new(max_value_bytes: usize, stamp: Option<(i64, i32)>) -> Self {
        let record = |_| Record {
            id: fastrand::u64(..),
            key: fastrand::u8(..12),
            value_bytes: (!one_in(8)).then(|| fastrand::usize(..=max_value_bytes)),
            timestamp_ms: wall_ms() - fastrand::i64(0..200),
        };
        let codec = if one_in(16) { one_of(&[Codec::Lz4, Codec::Snappy]) } else { Codec::None };
        Self { records: (0..fastrand::u8(1..=3)).map(record).collect(), codec, stamp }
    }

    pub fn batch(&self) -> Batch {
        let mut builder = BatchBuilder::new(self.codec);
        if let Some((id, sequence)) = self.stamp {
            builder.producer(id, 0, sequence);
        }
        for &Record { id, key, value_bytes, timestamp_ms } in &self.records {
            let value = value_bytes.map(|size_bytes| value(id, size_bytes));
            builder.push(timestamp_ms, Some(&[key]), value.as_deref(), &[("id", Some(&id.to_le_bytes()))]);
        }
        Batch::from_stored(builder.finish()).expect("the builder makes whole batches")
    }
}
