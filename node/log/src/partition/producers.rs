//! What a partition remembers of its idempotent producers, so that a batch that is sent again is stored once.

use std::collections::BTreeMap;

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_records::{Offset, ProducerStamp, Sequence};

use crate::error::AppendError;
use crate::frame::Frame;
use crate::inspect::Line;
use crate::segment::StoredOffset;

/// As many as a Kafka producer may have in flight.
const REMEMBERED_BATCHES: usize = 5;
/// Beyond this many, a partition forgets the tenth that has been quiet longest.
const MAX_PRODUCERS: usize = 10_000;

/// The memory of one producer in one partition, with its part of a half-full tree node.
pub(crate) const PRODUCER_BYTES: usize = REMEMBERED_BATCHES * size_of::<Stored>() + 2 * size_of::<(i64, Producer)>();

const PRODUCERS: Tag = Tag(1);
const NAMED: Tag = Tag(2);
const CUT: Tag = Tag(3);
const FORMAT: Format =
    Format { name: "producer state", magic: *b"FIRNPROD", version: 1, tags: &[PRODUCERS, NAMED, CUT] };

#[derive(Clone, Copy, Debug, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub(crate) struct Stored {
    first_sequence: i32,
    last_sequence: i32,
    #[rkyv(with = StoredOffset)]
    pub base_offset: Offset,
    pub append_time_ms: i64,
}

#[derive(Clone, Debug, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
struct Producer {
    epoch: i16,
    /// Oldest first.
    batches: Vec<Stored>,
}

impl Producer {
    fn last_append_ms(&self) -> i64 {
        self.batches.last().map_or(i64::MIN, |batch| batch.append_time_ms)
    }
}

/// The last entry of a producer that goes by a name.
#[derive(Clone, Copy, Debug, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
struct Last {
    number: u64,
    append_time_ms: i64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Producers {
    by_id: BTreeMap<i64, Producer>,
    by_name: BTreeMap<[u8; 16], Last>,
    /// The log once lost all that followed this offset, so producers that have not appended since may skip sequences.
    cut_offset: Offset,
}

impl Producers {
    /// The earlier copy if the batch is a duplicate. As in Kafka, an unknown producer may start at any sequence: its
    /// state may have expired.
    pub fn check(&self, stamp: &ProducerStamp) -> Result<Option<Stored>, AppendError> {
        let Some(producer) = self.by_id.get(&stamp.id) else { return Ok(None) };
        if stamp.epoch < producer.epoch {
            return Err(AppendError::StaleProducerEpoch { sent: stamp.epoch, current: producer.epoch });
        }
        let known = if stamp.epoch == producer.epoch { &producer.batches[..] } else { &[] };
        let sequences = (stamp.first_sequence, stamp.last_sequence);
        if let Some(earlier) = known.iter().find(|batch| (batch.first_sequence, batch.last_sequence) == sequences) {
            return Ok(Some(*earlier));
        }
        let expected = known.last().map_or(0, |last| last.last_sequence.checked_add(1).unwrap_or(0));
        let is_ahead = known.is_empty() || stamp.first_sequence.wrapping_sub(expected) & i32::MAX <= i32::MAX / 2;
        if stamp.first_sequence != expected && !(is_ahead && self.may_skip(producer)) {
            return Err(AppendError::OutOfOrderSequence { sent: stamp.first_sequence, expected });
        }
        Ok(None)
    }

    pub fn note_frame(&mut self, frame: &Frame) {
        if let Some(stamp) = frame.batch.producer() {
            self.note(&stamp, frame.batch.base_offset(), frame.append_time_ms());
        }
        if let Some(sequence) = frame.batch.annex().and_then(|annex| annex.sequence) {
            self.note_named(sequence, frame.append_time_ms());
        }
    }

    /// A place that was held at the cut is given up: the batch that it waited for may be among the lost.
    pub fn cut_at(mut self, cut_offset: Offset) -> Self {
        self.by_id.retain(|_, producer| {
            producer.batches.retain(|batch| batch.base_offset < cut_offset);
            !producer.batches.is_empty()
        });
        Self { cut_offset, ..self }
    }

    fn may_skip(&self, producer: &Producer) -> bool {
        producer.batches.last().is_some_and(|last| last.base_offset < self.cut_offset)
    }

