//! The promises about one partition's records.

use std::collections::BTreeMap;
use std::ops::Range;

use firn_engine::Bounds;
use firn_io::wall_ms;
use firn_records::{Batch, PartitionId};

use super::record::{Record, Sent};
use super::retention::Retention;
use crate::rot::{Rot, is_local};
use crate::tally::{Event, note};

/// An idempotent producer, with one batch in flight. It outlives the node's processes.
#[derive(Clone, Default)]
pub struct Producer {
    pub id: Option<i64>,
    pub next_sequence: i32,
    pub is_busy: bool,
    pub unanswered: Option<Sent>,
    pub last: Option<Sent>,
}

#[derive(Clone, Default)]
pub struct Partition {
    pub retention: Retention,
    pub producer: Producer,
    /// Damage that has not been repaired.
    pub rot: Vec<Rot>,
    /// What a repair has given up.
    lost: Vec<Range<u64>>,
    /// By offset: every record that was acknowledged, or that a reader has seen.
    owed: BTreeMap<u64, Record>,
    /// By id: the records that were sent, and may or may not be there.
    doubtful: BTreeMap<u64, Record>,
    /// The highest that the node has told of. The start may go back in a crash, which loses nothing.
    start: u64,
    local: u64,
    pub offloaded_end: u64,
    pub end: u64,
}

impl Partition {
    pub fn send(&mut self, sent: &Sent) {
        self.doubtful.extend(sent.records.iter().map(|record| (record.id, *record)));
    }

    pub fn refuse(&mut self, sent: &Sent) {
        sent.records.iter().for_each(|record| _ = self.doubtful.remove(&record.id));
    }

    pub fn acknowledge(&mut self, id: PartitionId, sent: &Sent, base_offset: u64) {
        (base_offset..).zip(&sent.records).for_each(|(offset, record)| self.place(id, offset, *record));
    }

    /// A record has one offset, and an offset one record, for good.
    fn place(&mut self, id: PartitionId, offset: u64, record: Record) {
        match self.owed.insert(offset, record) {
            Some(owed) => assert_eq!(record, owed, "offset {offset} of {id} has another record than it had"),
            None => assert!(
                self.doubtful.remove(&record.id) == Some(record),
                "offset {offset} of {id} has a record that was refused, never sent, or is stored twice: {record:?}"
            ),
        }
        self.end = self.end.max(offset + 1);
    }

    /// `known_end` is [`Self::end`] as it was before the node was asked.
    pub fn see_bounds(&mut self, id: PartitionId, Bounds { start, local, end }: Bounds, known_end: u64) {
        assert!(end.0 >= known_end, "{id} ends at {end}, and records up to {known_end} were acknowledged or read");
        self.end = self.end.max(end.0);
        if start.0 > self.start {
            assert!(self.may_expire(self.start..start.0), "{id} starts at {start}, against {:?}", self.retention);
            note(Event::Expired, format_args!("{id} before {start}"));
            self.start = start.0;
        }
        if local.0 > self.local.max(start.0) {
            note(Event::Evicted, format_args!("{id} before {local}"));
            self.local = local.0;
        }
    }

    pub fn see_offloaded(&mut self, id: PartitionId, end: u64) {
        if end > self.offloaded_end {
            note(Event::Offloaded, format_args!("{id} before {end}"));
            self.offloaded_end = end;
        }
    }

    /// The partition has come back from the bucket with these offsets.
    pub fn restore(&mut self, id: PartitionId, Range { start, end }: Range<u64>) {
        let offloaded_end = std::mem::take(&mut self.offloaded_end);
        assert!(end >= offloaded_end || self.retention.drops_remote, "{id} is restored to {end}, not {offloaded_end}");
        assert!(start <= self.start || self.may_expire(self.start..start), "{id} is restored only from {start}");
        self.owed.split_off(&end);
        (self.start, self.local, self.end) = (self.start.clamp(start, end), end, end);
        self.retention.deleted_before = self.retention.deleted_before.min(end);
        self.rot.retain(|rot| !is_local(&rot.place));

        // A producer's state goes with its records.
        let offset_of = |sent: &Sent| self.owed.iter().find(|(_, it)| sent.records.contains(it)).map(|(at, _)| *at);
        self.producer.last.take_if(|last| offset_of(last).is_none_or(|offset| offset < start));
        self.producer.unanswered.take_if(|unanswered| offset_of(unanswered).is_some());
        self.producer.unanswered.clone().inspect(|unanswered| self.send(unanswered));
    }

