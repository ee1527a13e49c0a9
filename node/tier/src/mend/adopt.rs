//! Passes a partition to a node that has only the bucket.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use firn_io::{Disk, random_id};
use firn_log::{SegmentNumber, Summary};
use firn_records::{Offset, PartitionId};
use firn_store::{Store, Version};

use super::chain::{EVERY_OFFSET, Source};
use crate::format::{AttemptId, Head, Name, State};
use crate::object::{SWAP_TRIES, find};
use crate::remote_folder::RemoteFolder;
use crate::{Claim, Keys, TierError};

/// Where the new node's log goes on.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Adopted {
    /// `None` if the bucket holds no segment.
    pub offsets: Option<Range<Offset>>,
    pub end: Offset,
    /// The first segment, which is the next to expire.
    pub oldest: Option<Summary>,
    /// Of all segments, as retention counts it.
    pub size_bytes: u64,
    pub next_number: SegmentNumber,
    /// The producer state at `end`, or nothing if none is known.
    pub producers: Vec<u8>,
    /// Why the last manifest gave no producer state, if it is missing or damaged. No record is lost by that.
    pub manifest_fault: Option<String>,
}

/// Swaps in a head at `claim`'s epoch, which fences the old node, and writes `remote.state` into `directory`. A
/// partition without a head gets one. It may be repeated, with the same outcome.
pub async fn adopt_partition(
    disk: &Disk,
    store: &dyn Store,
    keys: Option<&Keys>,
    claim: Claim,
    id: PartitionId,
    folder: &str,
    directory: &Path,
) -> Result<Adopted, TierError> {
    let place = RemoteFolder { store, id, folder, local: Some((disk, directory)) };
    let (head, version) = place.take_over(claim).await?;
    let (producers, manifest_fault) = place.last_producers(&head, keys).await?;
    let (offsets, end, next_number) = (head.offsets(), head.end_offset(), head.next_number);
    let oldest = head.links.first().map(|link| link.summary);
    let size_bytes = head.links.iter().map(|link| link.summary.size_bytes).fold(0, u64::saturating_add);
    place.record(&State::committed(head, version)).await?;
    Ok(Adopted { offsets, end, oldest, size_bytes, next_number, producers, manifest_fault })
}

/// Fails where [`adopt_partition`] would for the head or a key. It changes nothing.
pub async fn check_adoptable(
    store: &dyn Store,
    keys: Option<&Keys>,
    id: PartitionId,
    folder: &str,
) -> Result<(), TierError> {
    let place = RemoteFolder { store, id, folder, local: None };
    place.last_producers(&place.head_to_adopt().await?.0, keys).await.map(drop)
}

impl RemoteFolder<'_> {
    /// The producer state at the head's end, or nothing and why it is lost.
    async fn last_producers(self, head: &Head, keys: Option<&Keys>) -> Result<(Vec<u8>, Option<String>), TierError> {
        let Some(last) = head.links.last().filter(|last| last.is_segment()) else { return Ok(Default::default()) };
        match self.manifest(last.name()).await.and_then(|manifest| manifest.producers(self.id, self.folder, keys)) {
            Err(TierError::Damaged(fault)) => Ok((Vec::new(), Some(fault))),
            producers => Ok((producers?, None)),
        }
    }

    /// With its version, or with its pages if it has yet to be stored.
    async fn head_to_adopt(self) -> Result<(Head, Option<Version>, Vec<(Name, Bytes)>), TierError> {
        let found = |(head, version)| (head, Some(version), Vec::new());
        if let Some(head) = self.head().await? {
            return Ok(found(head));
        }
        match self.first_head().await {
            // The old node may have committed since the first look.
            Err(error @ TierError::Damaged(_)) => self.head().await?.map(found).ok_or(error),
            first => first.map(|(head, pages)| (head, None, pages)),
        }
    }

    async fn take_over(self, claim: Claim) -> Result<(Head, Version), TierError> {
        let mut tries = 0;
        loop {
            let (old, version, pages) = match self.head_to_adopt().await? {
                (head, Some(version), _) if head.writer() == Some(claim) => return Ok((head, version)),
                found => found,
            };
            self.require_replaceable(&old, claim)?;
            if version.is_none() {
                self.complete_indexes(&old).await?;
            }
            self.store_pages(pages).await?;
            let head = old.successor(AttemptId(random_id()), claim);
            tries += 1;
            match self.swap(&head, version).await {
                Err(_) if tries < SWAP_TRIES => {}
                outcome => return Ok((head, outcome?)),
            }
        }
    }

    /// An attempt writes a segment's index and manifest at once, so one that never committed may lack the index.
    async fn complete_indexes(self, head: &Head) -> Result<(), TierError> {
        for link in head.links.iter().filter(|link| link.is_segment()) {
            if find(self.store, &link.name().index_key(self.folder)).await?.is_none() {
                self.rebuild_index(link).await?;
            }
        }
        Ok(())
    }

    /// What stands in for a head that is absent. No second attempt begins before the first has left a head, so the
    /// objects of two show that one has been lost. Those of one may have been committed too, so they are kept if they
    /// are complete.
    async fn first_head(self) -> Result<(Head, Vec<(Name, Bytes)>), TierError> {
        let listed = self.list(EVERY_OFFSET).await?;
        if listed.iter().any(|each| each.name.attempt != listed[0].name.attempt) {
            return Err(TierError::damaged(&Head::key(self.folder), "it is missing, though segments are there"));
        }
        let chain = self.chain(&listed).await?;
        let segment_count = listed.iter().filter(|each| each.is_data).count();
        let is_complete = chain.iter().all(|each| each.has_data && matches!(each.source, Source::Manifest(_)));
        if chain.is_empty() || !is_complete || chain.len() != segment_count {
            return Ok(Default::default());
        }
        Ok(self.head_over(&chain, [0; 16]))
    }
}
