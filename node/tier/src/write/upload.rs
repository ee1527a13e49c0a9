//! Writes one segment's objects, and verifies them.

use std::cell::Cell;

use bytes::Bytes;
use firn_io::{Lease, Permits, off_shard, wall_ms};
use firn_log::{Extent, SealedSegment};
use firn_store::{Condition, ErrorKind, MAX_PARTS, MIN_PART_BYTES};
use futures_util::{StreamExt, future, stream};

use crate::format::{AttemptId, Chunk, Index, Link, Manifest, data_header};
use crate::{RemoteLog, TierError, TierSettings};

/// A part is read in pieces of about this size, so that a journal write never queues behind a long read.
const READ_BYTES: usize = 1 << 20;

/// What bounds the uploads of one shard.
pub(crate) struct UploadLimits {
    segments: Permits,
    requests: Permits,
    memory: Permits,
    part_bytes: usize,
}

impl UploadLimits {
    pub fn new(settings: &TierSettings, budget_bytes: usize) -> Self {
        // A part ends with a whole chunk, so it runs over by a little.
        let fitting_bytes = (budget_bytes / 2).saturating_sub(READ_BYTES).max(MIN_PART_BYTES);
        Self {
            segments: Permits::new(settings.upload_concurrency as usize),
            requests: Permits::new(settings.upload_concurrency as usize),
            memory: Permits::new(budget_bytes),
            part_bytes: fitting_bytes.min(settings.part_bytes.bytes() as usize),
        }
    }

    pub(super) fn concurrency(&self) -> usize {
        self.requests.capacity()
    }

    pub(super) fn parts(&self, segment: &SealedSegment) -> Vec<Vec<Extent>> {
        let extents: Vec<Extent> = segment.extents().collect();
        let part_bytes = self.part_bytes.max(size_bytes(&extents).div_ceil(MAX_PARTS as usize));
        runs(&extents, part_bytes).map(<[Extent]>::to_vec).collect()
    }
}

fn size_bytes(extents: &[Extent]) -> usize {
    extents.iter().map(Extent::size_bytes).sum()
}

