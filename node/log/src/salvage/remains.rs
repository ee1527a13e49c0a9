//! What is left of one partition. Each fact stands by itself, so that it holds whichever entries around it are lost.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use firn_records::Offset;

use super::Offloaded;
use crate::frame::Frame;
use crate::partition::{Producers, State};
use crate::segment::{OpenSegment, SegmentId, SegmentNumber};

#[derive(Default)]
pub(super) struct Remains {
    pub folder: Option<String>,
    /// The last one that a checkpoint wrote, with the compaction's progress since.
    pub state: Option<State>,
    pub start_offset: Offset,
    /// The segments that end by it have been given up.
    pub local_offset: Offset,
    /// The log reaches at least this far.
    pub end_offset: Offset,
    /// Sealed segments by base offset and rewrites, each with whether its file is there.
    pub sealed: BTreeMap<(Offset, u64), (SegmentId, bool)>,
    /// The segment that was being written, as far as its file can stay.
    pub open: Option<OpenSegment>,
    /// The newest segment file.
    pub last_path: Option<PathBuf>,
    /// Where segments are known to begin.
    pub rolls: BTreeSet<Offset>,
    /// A segment ended, and the offset of that is the one that the next append follows.
    pub is_roll_pending: bool,
    /// By base offset.
    pub frames: BTreeMap<Offset, Frame>,
    /// The newest producer state, and the offset that it is as of.
    pub producers: (Offset, Producers),
    pub offloaded: Option<Offloaded>,
    pub keeps_start: bool,
    /// The bytes of commits that are lost since the last state, and since the end was last known.
    pub lost_since_state: u64,
    pub lost_since_end: u64,
}

impl Remains {
    pub fn after_losing(lost_bytes: u64) -> Self {
        Self { lost_since_state: lost_bytes, lost_since_end: lost_bytes, ..Self::default() }
    }

    pub fn lose(&mut self, lost_bytes: u64) {
        self.lost_since_state += lost_bytes;
        self.lost_since_end += lost_bytes;
        self.is_roll_pending = false;
    }

    pub fn restate(&mut self, mut state: State) {
        let sealed = state.sealed.iter().map(|summary| state.id_of(summary));
        let closings = state.open.iter().filter_map(|open| open.closing.as_ref());
        *self = Self {
            folder: Some(state.folder.clone()),
            start_offset: state.start_offset,
            local_offset: state.local_offset(),
            end_offset: state.next_offset,
            sealed: sealed.map(|id| ((id.summary.base_offset, id.rewrites), (id, false))).collect(),
            rolls: closings.map(|closing| closing.end_offset).collect(),
            frames: self.frames.split_off(&state.synced_offset()),
            producers: (state.next_offset, std::mem::take(&mut state.producers)),
            ..Self::default()
        };
        self.state = Some(state);
    }

    pub fn append(&mut self, follows: Offset, frame: Frame) {
        if std::mem::take(&mut self.is_roll_pending) {
            self.rolls.insert(follows);
        }
        self.end_offset = self.end_offset.max(frame.batch.end_offset());
        self.lost_since_end = 0;
        self.frames.insert(follows, frame);
    }

    pub fn roll(&mut self) {
        match self.lost_since_end {
            0 => _ = self.rolls.insert(self.end_offset),
            _ => self.is_roll_pending = true,
        }
    }

    pub fn seal(&mut self, id: SegmentId) {
        let end_offset = id.summary.end_offset;
        self.end_offset = self.end_offset.max(end_offset);
        self.frames = self.frames.split_off(&end_offset);
        self.sealed.insert((id.summary.base_offset, id.rewrites), (id, false));
    }

    pub fn trim(&mut self, start_offset: Offset, local_offset: Offset) {
        self.start_offset = self.start_offset.max(start_offset);
        self.end_offset = self.end_offset.max(start_offset);
        self.local_offset = self.local_offset.max(local_offset);
    }

    /// Whether a file may tell of records up to `end_offset`. Past an end that is certain, they were never acknowledged.
    pub fn admits(&self, end_offset: Offset) -> bool {
        self.lost_since_end > 0 || end_offset <= self.end_offset
    }

    /// The open segment that the last state has at `base_offset`, as far as it was synced.
    pub fn stated_open(&self, base_offset: Offset) -> Option<OpenSegment> {
        let open = self.state.as_ref()?.open.iter().find(|open| open.synced.summary.base_offset == base_offset)?;
        Some(OpenSegment { closing: None, ..OpenSegment::load(open.store()) })
    }

    /// The lowest number that no segment before `offset` is known to have had.
    pub fn number_at(&self, offset: Offset) -> SegmentNumber {
        let sealed = self.sealed.values().map(|(id, _)| &id.summary);
        let stated = self.state.iter().flat_map(State::summaries);
        let before = sealed.chain(stated).filter(|summary| summary.base_offset < offset);
        let state = self.state.iter().filter(|state| state.next_offset <= offset).map(|state| state.next_number);
        let offloaded = self.offloaded.iter().filter(|it| it.offsets.end <= offset).map(|it| it.next_number);
        let known = before.map(|summary| SegmentNumber(summary.number.0 + 1)).chain(state).chain(offloaded);
        known.max().unwrap_or_default()
    }
}
