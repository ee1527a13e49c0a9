//! Writes one segment's objects, and verifies them.

use std::iter;
use std::sync::Arc;

use firn_io::{Permits, off_shard, wall_ms};
use firn_log::{Extent, SealedSegment};
use firn_store::{Condition, ErrorKind, MAX_PARTS, MIN_PART_BYTES};
use futures_util::future;

use super::parts::{Part, Parts, leading, size_bytes};
use crate::format::{AttemptId, Chunk, Index, Link, Manifest, data_header};
use crate::keys::DataKey;
use crate::object::{garbled, put_and_compare};
use crate::requests::each_to_its_end;
use crate::{Claim, RemoteLog, TierError, TierSettings};

/// A part is read in pieces of about this size, so that a journal write never queues behind a long read.
pub(super) const READ_BYTES: usize = 1 << 20;
/// Cold reads share the helper threads, and must not queue behind a whole part's compression.
const COMPRESSIONS: usize = 2;

/// What bounds the uploads of one shard.
pub(crate) struct UploadLimits {
    segments: Permits,
    pub(super) requests: Permits,
    pub(super) memory: Permits,
    pub(super) compressions: Permits,
    part_bytes: usize,
}

impl UploadLimits {
    pub fn new(settings: &TierSettings, budget_bytes: usize) -> Self {
        // A part ends with a whole chunk, so it runs over by a little.
        let fitting_bytes = (budget_bytes / 2).saturating_sub(READ_BYTES).max(MIN_PART_BYTES);
        Self {
            segments: Permits::new(settings.max_concurrent_uploads as usize),
            requests: Permits::new(settings.max_concurrent_uploads as usize),
            memory: Permits::new(budget_bytes),
            compressions: Permits::new(COMPRESSIONS),
            part_bytes: fitting_bytes.min(settings.part_bytes.bytes() as usize),
        }
    }

    pub(super) fn concurrency(&self) -> usize {
        self.requests.capacity()
    }

    /// The least that each part but the last holds.
    pub(super) fn part_bytes(&self, extents: &[Extent]) -> usize {
        self.part_bytes.max(size_bytes(extents).div_ceil(MAX_PARTS as usize))
    }

    /// Whether the upload may be a multipart one. If the segment compresses well it is a single PUT after all.
    pub(crate) fn may_take_parts(&self, segment: &SealedSegment) -> bool {
        let extents: Vec<Extent> = segment.extents().collect();
        leading(&extents, self.part_bytes(&extents)).len() < extents.len()
    }
}

impl RemoteLog {
    /// The manifest names `claim` as its writer.
    pub(crate) async fn upload_segment(
        &self,
        attempt: AttemptId,
        claim: Claim,
        segment: &SealedSegment,
    ) -> Result<Link, TierError> {
        let _turn = self.tier.uploads.segments.acquire(1).await;
        let mut link = Link::segment(attempt, *segment.summary());
        let (name, id) = (link.name(), self.id);
        let (data_key, wrapped) = self.tier.keys().map(|keys| DataKey::generate(keys, name.key_owner(id))).unzip();
        let (data_key, extents) = (data_key.map(Arc::new), Vec::from_iter(segment.extents()));
        let key = name.log_key(&self.folder);
        let parts = Parts::new(&self.tier, segment, &extents, data_header(id, name), data_key.clone());
        let chunks = self.send(&key, &parts).await?;

        link.data_bytes = chunks.last().map_or(0, |chunk| chunk.positions().end);
        let (written_ms, producers) = (wall_ms(), segment.producers().to_vec());
        let descriptions = off_shard(move || {
            let key = data_key.as_deref().zip(wrapped.as_ref());
            let index = Index::new(name, chunks, key).encode(id);
            link.index_bytes = index.len() as u32;
            let manifest = Manifest::new(link, (claim, written_ms), Some(index.clone()), producers, key).encode(id);
            // An index that a reader would refuse must not be committed.
            Index::decode(&index, id, &link).map(|_| (index, manifest))
        });
        let (index, manifest) = descriptions.await.map_err(|error| unsound(segment, error))?;
        (link.index_bytes, link.manifest_bytes) = (index.len() as u32, manifest.len() as u32);

        let (data, index, manifest) = future::join3(
            self.check_size(&key, link.data_bytes),
            put_and_compare(&*self.tier.store, &name.index_key(&self.folder), index),
            put_and_compare(&*self.tier.store, &name.manifest_key(&self.folder), manifest),
        )
        .await;
        data.and(index).and(manifest)?;
        self.tier.metrics.offload_stored_bytes.add(link.data_bytes);
        Ok(link)
    }

    async fn send(&self, key: &str, parts: &Parts<'_>) -> Result<Vec<Chunk>, TierError> {
        let store = &self.tier.store;
        let Some(first) = parts.next().await? else { return Ok(Vec::new()) };
        if !parts.has_more() {
            store.put(key, first.pieces, Condition::None).await?;
            return Ok(first.chunks);
        }
        let upload = &store.begin_upload(key).await?;
        let turns = iter::once(Some(first)).chain(iter::from_fn(|| parts.has_more().then_some(None)));
        let sends = turns.map(|filled: Option<Part>| async move {
            let part = if filled.is_some() { filled } else { parts.next().await? };
            let Some(part) = part else { return Ok(None) };
            Ok(Some((store.put_part(upload, part.number, part.pieces).await?, part.chunks)))
        });
        let mut sent =
            Vec::from_iter(each_to_its_end(sends, self.tier.uploads.concurrency()).await?.into_iter().flatten());
        sent.sort_by_key(|(receipt, _)| receipt.number);
        let (receipts, chunks): (_, Vec<_>) = sent.into_iter().unzip();
        match store.complete_upload(upload, receipts).await {
            // A retry finds the upload gone if its first try completed it. The object's size will tell.
            Err(error) if error.kind != ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
        // A retried start leaves a second upload behind.
        self.tier.abort_uploads(key).await?;
        Ok(chunks.concat())
    }

    async fn check_size(&self, key: &str, size_bytes: u64) -> Result<(), TierError> {
        if self.tier.store.size(key).await? == size_bytes { Ok(()) } else { Err(garbled(key)) }
    }
}

pub(super) fn unsound(segment: &SealedSegment, reason: impl std::fmt::Display) -> TierError {
    let path = segment.path().display();
    TierError::Local(format!(
        "cannot offload {path}: {reason}; put a good copy of the file back, or run `firn check --deep --repair`"
    ))
}
