//! The node's own dealings with the bucket: that the prefix is still its own, and a copy of its metadata.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use firn_catalog::{TABLE, encode_table};
use firn_io::sleep;
use firn_store::Store;
use firn_tier::{PrefixError, check_prefix, put_metadata};

use crate::engine::Engine;

const OWNER_CHECK: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);
/// Changes that come closer together than this share an upload.
const METADATA_DELAY: Duration = Duration::from_secs(1);

impl Engine {
    /// Runs until another node has taken the prefix, and returns the error that says so.
    pub(crate) async fn watch_prefix(&self, store: &dyn Store) -> PrefixError {
        let mut has_warned = false;
        loop {
            sleep(if self.owns_prefix.get() { OWNER_CHECK } else { RETRY }).await;
            let owns_prefix = match check_prefix(store, self.identity.claim).await {
                Ok(()) => true,
                Err(error @ PrefixError::Taken { .. }) => return error,
                Err(PrefixError::Unreachable { .. }) => continue,
                Err(error) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::error!("offload is paused: {error}");
                    }
                    false
                }
            };
            has_warned &= !owns_prefix;
            if owns_prefix != self.owns_prefix.get() {
                let _ = self.on_every_shard(async move |engine| engine.owns_prefix.set(owns_prefix)).await;
            }
        }
    }

    /// Keeps the bucket's copy of the catalog current, for as long as the shard lives.
    pub(crate) async fn upload_catalog(self: Rc<Self>, store: Arc<dyn Store>) {
        let mut has_warned = false;
        loop {
            sleep(METADATA_DELAY).await;
            if !self.owns_prefix.get() {
                continue;
            }
            let changed = self.writer.changed.notified();
            let body = encode_table(&self.log.records(TABLE));
            self.log.settle().await;
            match put_metadata(&*store, self.identity.claim, "catalog", body).await {
                Ok(()) => {
                    has_warned = false;
                    changed.await;
                }
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!("cannot upload the catalog, and will keep trying: {error}");
                }
                Err(_) => {}
            }
        }
    }
}
