//! Keeps a sequential reader's window full of parallel GETs, and the indexes beyond it at hand.

use std::collections::VecDeque;
use std::ops::Range;
use std::pin::pin;
use std::rc::Rc;

use firn_io::{Class, now, sleep_until, spawn_in, yield_if_needed};
use firn_records::Offset;
use futures_util::future;

use super::cache::Cache;
use super::download::stored_bytes;
use super::item::{Key, Level, Slot};
use super::readers::{Reader, SECOND_WINDOW_BYTES};
use crate::{RemoteLog, TierError};

/// A smaller GET spends its time waiting for the first byte, and a larger one keeps the reader waiting for the last.
const REQUEST_BYTES: Range<usize> = 1 << 20..4 << 20;
const REQUESTS_PER_WINDOW: usize = 16;
/// A share of the cache that is smaller than this holds no useful window.
const MIN_SHARE_BYTES: usize = 512 << 10;
/// Bounds a window over tiny segments.
const MAX_STEPS: usize = 256;

/// The stretch ahead of a reader that has been seen to. What it holds in the cache is given up as the reader passes,
/// and when it is dropped.
struct Lead<'a> {
    cache: &'a Cache,
    log: u64,
    level: Level,
    steps: VecDeque<(Range<Offset>, usize)>,
    size_bytes: usize,
}

impl<'a> Lead<'a> {
    fn new(log: &'a RemoteLog, level: Level) -> Self {
        Self { cache: &log.tier.cache, log: log.serial.get(), level, steps: VecDeque::new(), size_bytes: 0 }
    }

    /// Forgets what lies before `position`, and returns where the next step starts.
    fn frontier(&mut self, position: Offset) -> Offset {
        while let Some((offsets, size_bytes)) = self.steps.pop_front_if(|(offsets, _)| offsets.end <= position) {
            self.cache.release(self.log, self.level, &offsets);
            self.size_bytes -= size_bytes;
        }
        self.steps.back().map_or(position, |(offsets, _)| offsets.end)
    }

    /// Gives up the far end, until at most `limit_bytes` are left.
    fn cut_to(&mut self, limit_bytes: usize) {
        while let Some((offsets, size_bytes)) = self.steps.pop_back_if(|_| self.size_bytes > limit_bytes) {
            self.cache.release(self.log, self.level, &offsets);
            self.size_bytes -= size_bytes;
        }
    }

    fn push(&mut self, offsets: Range<Offset>, size_bytes: usize) {
        self.steps.push_back((offsets, size_bytes));
        self.size_bytes += size_bytes;
    }
}

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        self.frontier(Offset(u64::MAX));
    }
}

impl RemoteLog {
    /// Gives `reader` a task that runs until it is abandoned, if it has earned a window and has no task yet.
    pub(super) fn start_prefetch(&self, reader: &Rc<Reader>) {
        let is_wanted = reader.window_bytes.get() > 0 && self.tier.settings.prefetch_max_bytes.bytes() > 0;
        if !is_wanted || reader.is_prefetching.replace(true) {
            return;
        }
        let (log, reader, share) = (self.shared(), reader.clone(), self.tier.readers.prefetching.add());
        self.tier.readers.joined.notify();
        spawn_in(Class::CatchUp, async move {
            let chunks = log.keep_ahead(&reader, Level::Chunk, Self::step_chunks);
            let indexes = log.keep_ahead(&reader, Level::Index, Self::step_indexes);
            let abandoned = async {
                while reader.abandoned_at() > now() {
                    sleep_until(reader.abandoned_at()).await;
                }
            };
            future::select(pin!(abandoned), pin!(future::join(chunks, indexes))).await;
            reader.is_prefetching.set(false);
            drop(share);
        });
    }

