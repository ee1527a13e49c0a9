//! Fills the parts of a `.log` object, one after the other.
//!
//! What a chunk takes in the bucket is known only once it is compressed. So a part is filled in waves, each of which
//! reads no more than the part still lacks; without compression the first wave fills it. Then its chunks have their
//! positions, and it is encrypted and sent while the next one is filled.

use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;
use firn_io::{Lease, Permits, off_shard};
use firn_log::{Extent, SealedSegment};

use super::upload::{READ_BYTES, unsound};
use crate::format::Chunk;
use crate::keys::{DataKey, TAG_BYTES};
use crate::requests::each_to_its_end;
use crate::{Compression, Tier, TierError};

/// Verified bytes, ready to send.
pub(super) struct Part {
    pub number: u32,
    pub pieces: Vec<Bytes>,
    pub chunks: Vec<Chunk>,
    _leases: [Lease; 2],
}

/// The chunks of one read.
struct Run {
    chunks: Vec<Chunk>,
    /// The bytes as they were read, or else an allocation for each chunk.
    pieces: Vec<Bytes>,
}

pub(super) struct Parts<'a> {
    tier: &'a Tier,
    segment: &'a SealedSegment,
    header: Bytes,
    key: Option<Arc<DataKey>>,
    part_bytes: usize,
    /// Held while a part is filled.
    turn: Permits,
    unread: Cell<&'a [Extent]>,
    /// Of the next chunk. It only rises, so no nonce comes twice.
    position: Cell<u64>,
    filled_parts: Cell<u32>,
}

impl<'a> Parts<'a> {
    /// `extents` are all of the segment's, and `key` has encrypted no chunk yet.
    pub fn new(
        tier: &'a Tier,
        segment: &'a SealedSegment,
        extents: &'a [Extent],
        header: Bytes,
        key: Option<Arc<DataKey>>,
    ) -> Self {
        let (part_bytes, position) = (tier.uploads.part_bytes(extents), Cell::new(header.len() as u64));
        let (turn, unread) = (Permits::new(1), Cell::new(extents));
        Self { tier, segment, header, key, part_bytes, turn, unread, position, filled_parts: Cell::new(0) }
    }

    pub fn has_more(&self) -> bool {
        !self.unread.get().is_empty()
    }

    /// Calls may overlap. `None` after the last part, and after a failure.
    pub async fn next(&self) -> Result<Option<Part>, TierError> {
        let turn = self.turn.acquire(1).await;
        if !self.has_more() {
            return Ok(None);
        }
        let limits = &self.tier.uploads;
        // The memory is taken all at once, or half-filled parts could wait for each other's.
        let memory_bytes = size_bytes(leading(self.unread.get(), self.part_bytes));
        let (request, mut memory) = (limits.requests.acquire(1).await, limits.memory.acquire(memory_bytes).await);
        let runs = self.fill(&mut memory).await.inspect_err(|_| self.unread.set(&[]))?;
        let number = self.filled_parts.get() + 1;
        self.filled_parts.set(number);
        drop(turn);

        let pieces = Vec::from_iter((number == 1).then(|| self.header.clone()));
        let mut part = Part { number, pieces, chunks: Vec::new(), _leases: [request, memory] };
        for mut run in runs {
            if let Some(key) = self.key.clone() {
                run = off_shard(move || run.encrypted(&key)).await;
            }
            part.pieces.extend(run.pieces);
            part.chunks.extend(run.chunks);
        }
        Ok(Some(part))
    }

