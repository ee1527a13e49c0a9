//! Turns the bytes of a segment's file into stretches, and finds its way back to the frames after damage. No I/O.

use std::mem::take;

use bytes::{Buf, Bytes};
use firn_records::{Offset, PartitionId};

use crate::frame::Claim;
use crate::segment::{self, Extent, HEADER_BYTES, Index, IndexFile, Progress};
use crate::{Frame, FrameError, Stretch, Summary};

/// The default stands in while the real one is on a helper thread.
#[derive(Default)]
pub(super) struct Scanner {
    header: Bytes,
    summary: Option<Summary>,
    pub end_position: u64,
    /// Those of the stored index. A frame is known to start where each does.
    extents: Vec<Extent>,
    /// The bytes from `position` on: in one piece, and then those that came while a frame was incomplete.
    bytes: Bytes,
    later: Vec<Bytes>,
    position: u64,
    received_position: u64,
    wanted_position: u64,
    /// No frame is known to start at `position`.
    is_adrift: bool,
    /// The first thing that was wrong since the last sound frame.
    damage: Option<String>,
    pub flaw: Option<String>,
    has_lost: bool,
    pub is_done: bool,
    /// Of the sound frames so far.
    reached: Offset,
    sound_position: u64,
    sound_bytes: u64,
    last_append_ms: i64,
    index: Index,
    stretches: Vec<Stretch>,
}

impl Scanner {
    pub fn new(id: PartitionId, summary: Summary, end_position: u64, index: Option<&IndexFile>) -> Self {
        Self {
            header: segment::header(id, &summary),
            summary: Some(summary),
            end_position,
            extents: index.into_iter().flat_map(|index| index.extents(summary.base_offset)).collect(),
            wanted_position: HEADER_BYTES,
            reached: summary.base_offset,
            last_append_ms: summary.first_append_ms.min(summary.last_append_ms),
            ..Self::default()
        }
    }

    fn summary(&self) -> Summary {
        self.summary.expect("the stand-in is never used")
    }