    /// Returns where the damage ends.
    pub fn see_damage(&self, id: PartitionId, offset: u64, reason: &str) -> u64 {
        note(Event::DamagedRead, reason);
        let end = self.rot.iter().filter(|rot| rot.offsets.contains(&offset)).map(|rot| rot.offsets.end).min();
        end.unwrap_or_else(|| panic!("offset {offset} of {id} is sound, and cannot be read: {reason}"))
    }

    /// Only records of a segment that was itself damaged can be without a copy.
    pub fn give_up(&mut self, id: PartitionId, offsets: Range<u64>) {
        let covers = |rot: &Rot| rot.offsets.start <= offsets.start && offsets.end <= rot.offsets.end;
        assert!(self.rot.iter().any(|rot| rot.place.ends_with(".log") && covers(rot)), "{id} loses {offsets:?}");
        note(Event::GivenUp, format_args!("{id} {offsets:?}"));
        self.lost.push(offsets);
    }

    fn may_expire(&self, offsets: Range<u64>) -> bool {
        let Retention { ms, bytes, drops_remote, deleted_before, .. } = self.retention;
        let is_old = |record: &Record| ms.is_some_and(|ms| record.timestamp_ms < wall_ms() - ms);
        let is_due = |(&offset, record): (&u64, &Record)| {
            let rest = self.owed.range(offset + 1..).map(|(_, record)| record).chain(self.doubtful.values());
            offset < deleted_before
                || is_old(record)
                || self.may_be_compacted(offset, record)
                || bytes.is_some_and(|bytes| rest.map(Record::max_stored_bytes).sum::<u64>() >= bytes)
        };
        drops_remote || self.owed.range(offsets).all(is_due)
    }

    fn may_be_compacted(&self, offset: u64, record: &Record) -> bool {
        let Some(tombstone_ms) = self.retention.tombstone_ms else { return false };
        let later = || self.owed.range(offset + 1..).map(|(_, later)| later);
        let has_unseen = || offset + 1 + (later().count() as u64) < self.end;
        later().any(|later| later.key == record.key)
            || (record.value_bytes.is_none() && record.timestamp_ms <= wall_ms() - tombstone_ms)
            || (self.doubtful.values().any(|other| other.key == record.key) && has_unseen())
    }

    /// Checks what a read from `from` returned. Returns the records, and where the next read starts.
    pub fn see_batches(&mut self, id: PartitionId, from: u64, batches: &[Batch]) -> (Vec<(u64, Record)>, u64) {
        let (mut seen, mut next) = (Vec::new(), from);
        for batch in batches {
            assert!(batch.end_offset().0 > next, "a read of {id} at {next} went back to {}", batch.base_offset());
            assert!(batch.verify_crc().is_ok(), "offset {next} of {id} has other bytes than were written");
            let records = batch.records(usize::MAX).expect("a batch that was written can be decoded");
            for record in records.iter().filter(|record| record.offset.0 >= from) {
                let (offset, record) = (record.offset.0, Record::recognise(&record));
                self.see_gap(id, next..offset);
                self.place(id, offset, record);
                seen.push((offset, record));
                next = offset + 1;
            }
            self.see_gap(id, next..batch.end_offset().0);
            next = batch.end_offset().0;
        }
        (seen, next)
    }

    /// A tombstone may go, but never before the records that it deletes.
    pub fn see_last_of_each_key(&self, id: PartitionId, offsets: &BTreeMap<u8, u64>) {
        for (&key, &offset) in offsets {
            let later = self.owed.range(offset + 1..).find(|(_, record)| record.key == key);
            assert!(
                later.is_none() || offset < self.start || !self.lost.is_empty(),
                "offset {offset} of {id} has outlived {later:?}"
            );
        }
    }

    fn see_gap(&self, id: PartitionId, offsets: Range<u64>) {
        assert!(offsets.start <= offsets.end, "a read of {id} went back from {} to {}", offsets.start, offsets.end);
        for offset in offsets.filter(|offset| !self.lost.iter().any(|lost| lost.contains(offset))) {
            let is_compacted = match self.owed.get(&offset) {
                Some(record) => self.may_be_compacted(offset, record),
                None => self.retention.tombstone_ms.is_some(),
            };
            assert!(is_compacted, "a read of {id} passed over offset {offset}");
            note(Event::Compacted, offset);
        }
    }
}
