//! What each topic must hold, and how far its producer and readers have come.
//!
//! A topic has one partition and one producer, whose repeats the node drops. So record `n` belongs at offset `n`, and
//! its value follows from `n`.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::Result;
use crate::rig::Server;

pub const RECORD_BYTES: u64 = 1024;
/// Of each topic.
pub const RECORDS_PER_SECOND: u64 = 1500;
pub const RETENTION_SECONDS: u64 = 45;
/// Well after eviction, and with time to spare for an outage or a restart before expiry.
const LATE_READER_SECONDS: u64 = 15;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Reader {
    Tail,
    Late,
    Subscription,
}

#[derive(Default)]
pub struct Topic {
    pub name: &'static str,
    pub has_pulsar_producer: bool,
    seed: u64,
    acknowledged: AtomicU64,
    /// For each [`Reader`], the first record that it has yet to verify.
    positions: [AtomicU64; 3],
    is_complete: AtomicBool,
}

impl Topic {
    pub fn create_all(server: &Server) -> Result<Vec<Self>> {
        let retention = (1000 * RETENTION_SECONDS).to_string();
        let settings = [
            ("remote.storage.enable", "true"),
            ("deduplication.enable", "true"),
            ("segment.ms", "2000"),
            ("local.retention.ms", "3000"),
            ("retention.ms", retention.as_str()),
        ];
        let mut topics = Vec::new();
        for (name, has_pulsar_producer) in
            [("kafka-a", false), ("kafka-b", false), ("pulsar-a", true), ("pulsar-b", true)]
        {
            server.broker()?.create_topic(name, 1, &settings)?;
            topics.push(Self { name, has_pulsar_producer, seed: fastrand::u64(..), ..Self::default() });
        }
        Ok(topics)
    }

    /// The number, and then random bytes.
    pub fn value(&self, number: u64) -> Vec<u8> {
        let mut value = vec![0; RECORD_BYTES as usize];
        fastrand::Rng::with_seed(self.seed ^ number).fill(&mut value);
        value[..8].copy_from_slice(&number.to_be_bytes());
        value
    }

    /// Which of this topic's records `value` is.
    pub fn identify(&self, value: &[u8]) -> Result<u64> {
        let number = value.first_chunk::<8>().map(|number| u64::from_be_bytes(*number));
        Ok(number.filter(|&number| value == self.value(number)).ok_or("a record is not as it was written")?)
    }

    pub fn acknowledged(&self) -> u64 {
        self.acknowledged.load(Ordering::Relaxed)
    }

    pub fn note_acknowledged(&self, records: u64) {
        self.acknowledged.fetch_add(records, Ordering::Relaxed);
    }

    pub fn position(&self, reader: Reader) -> u64 {
        self.positions[reader as usize].load(Ordering::Relaxed)
    }

    /// Fails unless `number` is the reader's next record.
    pub fn note_read(&self, reader: Reader, number: u64) -> Result<()> {
        let expected = self.position(reader);
        if number != expected {
            return Err(format!("record {number} came in the place of record {expected}").into());
        }
        self.positions[reader as usize].store(number + 1, Ordering::Relaxed);
        Ok(())
    }

    /// The late reader keeps its distance until the topic is complete.
    pub fn holds_back(&self, reader: Reader) -> bool {
        reader == Reader::Late
            && !self.is_complete.load(Ordering::Relaxed)
            && self.position(reader) + LATE_READER_SECONDS * RECORDS_PER_SECOND > self.acknowledged()
    }

    /// Its producer has ended.
    pub fn complete(&self) {
        self.is_complete.store(true, Ordering::Relaxed);
    }

    /// The acknowledged records that some reader has yet to verify.
    pub fn unread(&self) -> u64 {
        let slowest = self.positions.iter().map(|position| position.load(Ordering::Relaxed)).min();
        self.acknowledged().saturating_sub(slowest.unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_cut_or_foreign_value_is_no_record() {
        let topic = Topic::default();
        let mut value = topic.value(7);
        assert_eq!(topic.identify(&value).unwrap(), 7);
        assert!(topic.identify(&value[..1000]).is_err());
        assert!(Topic { seed: 1, ..Topic::default() }.identify(&value).is_err());
        value[1000] ^= 1;
        assert!(topic.identify(&value).is_err());
    }

    #[test]
    fn a_record_is_unread_until_every_reader_has_had_it_in_turn() {
        let topic = Topic::default();
        topic.note_acknowledged(1);
        for reader in [Reader::Tail, Reader::Late, Reader::Subscription] {
            assert_eq!(topic.unread(), 1);
            assert!(topic.note_read(reader, 1).is_err());
            topic.note_read(reader, 0).unwrap();
            assert!(topic.note_read(reader, 0).is_err());
        }
        assert_eq!(topic.unread(), 0);
    }
}
