//! The tasks that fill the cache. Each runs to its end, whoever still waits for it.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use firn_io::{Class, Lease, now, off_shard, spawn_in};
use firn_log::Verified;

use super::cache::Hold;
use super::flight::Flight;
use super::item::{Frames, Item, Key, Slot};
use super::readers::Reader;
use crate::format::{Chunk, Index, Link, Name, Page};
use crate::keys::DataKey;
use crate::{RemoteLog, TierError};

/// A chunk's frames, and for the disk cache its bytes as they are stored.
type Opened = Result<(Verified, Option<Bytes>), TierError>;
/// `None` for a segment that is not encrypted.
type SegmentKey = Option<Arc<DataKey>>;

pub(super) fn stored_bytes(chunks: &[Chunk]) -> usize {
    chunks.iter().map(|chunk| chunk.stored_bytes as usize).sum()
}

impl RemoteLog {
    pub(super) fn slot(&self, segment: Name, chunk: &Chunk) -> Slot {
        Slot::of_chunk(self.serial.get(), segment.attempt, chunk)
    }

    pub(super) fn memory_bytes(&self, segment: Name, chunks: &[Chunk]) -> usize {
        chunks.iter().map(|chunk| self.slot(segment, chunk).memory_bytes).sum()
    }

    /// The leading chunks that memory lacks, up to the one that reaches `wanted_bytes`. The disk cache has all of them
    /// or none.
    pub(super) fn missing_run<'a>(&self, segment: Name, chunks: &'a [Chunk], wanted_bytes: usize) -> &'a [Chunk] {
        let (mut run_bytes, mut is_run_on_disk) = (0, None);
        let run = chunks.iter().take_while(|chunk| {
            let (key, is_wanted) = (self.slot(segment, chunk).key, run_bytes < wanted_bytes.max(1));
            let is_on_disk = self.tier.disk_cache.holds(key);
            run_bytes += chunk.plain_bytes as usize;
            is_wanted && self.tier.cache.get(key).is_none() && *is_run_on_disk.get_or_insert(is_on_disk) == is_on_disk
        });
        &chunks[..run.count()]
    }

    /// Asks the ring each time, so that a key that is put back counts at once.
    pub(super) fn data_key(&self, index: &Index) -> Result<SegmentKey, TierError> {
        let data_key = index.data_key(self.id, self.tier.keys());
        let data_key = data_key.map_err(|reason| TierError::locked(&index.name.log_key(&self.folder), reason))?;
        Ok(data_key.map(Arc::new))
    }

    /// Starts to load consecutive chunks, for which the cache has made room: from the disk cache, or by one GET.
    pub(super) fn load_chunks(&self, segment: Name, data_key: SegmentKey, chunks: &[Chunk], ahead_of: Option<&Reader>) {
        if chunks.is_empty() {
            return;
        }
        let hold = if ahead_of.is_some() { Hold::Ahead } else { Hold::Demanded };
        let slots = chunks.iter().map(|chunk| self.slot(segment, chunk));
        let keys = Vec::from_iter(slots.clone().map(|slot| slot.key));
        slots.for_each(|slot| drop(self.tier.cache.begin(slot, hold)));
        let reserved = self.reserve_copy(keys[0], stored_bytes(chunks), hold);
        let (log, chunks, download) = (self.shared(), chunks.to_vec(), self.tier.readers.count_download(ahead_of));
        spawn_in(Class::CatchUp, async move {
            log.land_chunks(segment, &data_key, &chunks, &keys, hold == Hold::Ahead, reserved).await;
            drop(download);
        });
    }

    /// Prefetch waits for the disk cache's queue, so that nothing it downloads is turned away there.
    fn reserve_copy(&self, key: Key, stored_bytes: usize, hold: Hold) -> Option<Lease> {
        let disk_cache = &self.tier.disk_cache;
        if hold == Hold::Ahead && !disk_cache.holds(key) { disk_cache.reserve(stored_bytes) } else { None }
    }

    async fn land_chunks(
        &self,
        segment: Name,
        data_key: &SegmentKey,
        mut chunks: &[Chunk],
        mut keys: &[Key],
        is_ahead: bool,
        mut reserved: Option<Lease>,
    ) {
        let disk_cache = &self.tier.disk_cache;
        let land = |key, chunk: &Chunk, outcome: Result<Verified, TierError>, is_from_disk| {
            let frames = outcome.map(|verified| Frames::new(key, chunk, verified, is_ahead, is_from_disk));
            self.tier.cache.land(key, frames.map(Rc::new).map(Item::Frames));
        };
        while let Some(&first) = chunks.first() {
            let key = data_key.clone();
            let open = async move |stored| off_shard(move || first.open(stored, key.as_deref())).await;
            let mut count = 1;
            if let Some(verified) = disk_cache.read(keys[0], is_ahead, open).await {
                land(keys[0], &first, Ok(verified), true);
            } else {
                count += keys[1..].iter().take_while(|key| !disk_cache.holds(**key)).count();
                let outcomes =
                    self.download_apart_if_need_be(&segment.log_key(&self.folder), data_key, &chunks[..count]).await;
                drop(reserved.take());
                for ((chunk, &key), outcome) in chunks.iter().zip(keys).zip(outcomes) {
                    if let Ok((_, Some(stored))) = &outcome {
                        disk_cache.keep(key, stored.clone());
                    }
                    land(key, chunk, outcome.map(|(verified, _)| verified), false);
                }
            }
            (chunks, keys) = (&chunks[count..], &keys[count..]);
        }
    }

    async fn download_apart_if_need_be(&self, key: &str, data_key: &SegmentKey, chunks: &[Chunk]) -> Vec<Opened> {
        let error = match self.download(key, data_key, chunks).await {
            Ok(outcomes) => return outcomes,
            Err(error) => error,
        };
        // An object that was cut short fails the whole range, though its first chunks may be sound.
        let mut outcomes = Vec::new();
        if matches!(error, TierError::Damaged(_)) {
            for chunk in &chunks[..chunks.len() - 1] {
                let Ok(outcome) = self.download(key, data_key, std::slice::from_ref(chunk)).await else { break };
                outcomes.extend(outcome);
            }
        }
        outcomes.resize_with(chunks.len(), || Err(error.clone()));
        outcomes
    }

    async fn download(&self, key: &str, data_key: &SegmentKey, chunks: &[Chunk]) -> Result<Vec<Opened>, TierError> {
        let positions = chunks[0].position..chunks[chunks.len() - 1].positions().end;
        let mut bytes = self.measured(self.tier.store.get_range(key, positions)).await?;
        let (key, data_key, chunks) = (key.to_owned(), data_key.clone(), chunks.to_vec());
        let is_cached = self.tier.disk_cache.capacity_bytes() > 0;
        let checks = off_shard(move || {
            let open = |chunk: &Chunk| {
                let stored = bytes.split_to(bytes.len().min(chunk.stored_bytes as usize));
                // With an allocation each, chunks are evicted one by one, and a batch in a reply pins only its own.
                let stored = if chunks.len() == 1 { stored } else { Bytes::copy_from_slice(&stored) };
                // Bytes that are kept twice cannot be decrypted in place.
                let copy = is_cached.then(|| stored.clone());
                Ok((chunk.open(stored, data_key.as_deref()).map_err(|reason| TierError::damaged(&key, reason))?, copy))
            };
            chunks.iter().map(open).collect()
        });
        Ok(checks.await)
    }

    /// Starts to load a segment's index or a page, for which the cache has made room.
    pub(super) fn load_link(&self, link: Link, ahead_of: Option<&Reader>) -> Rc<Flight> {
        let hold = if ahead_of.is_some() { Hold::Ahead } else { Hold::Spare };
        let slot = Slot::of_link(self.serial.get(), &link);
        let flight = self.tier.cache.begin(slot, hold);
        let reserved = self.reserve_copy(slot.key, link.index_bytes as usize, hold);
        let (log, download) = (self.shared(), self.tier.readers.count_download(ahead_of));
        spawn_in(Class::CatchUp, async move {
            let outcome = if link.is_segment() {
                log.read_index(slot.key, link, reserved).await.map(Rc::new).map(Item::Index)
            } else {
                log.read_page(&link).await.map(Rc::new).map(Item::Page)
            };
            drop(download);
            log.tier.cache.land(slot.key, outcome);
        });
        flight
    }

    async fn read_index(&self, cache_key: Key, link: Link, reserved: Option<Lease>) -> Result<Index, TierError> {
        const ON_SHARD_BYTES: usize = 16 << 10;
        let (key, id) = (link.name().index_key(&self.folder), self.id);
        let is_encrypted = self.head().is_encrypted(&link);
        // The inner error is a missing key, which is no fault of the bytes.
        let open = async |bytes: Bytes| {
            let is_small = bytes.len() <= ON_SHARD_BYTES;
            let decode = move || Index::decode(&bytes, id, &link);
            let index = if is_small { decode() } else { off_shard(decode).await };
            let index = index.map_err(|error| TierError::damaged(&key, error))?;
            match is_encrypted.then(|| self.data_key(&index)) {
                None => Ok(Ok(index)),
                Some(Ok(Some(data_key))) if index.is_authentic(&data_key) => Ok(Ok(index)),
                Some(Ok(_)) => Err(TierError::damaged(&key, "it is not the index that was encrypted with the segment")),
                Some(Err(error)) => Ok(Err(error)),
            }
        };
        if let Some(index) = self.tier.disk_cache.read(cache_key, false, &open).await {
            return index;
        }
        let bytes = self.measured(self.tier.store.get_range(&key, 0..link.index_bytes.into())).await?;
        let index = open(bytes.clone()).await??;
        drop(reserved);
        self.tier.disk_cache.keep(cache_key, bytes);
        Ok(index)
    }

    async fn read_page(&self, link: &Link) -> Result<Page, TierError> {
        let local = self.tier.disk.read_whole(&link.name().page_path(&self.directory)).await;
        if let Some(page) = local.ok().flatten().and_then(|bytes| Page::decode(&bytes, self.id, link).ok()) {
            return Ok(page);
        }
        let key = link.name().page_key(&self.folder);
        let bytes = self.measured(self.tier.store.get_range(&key, 0..link.data_bytes)).await?;
        Page::decode(&bytes, self.id, link).map_err(|error| TierError::damaged(&key, error))
    }

    async fn measured(&self, get: impl Future<Output = firn_store::Result<Bytes>>) -> Result<Bytes, TierError> {
        let start = now();
        let bytes = get.await.map_err(TierError::unreadable)?;
        self.tier.metrics.download_latency.record(start.elapsed());
        self.tier.metrics.download_bytes.add(bytes.len() as u64);
        Ok(bytes)
    }
}
