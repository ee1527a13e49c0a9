//! Frames: how a record batch is wrapped in the journal, in a segment and in the bucket.
//!
//! ```text
//! kind u8 | flags u8 | zero u16 | payload length u32 | base offset u64 | offset count u32 | append time i64 | CRC32C u32
//! ```
//! Integers are little-endian. The checksum covers the header before it and the payload, and so also the batch's base
//! offset and length, which the batch's own does not.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use firn_records::{Batch, Offset};

pub(crate) const FRAME_HEADER_BYTES: usize = 32;
const CHECKED_HEADER_BYTES: usize = 28;

/// The payload is one Kafka v2 record batch.
const RECORDS: u8 = 1;
/// The payload is zeros up to the end of a disk block.
const PADDING: u8 = 2;

/// A flag: the batch is followed by its annex.
const ANNEXED: u8 = 1;

#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum FrameError {
    #[error("a frame is cut short")]
    CutShort,
    #[error("a frame's checksum does not match")]
    Checksum,
    #[error("a frame has kind {kind} and flags {flags}, which this firn does not know: use a newer release")]
    Unknown { kind: u8, flags: u8 },
    #[error("a frame does not hold the record batch that its header describes")]
    Inconsistent,
    #[error("the frames do not hold the offsets that the index names")]
    Misplaced,
}

/// A record batch that has its offsets.
#[derive(Clone, Debug)]
pub struct Frame {
    pub batch: Batch,
    checksum: u32,
}

impl Frame {
    /// The batch's own CRC must have been checked.
    pub fn new(mut batch: Batch, append_time_ms: i64) -> Self {
        batch.set_append_time(append_time_ms);
        let mut frame = Self { batch, checksum: 0 };
        let mut start = [0; CHECKED_HEADER_BYTES + 16];
        start[..CHECKED_HEADER_BYTES].copy_from_slice(&frame.header()[..CHECKED_HEADER_BYTES]);
        start[CHECKED_HEADER_BYTES..].copy_from_slice(&frame.batch.prefix());
        frame.checksum = frame.batch.extend_checksum(firn_checksum::crc32c(&start));
        if let annex @ [_, ..] = frame.batch.raw_annex() {
            frame.checksum = firn_checksum::crc32c_append(frame.checksum, annex);
        }
        frame
    }

    pub fn append_time_ms(&self) -> i64 {
        self.batch.append_time_ms()
    }

    /// Covers all of the frame.
    pub fn checksum(&self) -> u32 {
        self.checksum
    }

    pub fn size_bytes(&self) -> usize {
        FRAME_HEADER_BYTES + self.batch.stored_bytes()
    }

    fn header(&self) -> [u8; FRAME_HEADER_BYTES] {
        let mut header = [0; FRAME_HEADER_BYTES];
        let mut rest = &mut header[..];
        rest.put_slice(&[RECORDS, if self.batch.raw_annex().is_empty() { 0 } else { ANNEXED }, 0, 0]);
        rest.put_u32_le(self.batch.stored_bytes() as u32);
        rest.put_u64_le(self.batch.base_offset().0);
        rest.put_u32_le(self.batch.offset_count());
        rest.put_i64_le(self.append_time_ms());
        rest.put_u32_le(self.checksum);
        header
    }

    /// Hands the frame's bytes to `put`, piece by piece.
    pub fn write(&self, mut put: impl FnMut(&[u8])) {
        put(&self.header());
        put(&self.batch.prefix());
        put(self.batch.body());
        if let annex @ [_, ..] = self.batch.raw_annex() {
            put(annex);
        }
    }

