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
    let producers = match head.links.last().filter(|last| last.is_segment()) {
        Some(last) => place.manifest(last.name()).await.and_then(|manifest| manifest.producers(id, folder, keys)),
        None => Ok(Vec::new()),
    };
    let (producers, manifest_fault) = match producers {
        Err(TierError::Damaged(fault)) => (Vec::new(), Some(fault)),
        producers => (producers?, None),
    };
    let epochs = head.epochs.iter().map(|&(epoch, start)| (Epoch(epoch), Offset(start))).collect();
    let (offsets, end, next_number) = (head.offsets(), head.end_offset(), head.next_number);
    place.record(disk, directory, head, version).await?;
    Ok(Adopted { offsets, end, next_number, epochs, producers, manifest_fault })
}

impl Place<'_> {
    async fn take_over(self, claim: Claim) -> Result<(Head, Version), TierError> {
        let mut tries = 0;
        loop {
            let (old, version) = match self.head().await? {
                Some((head, version)) if head.writer() == Some(claim) => return Ok((head, version)),
                Some((head, version)) => (head, Some(version)),
                None => match self.first_head().await {
                    // The old node has committed since the first look.
                    Err(TierError::Damaged(_)) if self.head().await?.is_some() => continue,
                    head => (head?, None),
                },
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
