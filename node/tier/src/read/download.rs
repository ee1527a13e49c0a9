//! The tasks that fill the cache. Each runs to its end, whoever still waits for it.

use std::rc::Rc;

use bytes::Bytes;
use firn_io::{Class, now, off_shard, spawn_in};
use firn_log::Verified;

use super::cache::Hold;
use super::flight::Flight;
use super::item::{Frames, Item, Slot};
use crate::format::{Chunk, Index, Link, Name, Page};
use crate::{RemoteLog, TierError};

impl RemoteLog {
    pub(super) fn slot(&self, segment: Name, chunk: &Chunk) -> Slot {
        Slot::of_chunk(self.serial.get(), segment.attempt, chunk)
    }

    pub(super) fn memory_bytes(&self, segment: Name, chunks: &[Chunk]) -> usize {
        chunks.iter().map(|chunk| self.slot(segment, chunk).memory_bytes).sum()
    }

    /// The leading chunks that the cache lacks, up to the one that reaches `wanted_bytes`.
    pub(super) fn missing_run<'a>(&self, segment: Name, chunks: &'a [Chunk], wanted_bytes: usize) -> &'a [Chunk] {
        let mut run_bytes = 0;
        let run = chunks.iter().take_while(|chunk| {
            let is_wanted = run_bytes < wanted_bytes.max(1);
            run_bytes += chunk.stored_bytes as usize;
            is_wanted && self.tier.cache.get(self.slot(segment, chunk).key).is_none()
        });
        &chunks[..run.count()]
    }

    /// Starts one GET of consecutive chunks, for which the cache has made room.
    pub(super) fn load_chunks(&self, segment: Name, chunks: &[Chunk], hold: Hold) {
        if chunks.is_empty() {
            return;
        }
        for chunk in chunks {
            self.tier.cache.begin(self.slot(segment, chunk), hold);
        }
        let (log, chunks, download) = (self.shared(), chunks.to_vec(), self.tier.readers.downloads.overdraw(1));
        spawn_in(Class::CatchUp, async move {
            let outcomes = log.download_apart_if_need_be(&segment.data_key(&log.folder), &chunks).await;
            drop(download);
            for (chunk, outcome) in chunks.iter().zip(outcomes) {
                let key = log.slot(segment, chunk).key;
                let frames = outcome.map(|verified| Frames::new(key, chunk, verified, hold == Hold::Ahead));
                log.tier.cache.land(key, frames.map(Rc::new).map(Item::Frames));
            }
        });
    }

    async fn download_apart_if_need_be(&self, key: &str, chunks: &[Chunk]) -> Vec<Result<Verified, TierError>> {
        let error = match self.download(key, chunks).await {
            Ok(outcomes) => return outcomes,
            Err(error) => error,
        };
        // An object that was cut short fails the whole range, though its first chunks may be sound.
        let mut outcomes = Vec::new();
        if matches!(error, TierError::Damaged(_)) {
            for chunk in &chunks[..chunks.len() - 1] {
                let Ok(outcome) = self.download(key, std::slice::from_ref(chunk)).await else { break };
                outcomes.extend(outcome);
            }
        }
        outcomes.resize_with(chunks.len(), || Err(error.clone()));
        outcomes
    }

    async fn download(&self, key: &str, chunks: &[Chunk]) -> Result<Vec<Result<Verified, TierError>>, TierError> {
        let positions = chunks[0].position..chunks[chunks.len() - 1].positions().end;
        let mut bytes = self.measured(self.tier.store.get_range(key, positions)).await?;
        let (key, chunks) = (key.to_owned(), chunks.to_vec());
        let checks = off_shard(move || {
            let open = |chunk: &Chunk| {
                let stored = bytes.split_to(bytes.len().min(chunk.stored_bytes as usize));
                // With an allocation each, chunks are evicted one by one, and a batch in a reply pins only its own.
                let stored = if chunks.len() == 1 { stored } else { Bytes::copy_from_slice(&stored) };
                chunk.open(stored).map_err(|reason| TierError::damaged(&key, reason))
            };
            chunks.iter().map(open).collect()
        });
        Ok(checks.await)
    }

    /// Starts to load a segment's index or a page, for which the cache has made room.
    pub(super) fn load_link(&self, link: Link, hold: Hold) -> Rc<Flight> {
        let slot = Slot::of_link(self.serial.get(), &link);
        let flight = self.tier.cache.begin(slot, hold);
        let (log, download) = (self.shared(), self.tier.readers.downloads.overdraw(1));
        spawn_in(Class::CatchUp, async move {
            let outcome = if link.is_segment() {
                log.download_index(link).await.map(Rc::new).map(Item::Index)
            } else {
                log.read_page(&link).await.map(Rc::new).map(Item::Page)
            };
            drop(download);
            log.tier.cache.land(slot.key, outcome);
        });
        flight
    }

    async fn download_index(&self, link: Link) -> Result<Index, TierError> {
        const ON_SHARD_BYTES: usize = 16 << 10;
        let (key, id) = (link.name().index_key(&self.folder), self.id);
        let bytes = self.measured(self.tier.store.get_range(&key, 0..link.index_bytes.into())).await?;
        let is_small = bytes.len() <= ON_SHARD_BYTES;
        let decode = move || Index::decode(&bytes, id, &link);
        if is_small { decode() } else { off_shard(decode).await }.map_err(|error| TierError::damaged(&key, error))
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
