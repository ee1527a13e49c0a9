//! Removes a deleted topic from the bucket.

use crate::format::Head;
use crate::requests::try_each;
use crate::{RemoteLog, Tier, TierError};

impl RemoteLog {
    /// Aborts the uploads that may be unfinished, before the log is deleted. Not every store lists them by prefix, so
    /// this takes the keys that the local state has.
    pub async fn abandon(&self) -> Result<(), TierError> {
        let state = self.state();
        let intended = state.intent.iter().flat_map(|intent| &intent.objects);
        let uploads = Vec::from_iter(intended.chain(state.garbage()).filter(|each| each.has_uploads));
        let (_, aborted) =
            try_each(&uploads, async |each| self.tier.abort_uploads(&each.name.log_key(&self.folder)).await).await;
        // A write that is still on its way shows in no listing. The store sees to it if it is told the key.
        if let Some(intent) = &state.intent {
            let keys = intent.objects.iter().flat_map(|each| each.name.keys(&self.folder));
            self.tier.store.delete(&Vec::from_iter(keys.chain([Head::key(&self.folder)]))).await?;
        }
        aborted
    }
}

impl Tier {
    /// Deletes every object under a topic's folder. Nothing may be writing there. A failure spares no other object.
    pub async fn purge(&self, folder: &str) -> Result<(), TierError> {
        let prefix = format!("{folder}/");
        let mut outcome = self.abort_uploads(&prefix).await;
        let mut from = None;
        loop {
            let page = self.store.list(&prefix, from.as_deref()).await?;
            let keys = Vec::from_iter(page.entries.into_iter().map(|entry| entry.key));
            outcome = outcome.and(self.delete_each(&keys).await.1);
            from = page.next;
            if from.is_none() {
                return outcome;
            }
        }
    }
}