    /// Verifies the frame at the front of `bytes` and takes it off. `None` for padding. Nothing is copied.
    pub fn take(bytes: &mut Bytes) -> Result<Option<Frame>, FrameError> {
        let mut header = bytes.get(..FRAME_HEADER_BYTES).ok_or(FrameError::CutShort)?;
        let (kind, flags, _) = (header.get_u8(), header.get_u8(), header.get_u16_le());
        let end = FRAME_HEADER_BYTES + header.get_u32_le() as usize;
        let (base_offset, count) = (Offset(header.get_u64_le()), header.get_u32_le());
        let (append_time_ms, checksum) = (header.get_i64_le(), header.get_u32_le());
        let payload = bytes.get(FRAME_HEADER_BYTES..end).ok_or(FrameError::CutShort)?;
        if firn_checksum::crc32c_append(firn_checksum::crc32c(&bytes[..CHECKED_HEADER_BYTES]), payload) != checksum {
            return Err(FrameError::Checksum);
        }
        let frame = match (kind, flags) {
            (PADDING, 0) => None,
            (RECORDS, 0 | ANNEXED) => {
                let read = if flags == ANNEXED { Batch::from_stored_with_annex } else { Batch::from_stored };
                let batch = read(bytes.slice(FRAME_HEADER_BYTES..end)).ok();
                let batch = batch.filter(|batch| (batch.base_offset(), batch.offset_count()) == (base_offset, count));
                let mut batch = batch.ok_or(FrameError::Inconsistent)?;
                batch.set_append_time(append_time_ms);
                Some(Frame { batch, checksum })
            }
            _ => return Err(FrameError::Unknown { kind, flags }),
        };
        bytes.advance(end);
        Ok(frame)
    }
}

/// What a frame says of itself before its checksum has been looked at.
pub(crate) struct Claim {
    pub size_bytes: usize,
    /// The batch states the same size, so it holds whatever else is damaged.
    pub is_confirmed: bool,
    /// Where its batch ends. That much is its own whichever of the two lengths is damaged.
    pub least_bytes: usize,
}

impl Claim {
    /// A frame's header, and its batch's base offset and length.
    pub const BYTES: usize = FRAME_HEADER_BYTES + 12;

    /// `None` if no frame starts like `bytes`. So a damaged length does not make anyone read or hold much.
    pub fn of(mut bytes: &[u8]) -> Option<Self> {
        const MAX_ANNEX_BYTES: usize = 64 << 20;
        let &[kind @ (RECORDS | PADDING), flags @ (0 | ANNEXED), 0, 0] = bytes.first_chunk()? else { return None };
        let payload_bytes = bytes.get(4..)?.try_get_u32_le().ok()? as usize;
        let size_bytes = FRAME_HEADER_BYTES + payload_bytes;
        if kind == PADDING {
            let padding = Self { size_bytes, is_confirmed: false, least_bytes: FRAME_HEADER_BYTES };
            return (payload_bytes < firn_io::BLOCK_BYTES).then_some(padding);
        }
        bytes = bytes.get(Self::BYTES - 4..)?;
        let least_bytes = Self::BYTES + bytes.try_get_u32().ok()? as usize;
        let annex_bytes = size_bytes.checked_sub(least_bytes)?;
        let most_bytes = if flags == ANNEXED { MAX_ANNEX_BYTES } else { 0 };
        (annex_bytes <= most_bytes).then_some(Self { size_bytes, is_confirmed: annex_bytes == 0, least_bytes })
    }
}

/// Hands `put` a padding frame of `size_bytes` in all.
pub(crate) fn write_padding(size_bytes: usize, mut put: impl FnMut(&[u8])) {
    static ZEROS: [u8; firn_io::BLOCK_BYTES] = [0; firn_io::BLOCK_BYTES];
    let payload = &ZEROS[..size_bytes - FRAME_HEADER_BYTES];
    let mut header = [0; FRAME_HEADER_BYTES];
    header[0] = PADDING;
    header[4..8].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    let checksum = firn_checksum::crc32c_append(firn_checksum::crc32c(&header[..CHECKED_HEADER_BYTES]), payload);
    header[CHECKED_HEADER_BYTES..].copy_from_slice(&checksum.to_le_bytes());
    put(&header);
    put(payload);
}