/// Splits `extents` into runs of at least `run_bytes`, but for the last.
fn runs(extents: &[Extent], run_bytes: usize) -> impl Iterator<Item = &[Extent]> {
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

/// Runs `limit` jobs at a time. After a failure it starts no more, but lets those under way end: a write that is
/// abandoned could land after the delete that is meant to undo it.
pub(super) async fn each_to_its_end<T>(
    jobs: impl Iterator<Item = impl Future<Output = Result<T, TierError>>>,
    limit: usize,
) -> Result<Vec<T>, TierError> {
    let has_failed = &Cell::new(false);
    let jobs = jobs.enumerate().take_while(|_| !has_failed.get());
    let jobs = jobs.map(|(place, job)| async move { (place, job.await.inspect_err(|_| has_failed.set(true))) });
    let mut outcomes: Vec<_> = stream::iter(jobs).buffer_unordered(limit).collect().await;
    outcomes.sort_by_key(|(place, _)| *place);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Verified bytes, ready to send.
struct Body {
    pieces: Vec<Bytes>,
    chunks: Vec<Chunk>,
    _leases: [Lease; 2],
}

/// A segment on its way to one `.log` object.
struct Transfer<'a> {
    log: &'a RemoteLog,
    segment: &'a SealedSegment,
    key: String,
    header: Bytes,
    /// Of the first frame in the local file.
    first_position: u64,
}

impl RemoteLog {
    pub(super) async fn upload_segment(&self, attempt: AttemptId, segment: &SealedSegment) -> Result<Link, TierError> {
        let _turn = self.tier.uploads.segments.acquire(1).await;
        let mut link = Link::segment(attempt, *segment.summary());
        let (name, id) = (link.name(), self.id);
        let first_position = segment.extents().next().map_or(0, |extent| extent.positions.start);
        let (key, header) = (name.data_key(&self.folder), data_header(id, name));
        let transfer = Transfer { log: self, segment, key, header, first_position };
        let chunks = transfer.send().await?;

        link.data_bytes = chunks.last().map_or(0, |chunk| chunk.positions().end);
        // An index that a reader would refuse must not be committed.
        let index = off_shard(move || {
            let bytes = Index { name, chunks }.encode(id);
            Index::decode(&bytes, id, &link).map(|_| bytes)
        });
        let index = index.await.map_err(|error| transfer.unsound(error))?;
        link.index_bytes = index.len() as u32;
        let producers = segment.producers().to_vec();
        let manifest = Manifest { link, claim: self.tier.claim, written_ms: wall_ms(), producers }.encode(id);
        link.manifest_bytes = manifest.len() as u32;

        let (data, index, manifest) = future::join3(
            transfer.check_size(link.data_bytes),
            self.put_and_compare(&name.index_key(&self.folder), index),
            self.put_and_compare(&name.manifest_key(&self.folder), manifest),
        )
        .await;
        data.and(index).and(manifest).map(|()| link)
    }

    pub(super) async fn put_and_compare(&self, key: &str, bytes: Bytes) -> Result<(), TierError> {
        self.tier.store.put(key, vec![bytes.clone()], Condition::None).await?;
        if self.tier.store.get(key).await?.body == bytes { Ok(()) } else { Err(garbled(key)) }
    }
}

fn garbled(key: &str) -> TierError {
    TierError::Damaged(format!("{key:?} in the bucket differs from what was just written; check the object store"))
}

impl Transfer<'_> {
    async fn send(&self) -> Result<Vec<Chunk>, TierError> {
        let (store, limits) = (&self.log.tier.store, &self.log.tier.uploads);
        let parts = limits.parts(self.segment);
        if parts.len() <= 1 {
            let body = self.read(parts.first().map_or(&[], Vec::as_slice), true).await?;
            store.put(&self.key, body.pieces, Condition::None).await?;
            return Ok(body.chunks);
        }
        let upload = &store.begin_upload(&self.key).await?;
        let sends = parts.iter().zip(1..).map(|(extents, number)| async move {
            let body = self.read(extents, number == 1).await?;
            Ok((store.put_part(upload, number, body.pieces).await?, body.chunks))
        });
        let (receipts, chunks): (_, Vec<_>) = each_to_its_end(sends, limits.concurrency()).await?.into_iter().unzip();
        match store.complete_upload(upload, receipts).await {
            // A retry finds the upload gone if its first try completed it. The object's size will tell.
            Err(error) if error.kind != ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
        // A retried start leaves a second upload behind.
        self.log.abort_uploads(&self.key).await?;
        Ok(chunks.concat())
    }

    async fn read(&self, extents: &[Extent], is_first: bool) -> Result<Body, TierError> {
        let limits = &self.log.tier.uploads;
        let _leases = [limits.requests.acquire(1).await, limits.memory.acquire(size_bytes(extents)).await];
        let mut body =
            Body { pieces: Vec::from_iter(is_first.then(|| self.header.clone())), chunks: Vec::new(), _leases };
        for run in runs(extents, READ_BYTES) {
            let start = run[0].positions.start;
            let bytes = self.segment.read(start..run[run.len() - 1].positions.end).await?;
            body.pieces.push(bytes.clone());
            let (run, position) = (run.to_vec(), self.header.len() as u64 + start - self.first_position);
            let chunks = off_shard(move || {
                let seal = |extent: &Extent| {
                    let place = extent.positions.start - start;
                    Chunk::seal(
                        extent,
                        bytes.slice(place as usize..place as usize + extent.size_bytes()),
                        position + place,
                    )
                };
                run.iter().map(seal).collect::<Result<Vec<_>, _>>()
            });
            body.chunks.extend(chunks.await.map_err(|reason| self.unsound(reason))?);
        }
        Ok(body)
    }

    async fn check_size(&self, size_bytes: u64) -> Result<(), TierError> {
        if self.log.tier.store.size(&self.key).await? == size_bytes { Ok(()) } else { Err(garbled(&self.key)) }
    }

    fn unsound(&self, reason: impl std::fmt::Display) -> TierError {
        let path = self.segment.path().display();
        TierError::Local(format!("cannot offload {path}: {reason}; put a good copy of the file back"))
    }
}
