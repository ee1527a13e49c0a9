//! The state machine of a partition. Live appends and replay drive the same transitions, and neither does I/O here.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_records::Offset;

use super::ledgers::MAX_ABSORBED;
use super::producers::Producers;
use super::tail::{Placed, Tail};
use crate::compaction::{Cleaning, Cleanliness};
use crate::frame::Frame;
use crate::segment::{OpenSegment, SegmentId, SegmentNumber, StoredOffset, StoredOpenSegment, Summary};

/// A checkpoint copies a tail up to this size forward in the journal, rather than pay for a sync.
const SHORT_TAIL_BYTES: u64 = 64 << 10;

const BOUNDS: Tag = Tag(1);
const SEALED: Tag = Tag(2);
const OPEN: Tag = Tag(3);
const PRODUCERS: Tag = Tag(4);
const COMPACTION: Tag = Tag(5);
const ABSORBED: Tag = Tag(6);
const FORMAT: Format = Format {
    name: "partition state",
    magic: *b"FIRNPART",
    version: 1,
    tags: &[BOUNDS, SEALED, OPEN, PRODUCERS, COMPACTION, ABSORBED],
};

#[derive(rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
struct StoredBounds {
    folder: String,
    #[rkyv(with = StoredOffset)]
    start_offset: Offset,
    #[rkyv(with = StoredOffset)]
    next_offset: Offset,
    next_number: SegmentNumber,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    /// Under the data directory's `topics`.
    pub folder: String,
    /// Nothing before it is served, from either tier.
    pub start_offset: Offset,
    /// What the next record gets.
    pub next_offset: Offset,
    /// Readers see up to here.
    pub durable_offset: Offset,
    pub next_number: SegmentNumber,
    pub sealed: VecDeque<Summary>,
    sealed_bytes: u64,
    /// Oldest first. All but the last are closed, and only the first is ever written to the disk.
    pub open: VecDeque<OpenSegment>,
    pub producers: Producers,
    pub tail: Tail,
    /// The tail's frames before it are those of segments that have been replaced.
    pub replaced_offset: Offset,
    /// Of the sealed segments that compaction wrote.
    rewrites: BTreeMap<SegmentNumber, u64>,
    pub cleaning: Cleaning,
    /// The segments that were merged into the ones before them, with their base offsets, oldest first.
    pub absorbed: Vec<(SegmentNumber, u64)>,
    /// The [owners](SegmentId::owner) of files on their way in or out: drafts, and what is about to be removed.
    pub passing: BTreeSet<(Offset, u64)>,
}

impl State {
    pub fn new(folder: String) -> Self {
        Self { folder, ..Self::default() }
    }

    /// With no local segment. `offsets` are those that another tier serves.
    pub fn resumed(
        folder: String,
        offsets: Range<Offset>,
        next_number: SegmentNumber,
        producers: Vec<u8>,
    ) -> Result<Self, FormatError> {
        let Range { start: start_offset, end } = offsets;
        let producers = Producers::decode(producers)?.cut_at(end);
        Ok(Self { start_offset, next_offset: end, durable_offset: end, next_number, producers, ..Self::new(folder) })
    }

    pub fn encode(&self) -> Bytes {
        let Self { start_offset, next_offset, next_number, .. } = *self;
        let bounds = StoredBounds { folder: self.folder.clone(), start_offset, next_offset, next_number };
        let writer = FORMAT.writer().required(BOUNDS, &bounds);
        let writer = writer.required(SEALED, &Vec::from_iter(self.sealed.iter().copied()));
        let writer = writer.required(OPEN, &Vec::from_iter(self.open.iter().map(OpenSegment::store)));
        let writer = writer.required(PRODUCERS, &self.producers.encode());
        if self.rewrites.is_empty() && self.cleaning == Cleaning::default() {
            return writer.finish();
        }
        let writer = writer.required(COMPACTION, &(Vec::from_iter(self.rewrites.clone()), self.cleaning.clone()));
        writer.required(ABSORBED, &self.absorbed).finish()
    }