    /// Takes the file's next bytes.
    pub fn scan(&mut self, bytes: Bytes) -> Vec<Stretch> {
        self.received_position += bytes.len() as u64;
        self.later.push(bytes);
        if self.received_position >= self.wanted_position.min(self.end_position) {
            let mut pieces = take(&mut self.later);
            pieces.insert(0, take(&mut self.bytes));
            pieces.retain(|piece| !piece.is_empty());
            self.bytes = if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() };
            if self.position == 0 && self.end_position > 0 {
                self.take_header();
            }
            while self.position < self.end_position && self.step().is_some() {}
            if self.position == self.end_position {
                self.finish();
            }
        }
        take(&mut self.stretches)
    }

    fn take_header(&mut self) {
        if !self.bytes.starts_with(&self.header) {
            if segment::is_header(&self.bytes) {
                self.note_damage("the file is another segment's".into());
                self.position = self.end_position;
                return;
            }
            self.flaw = Some("its header is damaged".into());
        }
        self.advance(self.bytes.len().min(HEADER_BYTES as usize));
    }

    /// `None` until that many bytes have come, or all that there are.
    fn want(&mut self, size_bytes: usize) -> Option<()> {
        self.wanted_position = self.end_position.min(self.position + size_bytes as u64);
        (self.received_position >= self.wanted_position).then_some(())
    }

    fn advance(&mut self, size_bytes: usize) {
        self.bytes.advance(size_bytes);
        self.position += size_bytes as u64;
    }

    /// Moves on by a frame or by a byte. `None` if that takes more bytes.
    fn step(&mut self) -> Option<()> {
        self.want(Claim::BYTES)?;
        let Some(claim) = Claim::of(&self.bytes) else {
            self.drift("a frame's header is damaged");
            return Some(());
        };
        if self.position + claim.size_bytes as u64 > self.end_position {
            self.drift(FrameError::CutShort);
            return Some(());
        }
        self.want(claim.size_bytes)?;
        let is_adrift = self.is_adrift && self.extent().is_none_or(|extent| extent.positions.start != self.position);
        match Frame::take(&mut self.bytes.clone()) {
            Ok(Some(frame)) if self.belongs(&frame, is_adrift) => self.accept(frame),
            Ok(None) if !is_adrift => self.sound_position = self.position + claim.size_bytes as u64,
            outcome => {
                let error = outcome.err().unwrap_or(FrameError::Misplaced);
                if is_adrift || !claim.is_confirmed {
                    self.drift(error);
                    return Some(());
                }
                self.note_damage(format!("{error}, at byte {}", self.position));
            }
        }
        self.is_adrift = false;
        self.advance(claim.size_bytes);
        Some(())
    }

    fn drift(&mut self, reason: impl std::fmt::Display) {
        if self.damage.is_none() {
            self.note_damage(format!("{reason}, at byte {}", self.position));
        }
        self.is_adrift = true;
        self.advance(1);
    }

    pub fn note_damage(&mut self, reason: String) {
        self.damage.get_or_insert(reason);
    }

    fn extent(&self) -> Option<&Extent> {
        self.extents.get(self.extents.partition_point(|extent| extent.positions.end <= self.position))
    }

    /// A record's value can hold a frame, as when segments are themselves stored in a topic. So one that is come upon
    /// by searching must also fit the time and the extent.
    fn belongs(&self, frame: &Frame, is_adrift: bool) -> bool {
        let (summary, batch) = (self.summary(), &frame.batch);
        let lies_in = |start, end| batch.base_offset() >= start && batch.end_offset() <= end;
        let fits = || {
            (self.last_append_ms..=summary.last_append_ms.max(summary.first_append_ms))
                .contains(&frame.append_time_ms())
                && self.extent().is_none_or(|extent| lies_in(extent.offsets.start, extent.offsets.end))
        };
        lies_in(self.reached, summary.end_offset) && (!is_adrift || fits())
    }

    fn accept(&mut self, frame: Frame) {
        self.end_damage(frame.batch.base_offset());
        self.index.note(self.reached, self.position, frame.batch.max_timestamp_ms());
        self.sound_bytes += frame.size_bytes() as u64;
        self.sound_position = self.position + frame.size_bytes() as u64;
        self.last_append_ms = frame.append_time_ms();
        let start = std::mem::replace(&mut self.reached, frame.batch.end_offset());
        match self.stretches.last_mut() {
            Some(Stretch::Sound { offsets, frames }) => {
                offsets.end = self.reached;
                frames.push(frame);
            }
            _ => self.stretches.push(Stretch::Sound { offsets: start..self.reached, frames: vec![frame] }),
        }
    }

    fn end_damage(&mut self, offset: Offset) {
        let Some(reason) = self.damage.take() else { return };
        if offset > self.reached {
            self.stretches.push(Stretch::Lost { offsets: self.reached..offset, reason });
            (self.reached, self.has_lost) = (offset, true);
        } else if self.end_position > 0 {
            self.flaw.get_or_insert(reason);
        }
    }

    fn finish(&mut self) {
        let Summary { end_offset, size_bytes, .. } = self.summary();
        if self.reached < end_offset {
            self.note_damage(format!("its frames end early, at byte {}", self.position));
        }
        self.end_damage(end_offset);
        if !self.has_lost && self.sound_bytes != size_bytes {
            self.flaw.get_or_insert(format!("its frames have {} bytes and should have {size_bytes}", self.sound_bytes));
        }
        self.is_done = true;
    }

    /// Whether the frames are all there, and `stored` is not their index. Its timestamps may be too high after a replay.
    pub fn refutes(&self, stored: &IndexFile) -> bool {
        let Progress { summary, end_position } = stored.progress;
        let found: Vec<_> = self.index.extents(summary.base_offset, (summary.end_offset, end_position)).collect();
        let agrees = |(found, stored): (&Extent, &Extent)| {
            (&found.offsets, &found.positions) == (&stored.offsets, &stored.positions)
                && found.max_timestamp_ms <= stored.max_timestamp_ms
        };
        let is_same = found.len() == self.extents.len() && found.iter().zip(&self.extents).all(agrees);
        !self.has_lost && !is_same
    }

    pub fn into_index(self, producers: Vec<u8>) -> IndexFile {
        let progress = Progress { summary: self.summary(), end_position: self.sound_position };
        IndexFile { progress, index: self.index, producers }
    }
}
