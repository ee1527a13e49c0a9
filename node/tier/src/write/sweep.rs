//! Deletes a head's garbage. What the bucket refuses holds back nothing else, and is carried from head to head.

use std::collections::BTreeSet;
use std::slice;

use crate::format::{Garbage, Name, State};
use crate::requests::try_each;
use crate::{RemoteLog, Tier, TierError};

/// A bucket that refuses deletes must not fill the disk, so offload goes on until the head carries this much garbage.
pub(crate) const OFFLOAD_GARBAGE_LIMIT: usize = 1024;
/// Expiry waits while the bucket refuses to delete this much, which is well before offload would have to.
pub(super) const EXPIRY_GARBAGE_LIMIT: usize = 512;

impl Tier {
    /// Deletes all at once, or failing that one by one. Returns as [`try_each`] does.
    pub(super) async fn delete_each<'a>(&self, keys: &'a [String]) -> (Vec<&'a String>, Result<(), TierError>) {
        match self.store.delete(keys).await {
            Ok(()) => (Vec::new(), Ok(())),
            Err(_) => try_each(keys, async |key| Ok(self.store.delete(slice::from_ref(key)).await?)).await,
        }
    }

    pub(super) async fn abort_uploads(&self, prefix: &str) -> Result<(), TierError> {
        let uploads = self.store.list_uploads(prefix).await?;
        try_each(&uploads, async |upload| Ok(self.store.abort_upload(upload).await?)).await.1
    }
}

impl RemoteLog {
    /// Comes before an attempt. What the bucket refuses fails it only at `limit` entries, which bounds the head.
    pub(crate) async fn make_way(&self, limit: usize) -> Result<(), TierError> {
        self.settle().await?;
        let is_crowded = || self.state().garbage().len() >= limit;
        match self.sweep(if is_crowded() { 0 } else { self.refused.get() }).await {
            Err(error) if is_crowded() || matches!(error, TierError::Local(_)) => return Err(error),
            Err(error) => tracing::warn!("{error}"),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Deletes the committed head's garbage, but for the first `skipped` entries.
    pub(super) async fn sweep(&self, skipped: usize) -> Result<(), TierError> {
        let state = self.state();
        let Some(garbage) = state.garbage().get(skipped..).filter(|rest| !rest.is_empty()) else { return Ok(()) };
        // Uploads go first, or one could be completed after its object was deleted.
        let uploads = garbage.iter().filter(|each| each.has_uploads).map(|each| each.name.log_key(&self.folder));
        let uploads = Vec::from_iter(uploads);
        let (unaborted, aborted) = try_each(&uploads, async |key| self.tier.abort_uploads(key).await).await;
        let keys: Vec<String> = garbage.iter().flat_map(|each| each.name.keys(&self.folder)).collect();
        let (undeleted, deleted) = self.tier.delete_each(&keys).await;
        let pages: Vec<Name> = garbage.iter().map(|each| each.name).filter(|name| !name.is_segment()).collect();
        let removed = self.remove_local_pages(&pages).await;

        let left = BTreeSet::from_iter(unaborted.into_iter().chain(undeleted));
        let stays = |each: &&Garbage| {
            (removed.is_err() && !each.name.is_segment())
                || each.name.keys(&self.folder).iter().any(|key| left.contains(key))
        };
        let unswept = Vec::from_iter(state.garbage()[..skipped].iter().chain(garbage.iter().filter(stays)).copied());
        let refused = unswept.len();
        if refused < state.garbage().len() {
            self.save(State { unswept: Some(unswept), ..State::clone(&state) }).await?;
        }
        self.refused.set(refused);
        aborted.and(deleted).and(removed)
    }

    async fn remove_local_pages(&self, pages: &[Name]) -> Result<(), TierError> {
        if pages.is_empty() {
            return Ok(());
        }
        let disk = &self.tier.disk;
        for page in pages {
            let path = page.page_path(&self.directory);
            disk.remove(&path.with_added_extension("new")).await?;
            disk.remove(&path).await?;
        }
        match disk.sync_directory(&Name::pages_directory(&self.directory)).await {
            Err(error) if !error.is_missing() => Err(error.into()),
            _ => Ok(()),
        }
    }
}