    /// The frames from [`Self::placed_offset`] on have yet to be [placed](Self::place) again.
    pub fn decode(bytes: &Bytes) -> Result<Self, FormatError> {
        let reader = FORMAT.read(bytes)?;
        let StoredBounds { folder, start_offset, next_offset, next_number } = reader.get(BOUNDS)?;
        let sealed: Vec<Summary> = reader.get(SEALED)?;
        let open: Vec<StoredOpenSegment> = reader.get(OPEN)?;
        let (rewrites, cleaning): (Vec<(SegmentNumber, u64)>, Cleaning) = reader.find(COMPACTION)?.unwrap_or_default();
        Ok(Self {
            folder,
            start_offset,
            next_offset,
            durable_offset: next_offset,
            next_number,
            sealed_bytes: sealed.iter().map(|summary| summary.size_bytes).sum(),
            sealed: sealed.into(),
            open: open.into_iter().map(OpenSegment::load).collect(),
            producers: Producers::decode(reader.get(PRODUCERS)?)?,
            tail: Tail::default(),
            replaced_offset: Offset(0),
            rewrites: rewrites.into_iter().collect(),
            cleaning,
            absorbed: reader.find(ABSORBED)?.unwrap_or_default(),
            passing: BTreeSet::new(),
        })
    }

    /// The segment that takes appends, if there is one yet.
    pub fn active(&self) -> Option<&Summary> {
        self.open.back().filter(|last| last.closing.is_none()).map(|last| &last.placed.summary)
    }

    /// Every local segment, oldest first.
    pub fn summaries(&self) -> impl Iterator<Item = &Summary> {
        self.sealed.iter().chain(self.open.iter().map(|segment| &segment.placed.summary))
    }

    pub fn ids(&self) -> impl Iterator<Item = SegmentId> {
        self.summaries().map(|summary| self.id_of(summary))
    }

    /// The version that a segment has now.
    pub fn id_of(&self, summary: &Summary) -> SegmentId {
        SegmentId { summary: *summary, rewrites: self.rewrites.get(&summary.number).copied().unwrap_or(0) }
    }

    /// Whether this version of a segment has been neither trimmed nor replaced.
    pub fn holds(&self, segment: &SegmentId) -> bool {
        let number = segment.summary.number;
        let is_there = self.sealed.binary_search_by_key(&number, |summary| summary.number).is_ok()
            || self.open.iter().any(|open| open.number() == number);
        is_there && self.id_of(&segment.summary).rewrites == segment.rewrites
    }

    pub fn cleanliness(&self) -> Cleanliness {
        self.cleaning.cleanliness(self.start_offset, self.sealed_bytes)
    }

    pub fn local_offset(&self) -> Offset {
        self.summaries().next().map_or(self.next_offset, |first| first.base_offset)
    }

    pub fn local_bytes(&self) -> u64 {
        self.sealed_bytes + self.open.iter().map(|segment| segment.placed.summary.size_bytes).sum::<u64>()
    }

    /// Segment files hold everything before it durably.
    pub fn synced_offset(&self) -> Offset {
        self.open.front().map_or(self.next_offset, |first| first.synced.summary.end_offset)
    }

    /// Equal to `next_offset`, except during replay.
    pub fn placed_offset(&self) -> Offset {
        let filling = self.open.iter().find(|segment| !segment.is_complete());
        filling.map_or(self.next_offset, |segment| segment.placed.summary.end_offset)
    }

    /// All that is not synced is in memory, and cheaper to copy than to sync.
    pub fn has_short_tail(&self) -> bool {
        self.open.front().is_none_or(|first| {
            let is_unwritten = first.written_position == first.synced.end_position;
            first.closing.is_none() && is_unwritten && first.unwritten_bytes() <= SHORT_TAIL_BYTES
        })
    }