    async fn fill(&self, memory: &mut Lease) -> Result<Vec<Run>, TierError> {
        let tag_bytes = if self.key.is_some() { TAG_BYTES as u64 } else { 0 };
        let (mut runs, mut filled_bytes) = (Vec::new(), 0);
        while filled_bytes < self.part_bytes && self.has_more() {
            let wave = leading(self.unread.get(), self.part_bytes - filled_bytes);
            memory.resize(memory.amount().max(filled_bytes + size_bytes(wave)));
            let reads = split(wave, READ_BYTES).map(|extents| self.read(extents));
            for mut run in each_to_its_end(reads, self.tier.uploads.concurrency()).await? {
                for chunk in &mut run.chunks {
                    chunk.position = self.position.get();
                    self.position.set(chunk.positions().end + tag_bytes);
                    filled_bytes += chunk.stored_bytes as usize;
                }
                runs.push(run);
            }
            self.unread.set(&self.unread.get()[wave.len()..]);
        }
        memory.resize(filled_bytes);
        Ok(runs)
    }

    async fn read(&self, extents: &[Extent]) -> Result<Run, TierError> {
        let bytes = self.segment.read(extents[0].positions.start..extents[extents.len() - 1].positions.end).await?;
        let settings = &self.tier.settings;
        let level = (settings.compression == Compression::Zstd).then_some(settings.zstd_level);
        let _turn = if level.is_some() { Some(self.tier.uploads.compressions.acquire(1).await) } else { None };
        let (extents, will_encrypt) = (extents.to_vec(), self.key.is_some());
        let run = off_shard(move || Run::pack(&extents, bytes, level, will_encrypt)).await;
        run.map_err(|reason| unsound(self.segment, reason))
    }
}

impl Run {
    /// Verifies and compresses. The chunks have no positions yet.
    fn pack(extents: &[Extent], bytes: Bytes, level: Option<i32>, will_encrypt: bool) -> Result<Self, String> {
        let (mut rest, mut chunks, mut forms) = (bytes.clone(), Vec::new(), Vec::new());
        for extent in extents {
            let plain = rest.split_to(extent.size_bytes());
            let (mut chunk, may_shrink) = Chunk::seal(extent, plain.clone(), 0)?;
            let compressed = level.filter(|_| may_shrink).and_then(|level| chunk.compress(&plain, level));
            chunks.push(chunk);
            forms.push((plain, compressed));
        }
        if !will_encrypt && forms.iter().all(|(_, compressed)| compressed.is_none()) {
            return Ok(Self { chunks, pieces: vec![bytes] });
        }
        // A slice would keep the whole read in memory, and could not be encrypted in place.
        let apart = |(plain, compressed): (Bytes, Option<Vec<u8>>)| {
            Bytes::from(compressed.unwrap_or_else(|| {
                let mut copy = Vec::with_capacity(plain.len() + TAG_BYTES);
                copy.extend_from_slice(&plain);
                copy
            }))
        };
        Ok(Self { chunks, pieces: forms.into_iter().map(apart).collect() })
    }

    fn encrypted(mut self, key: &DataKey) -> Self {
        assert_eq!(self.chunks.len(), self.pieces.len(), "each chunk has an allocation");
        for (chunk, piece) in self.chunks.iter_mut().zip(&mut self.pieces) {
            let mut bytes = Vec::from(std::mem::take(piece));
            chunk.encrypt(key, &mut bytes);
            *piece = bytes.into();
        }
        self
    }
}

pub(super) fn size_bytes(extents: &[Extent]) -> usize {
    extents.iter().map(Extent::size_bytes).sum()
}

/// The extents up to the one that reaches `wanted_bytes`.
pub(super) fn leading(extents: &[Extent], wanted_bytes: usize) -> &[Extent] {
    split(extents, wanted_bytes).next().unwrap_or_default()
}

/// Splits `extents` into runs of at least `run_bytes`, but for the last.
fn split(extents: &[Extent], run_bytes: usize) -> impl Iterator<Item = &[Extent]> {
    let mut filled_bytes = 0;
    extents.split_inclusive(move |extent| {
        filled_bytes += extent.size_bytes();
        let is_full = filled_bytes >= run_bytes;
        if is_full {
            filled_bytes = 0;
        }
        is_full
    })
}