    pub fn note(&mut self, stamp: &ProducerStamp, base_offset: Offset, append_time_ms: i64) {
        if self.by_id.len() >= MAX_PRODUCERS && !self.by_id.contains_key(&stamp.id) {
            self.forget_quietest();
        }
        let new = || Producer { epoch: stamp.epoch, batches: Vec::with_capacity(REMEMBERED_BATCHES) };
        let producer = self.by_id.entry(stamp.id).or_insert_with(new);
        if producer.epoch != stamp.epoch {
            *producer = new();
        }
        if producer.batches.len() == REMEMBERED_BATCHES {
            producer.batches.remove(0);
        }
        let ProducerStamp { first_sequence, last_sequence, .. } = *stamp;
        producer.batches.push(Stored { first_sequence, last_sequence, base_offset, append_time_ms });
    }

    /// A batch was refused and will be sent again. Where any sequence would do, the next must not get in first.
    pub fn hold_place(&mut self, stamp: &ProducerStamp, next_offset: Offset, now_ms: i64) {
        if self.by_id.get(&stamp.id).is_none_or(|producer| self.may_skip(producer)) {
            // No batch has a negative sequence, so this one is never taken for a duplicate.
            let before = ProducerStamp { first_sequence: -1, last_sequence: stamp.first_sequence - 1, ..*stamp };
            self.note(&before, next_offset, now_ms);
        }
    }

    fn forget_quietest(&mut self) {
        let last_offset = |producer: &Producer| producer.batches.last().map(|batch| batch.base_offset);
        let mut offsets: Vec<_> = self.by_id.values().map(last_offset).collect();
        let (_, &mut cut, _) = offsets.select_nth_unstable(MAX_PRODUCERS / 10);
        self.by_id.retain(|_, producer| last_offset(producer) >= cut);
    }

    /// The highest sequence number of a producer that goes by a name.
    pub fn last_number(&self, producer: &[u8; 16]) -> Option<u64> {
        self.by_name.get(producer).map(|last| last.number)
    }

    pub fn note_named(&mut self, Sequence { producer, number }: Sequence, append_time_ms: i64) {
        if self.by_name.len() >= MAX_PRODUCERS && !self.by_name.contains_key(&producer) {
            let mut by_age = Vec::from_iter(self.by_name.iter().map(|(name, last)| (last.append_time_ms, *name)));
            let (quietest, ..) = by_age.select_nth_unstable(MAX_PRODUCERS / 10);
            quietest.iter().for_each(|(_, name)| _ = self.by_name.remove(name));
        }
        self.by_name.insert(producer, Last { number, append_time_ms });
    }

    pub fn count(&self) -> usize {
        self.by_id.len() + self.by_name.len()
    }

    pub fn last_appends_ms(&self) -> impl Iterator<Item = i64> {
        self.by_id.values().map(Producer::last_append_ms).chain(self.by_name.values().map(|last| last.append_time_ms))
    }

    pub fn expire(&mut self, before_ms: i64) {
        self.by_id.retain(|_, producer| producer.last_append_ms() >= before_ms);
        self.by_name.retain(|_, last| last.append_time_ms >= before_ms);
    }

    pub fn lines(&self) -> impl Iterator<Item = Line> {
        let by_id = self.by_id.iter().filter_map(|(id, Producer { epoch, batches })| {
            let (last, line) = (batches.last()?, Line::new("producer").number("id", *id).number("epoch", *epoch));
            Some(line.number("last_sequence", last.last_sequence).number("base_offset", last.base_offset.0))
        });
        let named = |(name, last): (&[u8; 16], &Last)| {
            Line::new("producer").id("name_digest", *name).number("last_sequence", last.number)
        };
        by_id.chain(self.by_name.iter().map(named))
    }

    pub fn encode(&self) -> Vec<u8> {
        if self.count() == 0 {
            return Vec::new();
        }
        let mut writer = FORMAT.writer().required(PRODUCERS, &Vec::from_iter(self.by_id.clone()));
        if !self.by_name.is_empty() {
            writer = writer.required(NAMED, &Vec::from_iter(self.by_name.clone()));
        }
        if self.by_id.values().any(|producer| self.may_skip(producer)) {
            writer = writer.optional(CUT, &self.cut_offset.0);
        }
        writer.finish().into()
    }

