//! Rebuilds the head from `remote.state`, `remote.state` from the head, or the head from the segments' objects.

use std::ops::Range;
use std::path::Path;

use firn_io::{Disk, random_id};
use firn_records::{Offset, PartitionId};
use firn_store::{Store, Version};

use super::chain::{EVERY_OFFSET, Source};
use crate::format::{AttemptId, Head, State};
use crate::object::{find, put_and_compare};
use crate::remote_folder::RemoteFolder;
use crate::{Claim, Keys, RemoteLog, TierError, check_prefix};

impl RemoteLog {
    /// Writes `remote.state` again, from memory.
    pub async fn rewrite_state(&self) -> Result<(), TierError> {
        self.tier.disk.create_directory(&self.directory).await?;
        self.save(State::clone(&self.state())).await
    }

    /// Puts the head that this log knows in the place of one that is missing, damaged or older. That decides an attempt
    /// in doubt, and lifts the fence. `Fenced` if the prefix is another's, or the bucket's head is another's or newer.
    pub async fn rebuild_head(&self) -> Result<(), TierError> {
        let (place, state, key) = (self.remote_folder(), self.state(), Head::key(&self.folder));
        let (found, version) = place.head_or_damage().await?;
        // After the look at the head: a node that takes over later than this changes the head's version.
        check_prefix(place.store, self.tier.claim).await?;
        let is_known = |head: &Head| {
            head.attempt == state.head.attempt || state.intent.as_ref().is_some_and(|it| it.attempt == head.attempt)
        };
        match found {
            Some(head) if is_known(&head) => {
                self.fenced.take();
                return self.settle().await;
            }
            Some(head) if head.sequence > state.head.sequence => {
                return Err(TierError::fenced(&key, head.epoch().unwrap_or(0)));
            }
            Some(head) => place.require_replaceable(&head, self.tier.claim)?,
            None if state.version.is_some() => {}
            None if version.is_none() => return self.settle().await,
            None => return Err(TierError::damaged(&key, "it is damaged, and this node has no record of it")),
        }
        if state.intent.is_none() {
            self.intend(AttemptId(random_id()), Vec::new()).await?;
        }
        let head = self.void_head().expect("there is an intent");
        let version = place.swap(&head, version).await?;
        self.save(State::committed(head, version)).await?;
        self.fenced.take();
        self.make_way(usize::MAX).await
    }
}

/// Writes a stopped node's `remote.state` from the bucket's head, or removes it if the bucket has nothing of the
/// partition. `Damaged` if the head is lost too: [`rebuild_head_from_manifests`] then comes first.
pub async fn rebuild_state(
    disk: &Disk,
    store: &dyn Store,
    claim: Claim,
    id: PartitionId,
    folder: &str,
    directory: &Path,
) -> Result<(), TierError> {
    let place = RemoteFolder { store, id, folder, local: Some((disk, directory)) };
    let Some((old, version)) = place.head().await? else {
        if !place.list(EVERY_OFFSET).await?.is_empty() {
            return Err(TierError::damaged(&Head::key(folder), "it is missing, though segments are there"));
        }
        disk.remove(&State::path(directory)).await?;
        return Ok(disk.sync_directory(directory).await?);
    };
    place.require_replaceable(&old, claim)?;
    // The lost file may have held an intent, whose swap must not land after this.
    let head = old.successor(AttemptId(random_id()), claim);
    let version = place.swap(&head, Some(version)).await?;
    place.record(&State::committed(head, version)).await
}

/// Writes a head that is missing or damaged from what the segments say of themselves. A sound one stays. It deletes
/// nothing. The log start falls back to the first whole segment, and what was uploaded but not committed is taken in.
///
/// Returns the offsets that the head holds, if any. Reads fail of those that neither a manifest nor an index describes.
pub async fn rebuild_head_from_manifests(
    store: &dyn Store,
    keys: Option<&Keys>,
    claim: Claim,
    id: PartitionId,
    folder: &str,
) -> Result<Option<Range<Offset>>, TierError> {
    let place = RemoteFolder { store, id, folder, local: None };
    let (found, version) = place.head_or_damage().await?;
    if let Some(head) = found {
        return Ok(head.offsets());
    }
    check_prefix(store, claim).await?;
    let mut chain = place.chain(&place.list(EVERY_OFFSET).await?).await?;
    let first_known = chain.iter().find_map(|each| each.source.epoch());
    let mut writer = Claim { epoch: first_known.unwrap_or(claim.epoch), ..claim };
    for segment in &mut chain {
        writer.epoch = segment.source.epoch().unwrap_or(writer.epoch);
        if segment.source == Source::Index {
            let bytes = place.manifest_from_index(segment.link, writer, keys).await?.encode(id);
            segment.link.manifest_bytes = bytes.len() as u32;
            put_and_compare(store, &segment.link.name().manifest_key(folder), bytes).await?;
        }
    }
    let (old, pages) = place.head_over(&chain, claim.node);
    place.require_replaceable(&old, claim)?;
    place.store_pages(pages).await?;
    let head = old.successor(old.attempt, claim);
    place.swap(&head, version).await?;
    Ok(head.offsets())
}

impl RemoteFolder<'_> {
    /// The head if it is sound, and the version of whatever is there.
    async fn head_or_damage(self) -> Result<(Option<Head>, Option<Version>), TierError> {
        let key = Head::key(self.folder);
        let Some(object) = find(self.store, &key).await? else { return Ok((None, None)) };
        match Head::decode(&object.body, self.id) {
            Ok(head) => Ok((Some(head), Some(object.version))),
            Err(error) => TierError::unless_damage(&key, &error).map(|()| (None, Some(object.version))),
        }
    }
}
