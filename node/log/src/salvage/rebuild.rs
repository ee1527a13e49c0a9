//! Makes of a partition's remains the entries that a checkpoint would write.

use std::ops::Range;

use firn_io::wall_ms;
use firn_records::{Epoch, Offset, PartitionId};

use super::Loss;
use super::remains::Remains;
use crate::frame::Frame;
use crate::journal::Entry;
use crate::partition::{Producers, State};
use crate::segment::{OpenSegment, SegmentId, Summary};
use crate::view::Stretch;

/// Lost commits may have begun segments, whose numbers Pulsar's clients have seen.
const NUMBERS_PASSED_OVER: u64 = 1024;

#[derive(Default)]
pub(super) struct Rebuilt {
    pub entries: Vec<Entry>,
    pub losses: Vec<Loss>,
}

struct Builder<'a> {
    id: PartitionId,
    epoch: Epoch,
    remains: &'a Remains,
    state: State,
    rebuilt: Rebuilt,
}

pub(super) fn rebuild(id: PartitionId, remains: &Remains, epoch: Epoch) -> Rebuilt {
    let Some(folder) = remains.folder.clone() else {
        let offsets = remains.local_offset..remains.end_offset;
        let losses = Vec::from_iter((!offsets.is_empty()).then_some(Loss { id, offsets, is_certain: true }));
        return Rebuilt { entries: Vec::new(), losses };
    };
    let mut builder = Builder { id, epoch, remains, state: State::new(folder), rebuilt: Rebuilt::default() };
    builder.seal_all();
    builder.append_all();
    builder.finish()
}

impl Builder<'_> {
    /// Of each segment the newest version whose file is there, or else the newest that is known.
    fn seal_all(&mut self) {
        let Remains { sealed, local_offset, open, offloaded, lost_since_state, .. } = self.remains;
        let mut versions = Vec::from_iter(sealed.values());
        let may_be_trimmed = *lost_since_state > 0;
        versions.sort_by_key(|(id, is_there)| (id.summary.base_offset, !is_there, u64::MAX - id.rewrites));
        self.state.next_offset = self.remains.state.as_ref().map_or(Offset(0), State::local_offset);
        for (id, is_there) in versions {
            if id.summary.base_offset < self.state.next_offset {
                continue;
            }
            self.reach(id.summary.base_offset);
            self.state.next_offset = id.summary.end_offset;
            let is_gone = may_be_trimmed && !is_there && self.state.sealed.is_empty();
            if id.summary.end_offset > *local_offset && !is_gone {
                self.seal(*id);
            }
        }
        self.reach(*local_offset);
        match (open, offloaded) {
            (Some(open), _) => self.reach(open.synced.summary.base_offset),
            (None, Some(offloaded)) => self.reach(offloaded.offsets.end),
            (None, None) => {}
        }
    }

    /// Segments that nothing is known of were given up if they are the oldest. Otherwise a check finds them missing.
    fn reach(&mut self, end_offset: Offset) {
        let base_offset = self.state.next_offset;
        if let Some(&before) = self.state.sealed.back().filter(|_| base_offset < end_offset) {
            let number = self.remains.number_at(base_offset);
            self.seal(SegmentId::original(Summary { number, base_offset, end_offset, size_bytes: 0, ..before }));
        }
        self.state.next_offset = base_offset.max(end_offset);
    }

    fn seal(&mut self, id: SegmentId) {
        self.state.seal(id.summary);
        if id.rewrites > 0 {
            self.state.replace(id);
        }
    }

    fn append_all(&mut self) {
        let (remains, base_offset) = (self.remains, self.state.next_offset);
        self.state.producers = remains.producers.1.clone();
        self.state.next_number = remains.number_at(base_offset);
        let found = remains.open.as_ref().filter(|open| open.synced.summary.base_offset == base_offset);
        if let Some(open) =
            found.map(|open| OpenSegment::load(open.store())).or_else(|| remains.stated_open(base_offset))
        {
            self.state.next_offset = open.synced.summary.end_offset;
            self.state.next_number.0 = open.number().0 + 1;
            self.state.open.push_back(open);
        }
        for (&follows, frame) in remains.frames.range(self.state.next_offset..) {
            self.lose(self.state.next_offset..follows, true);
            if follows == self.state.next_offset {
                self.append(frame.clone());
            }
        }
        self.lose(self.state.next_offset..remains.end_offset, true);
        self.lose(self.state.next_offset..Offset(self.state.next_offset.0 + remains.lost_since_end), false);
    }

    fn lose(&mut self, offsets: Range<Offset>, is_certain: bool) {
        if offsets.is_empty() {
            return;
        }
        self.rebuilt.losses.push(Loss { id: self.id, offsets: offsets.clone(), is_certain });
        let mut start = offsets.start;
        for end in self.remains.rolls.range(Offset(start.0 + 1)..offsets.end).copied().chain([offsets.end]) {
            let lost = Stretch::Lost { offsets: start..end, reason: String::new() };
            lost.into_frames(wall_ms(), self.epoch).into_iter().for_each(|frame| self.append(frame));
            start = end;
        }
        // A producer whose last batches are gone could not go on from where it is remembered.
        if offsets.end > self.remains.producers.0 {
            self.state.producers = Producers::default();
        }
    }

    fn append(&mut self, frame: Frame) {
        self.roll_if_due();
        let follows = self.state.next_offset;
        let unchanged = (follows < self.remains.producers.0).then(|| std::mem::take(&mut self.state.producers));
        self.state.admit(&frame);
        if let Some(producers) = unchanged {
            self.state.producers = producers;
        }
        self.rebuilt.entries.push(Entry::Append { partition: self.id, follows, frame });
    }

    fn roll_if_due(&mut self) {
        let offset = self.state.next_offset;
        if self.remains.rolls.contains(&offset) && self.state.active().is_some_and(|it| it.base_offset < offset) {
            self.state.roll();
        }
    }

    fn finish(mut self) -> Rebuilt {
        self.roll_if_due();
        let (remains, state) = (self.remains, &mut self.state);
        state.start_offset = remains.start_offset;
        if let Some(stated) = &remains.state {
            (state.cleaning, state.absorbed) = (stated.cleaning.clone(), stated.absorbed.clone());
            state.next_number = state.next_number.max(stated.next_number);
        }
        let local_offset = state.local_offset();
        if remains.lost_since_state > 0 {
            // What is in neither tier has expired, or the node would take the bucket's part of it for lost.
            let offloaded = remains.offloaded.as_ref().filter(|it| it.offsets.end >= local_offset);
            let oldest_offset = offloaded.map_or(local_offset, |it| it.offsets.start.min(local_offset));
            if !remains.keeps_start {
                state.start_offset = state.start_offset.max(oldest_offset);
            }
            state.roll();
            state.next_number.0 += NUMBERS_PASSED_OVER;
        }
        state.trim(state.start_offset, local_offset);
        self.rebuilt.entries.insert(0, Entry::State { partition: self.id, state: state.encode() });
        self.rebuilt
    }
}
