//! A partition's newest frames, in memory. A frame stays until the tail cache has released it and the segment's file
//! holds it, so whatever is older can be read from the disk.

use std::collections::VecDeque;
use std::ops::Range;

use firn_records::Offset;

use crate::frame::{Frame, write_padding};
use crate::segment::SegmentNumber;

/// The bookkeeping of one frame, here and in the tail cache, with the slack of their queues.
pub(crate) const OVERHEAD_BYTES: usize = 2 * (size_of::<Placed>() + 16);

#[derive(Debug)]
pub(crate) struct Placed {
    pub frame: Frame,
    /// The end of the frame before it.
    pub follows: Offset,
    pub segment: SegmentNumber,
    pub position: u64,
    pub padding_bytes: u16,
}

impl Placed {
    fn end_position(&self) -> u64 {
        self.position + self.frame.size_bytes() as u64 + u64::from(self.padding_bytes)
    }

    fn memory_bytes(&self) -> usize {
        self.frame.size_bytes() + OVERHEAD_BYTES
    }
}

#[derive(Debug, Default)]
pub(crate) struct Tail {
    frames: VecDeque<Placed>,
    /// How many at the front the file holds.
    written: usize,
    /// How many at the front the tail cache has released. One of the two counts is always zero.
    released: usize,
    unwritten_bytes: usize,
}

impl Tail {
    pub fn push(&mut self, placed: Placed) {
        self.unwritten_bytes += placed.memory_bytes();
        self.frames.push_back(placed);
    }

    pub fn first(&self) -> Option<&Placed> {
        self.frames.front()
    }

    /// The memory that only a write can free.
    pub fn unwritten_bytes(&self) -> usize {
        self.unwritten_bytes
    }

    /// From the frame that holds `offset`, or the first after it.
    pub fn from(&self, offset: Offset) -> impl Iterator<Item = &Placed> {
        self.frames.range(self.frames.partition_point(|placed| placed.frame.batch.end_offset() <= offset)..)
    }

    /// Puts padding after the last frame of `segment`, which ends off a block boundary and so is not written yet.
    pub fn pad(&mut self, segment: SegmentNumber, padding_bytes: u64) {
        let last = self.frames.partition_point(|placed| placed.segment <= segment) - 1;
        self.frames[last].padding_bytes = padding_bytes as u16;
    }

    /// The tail cache lets go of its oldest frame here. If that must stay, it is copied, so that it does not keep the
    /// whole request that it came in.
    pub fn release(&mut self) {
        if self.written == 0 {
            self.frames[self.released].frame.batch.detach();
        }
        self.released += 1;
        self.drop_finished();
    }

    /// The file of `segment`, the oldest with unwritten frames, now reaches `position`.
    pub fn wrote(&mut self, segment: SegmentNumber, position: u64) {
        let is_written = |placed: &&Placed| placed.segment == segment && placed.end_position() <= position;
        while let Some(placed) = self.frames.get(self.written).filter(is_written) {
            self.unwritten_bytes -= placed.memory_bytes();
            self.written += 1;
        }
        self.drop_finished();
    }

    fn drop_finished(&mut self) {
        let finished = self.written.min(self.released);
        self.frames.drain(..finished);
        self.written -= finished;
        self.released -= finished;
        if self.frames.capacity() > 3 * self.frames.len() + 4 {
            self.frames.shrink_to(self.frames.len() * 3 / 2);
        }
    }

    /// Hands `put` the bytes of the next write: `range` of the file of the oldest segment with unwritten frames.
    pub fn write(&self, range: Range<u64>, mut put: impl FnMut(&[u8])) {
        for placed in self.frames.range(self.written..) {
            let mut position = placed.position;
            let mut clip = |piece: &[u8]| {
                let end = position + piece.len() as u64;
                let place = |at: u64| (at.clamp(position, end) - position) as usize;
                put(&piece[place(range.start)..place(range.end)]);
                position = end;
            };
            placed.frame.write(&mut clip);
            if placed.padding_bytes > 0 {
                write_padding(placed.padding_bytes.into(), &mut clip);
            }
            if position >= range.end {
                return;
            }
        }
    }
}