    /// Takes steps for as long as they say that there may be room for another, and then waits for the reader.
    async fn keep_ahead(
        &self,
        reader: &Reader,
        level: Level,
        step: impl AsyncFn(&Self, &Reader, &mut Lead<'_>, Offset) -> Result<bool, TierError>,
    ) {
        let (mut lead, mut share_bytes) = (Lead::new(self, level), self.share_bytes());
        loop {
            let (changed, joined) = (reader.changed.notified(), self.tier.readers.joined.notified());
            if lead.log != self.serial.get() {
                lead = Lead::new(self, level);
            }
            lead.frontier(reader.position());
            let former_share_bytes = std::mem::replace(&mut share_bytes, self.share_bytes());
            // A slow reader would otherwise keep for long what it took while it was alone. A step may overshoot by a
            // chunk of any size, and if that were cut at every turn it would be taken again without end.
            if level == Level::Chunk && share_bytes < former_share_bytes {
                lead.cut_to(share_bytes + share_bytes / 4 + MIN_SHARE_BYTES / 2);
            }
            let frontier = lead.frontier(reader.position());
            let has_room = lead.steps.len() < MAX_STEPS && self.require_held(frontier).is_ok();
            match if has_room { step(self, reader, &mut lead, frontier).await } else { Ok(false) } {
                Ok(true) => yield_if_needed().await,
                Ok(false) if level == Level::Chunk && lead.size_bytes > 0 => {
                    drop(future::select(changed, joined).await)
                }
                Ok(false) => changed.await,
                // The reader will ask for itself when it gets there, and be told if that fails too.
                Err(_) => reader.changed.until(|| reader.position() > frontier).await,
            }
        }
    }

    fn share_bytes(&self) -> usize {
        self.tier.cache.ahead_limit_bytes() / self.tier.readers.prefetching.count()
    }

    /// What `reader` wants, within the setting and an even share of the cache.
    fn window_bytes(&self, reader: &Reader) -> usize {
        let share_bytes = self.share_bytes();
        let max_bytes = self.tier.settings.prefetch_max_bytes.bytes() as usize;
        reader.limit_bytes.set(if share_bytes < MIN_SHARE_BYTES { 0 } else { share_bytes.min(max_bytes) });
        reader.window_bytes.get().min(reader.limit_bytes.get())
    }

    /// The caches have had all that it asked for. Such a read must not cost GETs for what lies beyond its end.
    fn is_repeating(&self, reader: &Reader) -> bool {
        self.tier.disk_cache.is_on() && !reader.needs_bucket.get()
    }

    /// For a load that starts with `key`.
    fn may_prefetch(&self, reader: &Reader, key: Key, stored_bytes: usize, memory_bytes: usize) -> bool {
        let (readers, disk_cache) = (&self.tier.readers, &self.tier.disk_cache);
        let concurrency = self.tier.settings.prefetch_max_downloads as usize;
        let may_download = !self.is_repeating(reader) && disk_cache.has_room_ahead(stored_bytes);
        (may_download || disk_cache.holds(key))
            && readers.downloads.count() < concurrency
            && reader.downloads.count() < concurrency.div_ceil(readers.prefetching.count())
            && self.tier.cache.make_room_ahead(memory_bytes)
    }

    async fn step_chunks(&self, reader: &Reader, lead: &mut Lead<'_>, frontier: Offset) -> Result<bool, TierError> {
        let window_bytes = self.window_bytes(reader);
        let request_bytes = (window_bytes / REQUESTS_PER_WINDOW).clamp(REQUEST_BYTES.start, REQUEST_BYTES.end);
        let request_bytes = request_bytes.min(window_bytes / 2);
        // Waiting until a whole request fits keeps GETs large when the reader moves in small steps.
        if window_bytes == 0 || lead.size_bytes + request_bytes > window_bytes {
            return Ok(false);
        }
        if self.is_repeating(reader) {
            let segment = self.find_segment(frontier, i64::MIN).await?.ok_or(TierError::Moved)?;
            let key = Slot::of_link(self.serial.get(), &segment).key;
            if self.tier.cache.get(key).is_none() && !self.tier.disk_cache.holds(key) {
                return Ok(false);
            }
        }
        let index = self.index_at(frontier).await?;
        if reader.position() > frontier || lead.log != self.serial.get() {
            return Ok(true);
        }
        let (name, chunks) = (index.name, index.from(frontier));
        let missing = self.missing_run(name, chunks, request_bytes);
        let run = if missing.is_empty() { &chunks[..1] } else { missing };
        let memory_bytes = self.memory_bytes(name, run);
        let key = self.slot(name, &run[0]).key;
        if missing.is_empty() {
            self.tier.cache.refresh(key);
        } else if self.may_prefetch(reader, key, stored_bytes(run), memory_bytes) {
            self.load_chunks(name, self.data_key(&index)?, run, Some(reader));
        } else {
            return Ok(false);
        }
        lead.push(frontier..run[run.len() - 1].end_offset, memory_bytes);
        Ok(true)
    }

    /// Indexes run a window further ahead than chunks, so that neither a segment's end nor the first growth of the
    /// window costs a round trip.
    async fn step_indexes(&self, reader: &Reader, lead: &mut Lead<'_>, frontier: Offset) -> Result<bool, TierError> {
        // The reader may be near the end of the segment that it is in, so that one does not count.
        let beyond_bytes = lead.size_bytes - lead.steps.front().map_or(0, |(_, size_bytes)| *size_bytes);
        let reach_bytes = (2 * self.window_bytes(reader)).max(SECOND_WINDOW_BYTES.min(reader.limit_bytes.get()));
        if beyond_bytes >= reach_bytes {
            return Ok(false);
        }
        let segment = self.find_segment(frontier, i64::MIN).await?.ok_or(TierError::Moved)?;
        if lead.log != self.serial.get() {
            return Ok(true);
        }
        let slot = Slot::of_link(self.serial.get(), &segment);
        if self.tier.cache.get(slot.key).is_none() {
            if !self.may_prefetch(reader, slot.key, segment.index_bytes as usize, slot.memory_bytes) {
                return Ok(false);
            }
            self.load_link(segment, Some(reader));
        }
        lead.push(segment.offsets(), segment.summary.size_bytes as usize);
        Ok(true)
    }
}
