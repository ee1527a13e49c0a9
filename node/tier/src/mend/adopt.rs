//! Passes a partition to a node that has only the bucket.

use std::ops::Range;
use std::path::Path;

use firn_io::{Disk, random_id};
use firn_log::SegmentNumber;
use firn_records::{Epoch, Offset, PartitionId};
use firn_store::{Store, Version};

use super::place::Place;
use crate::format::{AttemptId, Head, Name};
use crate::object::SWAP_TRIES;
use crate::{Claim, Keys, TierError};

/// Where the new node's log goes on.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Adopted {
    /// `None` if the bucket holds no segment.
    pub offsets: Option<Range<Offset>>,
    pub end: Offset,
    pub next_number: SegmentNumber,
    /// Each epoch that has written the head, and where the log ended when it first did. The last is the new one.
    pub epochs: Vec<(Epoch, Offset)>,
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
    let place = Place { store, id, folder };
    let (head, version) = place.take_over(claim).await?;
    let (producers, manifest_fault) = place.last_producers(&head, keys).await?;
    let epochs = head.epochs.iter().map(|&(epoch, start)| (Epoch(epoch), Offset(start))).collect();
    let (offsets, end, next_number) = (head.offsets(), head.end_offset(), head.next_number);
    place.record(disk, directory, head, version).await?;
    Ok(Adopted { offsets, end, next_number, epochs, producers, manifest_fault })
}

/// Fails where [`adopt_partition`] would for the head or a key. It changes nothing.
pub async fn check_adoptable(
    store: &dyn Store,
    keys: Option<&Keys>,
    id: PartitionId,
    folder: &str,
) -> Result<(), TierError> {
    let place = Place { store, id, folder };
    place.last_producers(&place.head_to_adopt().await?.0, keys).await.map(drop)
}

impl Place<'_> {
    /// The producer state at the head's end, or nothing and why it is lost.
    async fn last_producers(self, head: &Head, keys: Option<&Keys>) -> Result<(Vec<u8>, Option<String>), TierError> {
        let Some(last) = head.links.last().filter(|last| last.is_segment()) else { return Ok(Default::default()) };
        match self.manifest(last.name()).await.and_then(|manifest| manifest.producers(self.id, self.folder, keys)) {
            Err(TierError::Damaged(fault)) => Ok((Vec::new(), Some(fault))),
            producers => Ok((producers?, None)),
        }
    }

    async fn head_to_adopt(self) -> Result<(Head, Option<Version>), TierError> {
        let found = |(head, version)| (head, Some(version));
        if let Some(head) = self.head().await? {
            return Ok(found(head));
        }
        match self.first_head().await {
            // The old node may have committed since the first look.
            Err(error @ TierError::Damaged(_)) => self.head().await?.map(found).ok_or(error),
            head => Ok((head?, None)),
        }
    }

    async fn take_over(self, claim: Claim) -> Result<(Head, Version), TierError> {
        let mut tries = 0;
        loop {
            let (old, version) = match self.head_to_adopt().await? {
                (head, Some(version)) if head.writer() == Some(claim) => return Ok((head, version)),
                found => found,
            };
            self.require_replaceable(&old, claim)?;
            let head = old.successor(AttemptId(random_id()), claim);
            tries += 1;
            match self.swap(&head, version).await {
                Err(_) if tries < SWAP_TRIES => {}
                outcome => return Ok((head, outcome?)),
            }
        }
    }

    /// What stands in for a head that is absent. No second attempt begins before the first has left a head, so the
    /// objects of two show that one has been lost.
    async fn first_head(self) -> Result<Head, TierError> {
        let prefix = format!("{}/", self.folder);
        let listed = self.store.list(&prefix, None).await?;
        let names = listed.entries.iter().filter_map(|entry| Name::of_key(entry.key.strip_prefix(&prefix)?));
        let names = Vec::from_iter(names);
        if names.iter().any(|name| name.attempt != names[0].attempt) {
            return Err(TierError::damaged(&Head::key(self.folder), "it is missing, though segments are there"));
        }
        Ok(Head::default())
    }
}