/// A run of frames that has been checked, up to its first fault if it has one.
#[derive(Debug)]
pub struct Verified {
    pub frames: Vec<Frame>,
    /// The position of the fault within the run, and what it is.
    pub fault: Option<(usize, FrameError)>,
}

impl Verified {
    /// Checks every checksum in `bytes`, and that the frames rise within `offsets` and reach its end: a frame that is
    /// sound but belongs elsewhere must not be served either.
    pub fn check(mut bytes: Bytes, offsets: Range<Offset>) -> Self {
        let (length, mut reached, mut frames) = (bytes.len(), offsets.start, Vec::new());
        let fault = loop {
            let position = length - bytes.len();
            if bytes.is_empty() {
                break (reached != offsets.end).then_some((position, FrameError::Misplaced));
            }
            match Frame::take(&mut bytes) {
                Ok(None) => {}
                Ok(Some(frame)) if frame.batch.base_offset() >= reached && frame.batch.end_offset() <= offsets.end => {
                    reached = frame.batch.end_offset();
                    frames.push(frame);
                }
                Ok(Some(_)) => break Some((position, FrameError::Misplaced)),
                Err(error) => break Some((position, error)),
            }
        };
        Self { frames, fault }
    }

    /// The frames from the one that holds `offset`, or the first after it.
    pub fn from(&self, offset: Offset) -> &[Frame] {
        &self.frames[self.frames.partition_point(|frame| frame.batch.end_offset() <= offset)..]
    }
}

/// The batches of one read, up to a limit that the first one may exceed.
#[derive(Debug)]
pub struct Gathered {
    pub batches: Vec<Batch>,
    pub size_bytes: usize,
    max_bytes: usize,
}

impl Gathered {
    pub fn new(max_bytes: usize) -> Self {
        Self { batches: Vec::new(), size_bytes: 0, max_bytes }
    }

    /// Adds frames while they fit, and returns whether all did.
    pub fn extend<'a>(&mut self, frames: impl IntoIterator<Item = &'a Frame>) -> bool {
        frames.into_iter().all(|frame| {
            let fits = self.batches.is_empty() || self.size_bytes + frame.batch.stored_bytes() <= self.max_bytes;
            if fits {
                self.size_bytes += frame.batch.stored_bytes();
                self.batches.push(frame.batch.clone());
            }
            fits
        })
    }
}

#[cfg(test)]
mod tests {
    use firn_records::{Annex, BatchBuilder, Codec, Epoch};

    use super::*;

    fn frames(offsets: &[u64]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for &offset in offsets {
            let mut builder = BatchBuilder::new(Codec::None);
            builder.push(1, None, Some(b"value"), &[]);
            let mut batch = match offset % 2 {
                0 => Batch::from_stored(builder.finish()).unwrap(),
                _ => builder.finish_with(&Annex { metadata: b"more", ..Annex::default() }, 1),
            };
            batch.place(Offset(offset), Epoch(0));
            Frame::new(batch, 7).write(|piece| bytes.extend(piece));
            write_padding(40, |piece| bytes.extend(piece));
        }
        bytes
    }

    #[test]
    fn every_flipped_bit_is_noticed() {
        let bytes = frames(&[5, 6]);
        assert_eq!(Verified::check(bytes.clone().into(), Offset(5)..Offset(7)).fault, None);
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(Verified::check(damaged.into(), Offset(5)..Offset(7)).fault.is_some(), "bit {bit}");
        }
    }

    #[test]
    fn sound_frames_in_the_wrong_place_are_refused() {
        for offsets in [&[4, 6][..], &[5, 7], &[5], &[6, 5], &[]] {
            let fault = Verified::check(frames(offsets).into(), Offset(5)..Offset(7)).fault;
            assert_eq!(fault.map(|(_, error)| error), Some(FrameError::Misplaced), "{offsets:?}");
        }
    }
}