    pub fn decode(bytes: Vec<u8>) -> Result<Self, FormatError> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let reader = FORMAT.read(&Bytes::from(bytes))?;
        let by_id: Vec<(i64, Producer)> = reader.get(PRODUCERS)?;
        let by_name: Vec<([u8; 16], Last)> = reader.find(NAMED)?.unwrap_or_default();
        let cut_offset = Offset(reader.find(CUT)?.unwrap_or(0));
        Ok(Self { by_id: by_id.into_iter().collect(), by_name: by_name.into_iter().collect(), cut_offset })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(id: i64, epoch: i16, sequence: i32) -> ProducerStamp {
        ProducerStamp { id, epoch, first_sequence: sequence, last_sequence: sequence }
    }

    fn verdict(producers: &Producers, epoch: i16, sequence: i32) -> Result<Option<u64>, AppendError> {
        producers.check(&stamp(1, epoch, sequence)).map(|earlier| earlier.map(|earlier| earlier.base_offset.0))
    }

    #[test]
    fn the_last_five_batches_are_duplicates_and_only_the_next_sequence_is_new() {
        let mut producers = Producers::default();
        (0..6).for_each(|sequence| producers.note(&stamp(1, 3, sequence), Offset(10 + sequence as u64), 0));
        let producers = Producers::decode(producers.encode()).unwrap();
        assert_eq!(verdict(&producers, 3, 1), Ok(Some(11)));
        assert_eq!(verdict(&producers, 3, 6), Ok(None));
        assert_eq!(verdict(&producers, 3, 0), Err(AppendError::OutOfOrderSequence { sent: 0, expected: 6 }));
        assert_eq!(verdict(&producers, 3, 7), Err(AppendError::OutOfOrderSequence { sent: 7, expected: 6 }));
        assert_eq!(verdict(&producers, 4, 0), Ok(None));
        assert_eq!(verdict(&producers, 4, 5), Err(AppendError::OutOfOrderSequence { sent: 5, expected: 0 }));
        assert_eq!(verdict(&producers, 2, 6), Err(AppendError::StaleProducerEpoch { sent: 2, current: 3 }));
    }

    #[test]
    fn a_producer_whose_last_batches_were_lost_skips_forward_once() {
        let mut producers = Producers::default();
        (0..7).for_each(|sequence| producers.note(&stamp(1, 3, sequence), Offset(sequence as u64), 0));
        let mut producers = Producers::decode(producers.cut_at(Offset(7)).encode()).unwrap();
        assert_eq!(verdict(&producers, 3, 6), Ok(Some(6)));
        assert_eq!(verdict(&producers, 3, 0), Err(AppendError::OutOfOrderSequence { sent: 0, expected: 7 }));
        assert_eq!((verdict(&producers, 3, 50), verdict(&producers, 4, 2)), (Ok(None), Ok(None)));
        producers.hold_place(&stamp(1, 3, 50), Offset(7), 0);
        assert_eq!(verdict(&producers, 3, 51), Err(AppendError::OutOfOrderSequence { sent: 51, expected: 50 }));
        producers.note(&stamp(1, 3, 50), Offset(7), 0);
        assert_eq!(verdict(&producers, 3, 60), Err(AppendError::OutOfOrderSequence { sent: 60, expected: 51 }));
    }

    #[test]
    fn a_place_held_at_the_cut_does_not_outlive_it() {
        let mut producers = Producers::default();
        producers.hold_place(&stamp(1, 0, 0), Offset(7), 0);
        assert_eq!(verdict(&producers, 0, 1), Err(AppendError::OutOfOrderSequence { sent: 1, expected: 0 }));
        assert_eq!(verdict(&producers.cut_at(Offset(7)), 0, 1), Ok(None));
    }

    #[test]
    fn sequences_wrap() {
        let mut producers = Producers::default();
        producers.note(&stamp(1, 0, i32::MAX), Offset(0), 0);
        assert_eq!(verdict(&producers, 0, 0), Ok(None));
    }

    #[test]
    fn a_flood_of_producers_pushes_out_the_quiet_ones_only() {
        let mut producers = Producers::default();
        for id in 2..3 * MAX_PRODUCERS as i64 {
            producers.note(&stamp(id, 0, 0), Offset(2 * id as u64), 0);
            producers.note(&stamp(1, 0, id as i32), Offset(2 * id as u64 + 1), 0);
            assert!(producers.by_id.len() <= MAX_PRODUCERS);
        }
        assert_eq!(producers.by_id[&1].batches.len(), REMEMBERED_BATCHES);
    }
}
