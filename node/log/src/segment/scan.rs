//! Reads a segment's file with nothing else to go by, and finds its frames again after damage: for a salvage and an
//! inspection. Where the segment's summary is known, [`crate::LocalFrames`] can tell more.

use std::ops::Range;

use bytes::{Buf, Bytes};
use firn_io::{Class, DiskError, File, yield_if_needed};

use crate::frame::{Claim, FRAME_HEADER_BYTES, Frame, FrameError};

const WINDOW_BYTES: u64 = 1 << 20;
/// A frame's header, and the base offset that its batch repeats.
const SIGNATURE_BYTES: usize = FRAME_HEADER_BYTES + 8;
/// A length beyond it is taken for damage, unless the frame's batch bears it out.
const CREDIBLE_FRAME_BYTES: u64 = 256 << 20;

pub(crate) struct Scan {
    file: File,
    size_bytes: u64,
    position: u64,
    /// From `position` on.
    window: Bytes,
}

/// The positions of a frame, of padding (`None`), or of a run of bytes that is neither.
pub(crate) type Scanned = (Range<u64>, Result<Option<Frame>, FrameError>);

impl Scan {
    pub async fn new(file: File, position: u64) -> Result<Self, DiskError> {
        Ok(Self { size_bytes: file.size().await?, file, position, window: Bytes::new() })
    }

    pub fn has_ended(&self) -> bool {
        self.position >= self.size_bytes
    }

    pub async fn next(&mut self) -> Result<Option<Scanned>, DiskError> {
        let start = self.position;
        if self.has_ended() {
            return Ok(None);
        }
        let found = self.take().await?;
        if found.is_err() {
            // A record's value can hold a frame, so the search leaves out what is known to belong to this one.
            let own_bytes = Claim::of(&self.window).map_or(1, |claim| claim.least_bytes);
            self.skip_to_signature(own_bytes).await?;
        }
        yield_if_needed().await;
        Ok(Some((start..self.position, found)))
    }

    async fn take(&mut self) -> Result<Result<Option<Frame>, FrameError>, DiskError> {
        self.fill(Claim::BYTES as u64).await?;
        let payload_bytes = self.window.get(4..8).map_or(0, |mut length| length.get_u32_le());
        let frame_bytes = FRAME_HEADER_BYTES as u64 + u64::from(payload_bytes);
        let is_credible = frame_bytes <= CREDIBLE_FRAME_BYTES || Claim::of(&self.window).is_some();
        if is_credible && frame_bytes <= self.size_bytes - self.position {
            self.fill(frame_bytes).await?;
        }
        let found = Frame::take(&mut self.window);
        if found.is_ok() {
            self.position += frame_bytes;
        }
        Ok(found)
    }

    async fn skip_to_signature(&mut self, mut skipped: usize) -> Result<(), DiskError> {
        let is_signature = |bytes: &[u8]| {
            matches!(bytes[..4], [1, 0 | 1, 0, 0]) && bytes[8..16].iter().eq(bytes[FRAME_HEADER_BYTES..].iter().rev())
        };
        loop {
            self.window.advance(skipped.min(self.window.len()));
            self.position = self.size_bytes.min(self.position + skipped as u64);
            self.fill(SIGNATURE_BYTES as u64).await?;
            skipped = match self.window.windows(SIGNATURE_BYTES).position(is_signature) {
                Some(0) => return Ok(()),
                Some(place) => place,
                None if self.window.len() >= SIGNATURE_BYTES => self.window.len() + 1 - SIGNATURE_BYTES,
                None => {
                    self.position = self.size_bytes;
                    return Ok(());
                }
            };
        }
    }

    /// Makes the window as long as `wanted_bytes`, if the file is.
    async fn fill(&mut self, wanted_bytes: u64) -> Result<(), DiskError> {
        if (self.window.len() as u64) < wanted_bytes.min(self.size_bytes - self.position) {
            let end = self.size_bytes.min(self.position + wanted_bytes.max(WINDOW_BYTES));
            self.window = self.file.read(self.position..end, Class::CatchUp).await?;
        }
        Ok(())
    }
}
