//! Reads of offloaded records: head, pages, index, chunk.

mod cache;
mod demand;
mod disk_cache;
mod download;
mod flight;
mod item;
mod loan;
mod lookup;
mod prefetch;
mod readers;

use std::rc::Rc;

use firn_io::yield_if_needed;
use firn_log::Gathered;
use firn_records::{Batch, Offset};

pub(crate) use self::cache::Cache;
pub(crate) use self::demand::Demands;
pub(crate) use self::disk_cache::DiskCache;
pub use self::disk_cache::remove_disk_caches;
use self::item::{Frames, Item, Level};
pub use self::loan::Loan;
pub(crate) use self::readers::Readers;
use crate::{RemoteLog, TierError};

/// About the most that a reader's first GET asks for, to answer soon and waste little if it stops there.
const FIRST_DEMAND_BYTES: usize = 512 << 10;
const LATER_DEMAND_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct RemoteRead {
    pub batches: Vec<Batch>,
    /// Of the batches that are served for the first time since their download, prefetched or not.
    pub bucket_bytes: usize,
    /// Of those that are served for the first time since they were read from the disk cache.
    pub disk_bytes: usize,
    /// Of the batches that are served again.
    pub cached_bytes: usize,
}

impl RemoteLog {
    /// The batch that holds `offset` or the first after it, and those that follow while they fit and are at hand.
    ///
    /// Dropping the future does not stop its downloads, and the next call finds them.
    pub async fn read(self: &Rc<Self>, offset: Offset, max_bytes: usize) -> Result<RemoteRead, TierError> {
        self.require_held(offset)?;
        let reader = self.tier.readers.arrive(self.serial.get(), offset);
        let first = match self.frames_at_hand(offset) {
            Some(frames) => frames,
            None => {
                reader.stall();
                self.start_prefetch(&reader);
                let limit_bytes = if reader.is_sequential() { LATER_DEMAND_BYTES } else { FIRST_DEMAND_BYTES };
                let frames = self.frames(offset, max_bytes.min(limit_bytes)).await?;
                reader.needs_bucket.update(|needs| needs || !frames.is_from_disk);
                frames
            }
        };
        let (mut gathered, mut next) = (Gathered::new(max_bytes), Some(first));
        let (mut bucket_bytes, mut disk_bytes) = (0, 0);
        while let Some(frames) = next {
            let before = gathered.batches.len();
            let took_all = gathered.extend(frames.verified.from(offset));
            let taken = gathered.batches.len() - before;
            // A prefetched chunk of which nothing fitted is still part of the window.
            if taken > 0 || !frames.is_prefetched {
                self.tier.cache.mark_used(frames.key);
            }
            let fresh_bytes = frames.mark_served(offset, taken);
            *(if frames.is_from_disk { &mut disk_bytes } else { &mut bucket_bytes }) += fresh_bytes;
            if taken > 0 && (frames.is_from_disk || fresh_bytes == 0) {
                self.tier.disk_cache.protect(frames.key);
            }
            if frames.is_prefetched {
                self.tier.metrics.prefetch_hit_bytes.add(fresh_bytes as u64);
            }
            yield_if_needed().await;
            next = if took_all { self.frames_at_hand(frames.key.end_offset) } else { None };
        }
        let end_offset = gathered.batches.last().expect("a chunk's last frame ends with it").end_offset();
        self.tier.readers.depart(self.serial.get(), reader, end_offset, gathered.size_bytes);
        let cached_bytes = gathered.size_bytes - bucket_bytes - disk_bytes;
        Ok(RemoteRead { bucket_bytes, disk_bytes, cached_bytes, batches: gathered.batches })
    }

    /// The first batch that ends after `from` and whose max timestamp is `timestamp_ms` or later.
    pub async fn next_at_time(
        self: &Rc<Self>,
        timestamp_ms: i64,
        mut from: Offset,
    ) -> Result<Option<Batch>, TierError> {
        loop {
            let Some(offsets) = self.offsets() else { return Ok(None) };
            from = from.max(offsets.start);
            let Some(segment) = self.find_segment(from, timestamp_ms).await? else { return Ok(None) };
            from = from.max(segment.summary.base_offset);
            let serial = self.serial.get();
            let search = async {
                let index = self.index(&segment).await?;
                for chunk in index.from(from).iter().filter(|chunk| chunk.max_timestamp_ms >= timestamp_ms) {
                    let frames = self.frames(from.max(chunk.base_offset), 0).await?;
                    self.tier.cache.mark_used(frames.key);
                    let mut batches = frames.verified.from(from).iter().map(|frame| &frame.batch);
                    if let Some(batch) = batches.find(|batch| batch.max_timestamp_ms() >= timestamp_ms) {
                        return Ok(Some(batch.clone()));
                    }
                }
                Ok(None)
            };
            match search.await {
                _ if self.serial.get() != serial => {}
                Ok(None) => from = segment.summary.end_offset,
                Err(_) if self.require_held(from).is_err() => {}
                outcome => return outcome,
            }
        }
    }

    fn require_held(&self, offset: Offset) -> Result<(), TierError> {
        if self.offsets().is_some_and(|offsets| offsets.contains(&offset)) { Ok(()) } else { Err(TierError::Moved) }
    }

    fn frames_at_hand(&self, offset: Offset) -> Option<Rc<Frames>> {
        let (_, flight) = self.tier.cache.covering(self.serial.get(), Level::Chunk, offset)?;
        flight.outcome()?.ok().map(Item::into_frames)
    }
}