    /// The first half of an append: the frame becomes part of the log.
    pub fn admit(&mut self, frame: &Frame) {
        if self.active().is_none() {
            // Most partitions only ever have one.
            self.open.reserve_exact(1);
            self.open.push_back(OpenSegment::new(self.next_number, self.next_offset, frame.append_time_ms()));
            self.next_number.0 += 1;
        }
        self.producers.note_frame(frame);
        self.next_offset = frame.batch.end_offset();
    }

    /// The second half: it gets its position in a segment. Replay does this in a pass of its own.
    pub fn place(&mut self, frame: Frame) {
        let segment = self.open.iter_mut().find(|segment| !segment.is_complete()).expect("the frame was admitted");
        let follows = segment.placed.summary.end_offset;
        let position = segment.place(&frame);
        self.tail.push(Placed { frame, follows, segment: segment.number(), position, padding_bytes: 0 });
    }

    /// Closes the active segment. The next append opens another.
    pub fn roll(&mut self) {
        if let Some(active) = self.open.back_mut().filter(|last| last.closing.is_none()) {
            active.close(self.next_offset, self.producers.encode());
        }
    }

    /// Pads the first open segment, so that all its frames can be written.
    pub fn pad(&mut self) {
        let Some(first) = self.open.front_mut() else { return };
        match first.pad() {
            0 => {}
            padding_bytes => self.tail.pad(first.number(), padding_bytes),
        }
    }

    /// The first open segment and its index are durable.
    pub fn seal(&mut self, summary: Summary) {
        self.open.pop_front();
        self.sealed_bytes += summary.size_bytes;
        self.sealed.push_back(summary);
    }

    /// Lets go of everything, as if it had all expired, and returns it.
    pub fn empty(&mut self) -> State {
        let end = self.next_offset;
        std::mem::replace(self, Self { start_offset: end, next_offset: end, durable_offset: end, ..Self::default() })
    }

    /// Moves the start of the log, and drops the sealed segments that end by `local_offset`.
    pub fn trim(&mut self, start_offset: Offset, local_offset: Offset) -> Vec<SegmentId> {
        self.start_offset = self.start_offset.max(start_offset);
        let dropped = self.take_sealed(0..self.sealed.partition_point(|summary| summary.end_offset <= local_offset));
        let local_offset = self.local_offset();
        self.absorbed.retain(|(_, base)| *base > local_offset.0);
        dropped
    }

    /// Puts `new` in the place of the sealed segments that have exactly its offsets, if there are such.
    pub fn replace(&mut self, new: SegmentId) -> Option<Vec<SegmentId>> {
        let first = self.sealed.binary_search_by_key(&new.summary.base_offset, |summary| summary.base_offset).ok()?;
        let last = self.sealed.binary_search_by_key(&new.summary.end_offset, |summary| summary.end_offset).ok()?;
        let replaced = self.take_sealed(first..last + 1);
        self.absorbed.extend(replaced[1..].iter().map(|old| (old.summary.number, old.summary.base_offset.0)));
        self.absorbed.sort_unstable();
        self.absorbed.drain(..self.absorbed.len().saturating_sub(MAX_ABSORBED));
        self.sealed.insert(first, new.summary);
        self.sealed_bytes += new.summary.size_bytes;
        self.rewrites.insert(new.summary.number, new.rewrites);
        self.replaced_offset = self.replaced_offset.max(new.summary.end_offset);
        Some(replaced)
    }

    fn take_sealed(&mut self, places: Range<usize>) -> Vec<SegmentId> {
        let take = |summary: Summary| {
            self.sealed_bytes -= summary.size_bytes;
            let id = SegmentId { summary, rewrites: self.rewrites.remove(&summary.number).unwrap_or(0) };
            self.passing.insert(id.owner());
            id
        };
        self.sealed.drain(places).map(take).collect()
    }
}
