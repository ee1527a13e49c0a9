//! The node's own dealings with the bucket: that the prefix is still its own, and a copy of its metadata.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use firn_catalog::{TABLE, encode_table};
use firn_io::{Class, Signal, off_shard, sleep, spawn_in};
use firn_log::Table;
use firn_store::Store;
use firn_tier::{PrefixError, check_prefix, put_metadata};

use crate::engine::Engine;

const OWNER_CHECK: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);
/// Changes that come closer together than this share an upload.
const CATALOG_DELAY: Duration = Duration::from_secs(1);

/// Whether the bucket's copy of a table is behind.
pub(crate) struct Upload {
    is_due: Cell<bool>,
    requested: Signal,
}

impl Upload {
    pub fn request(&self) {
        self.is_due.set(true);
        self.requested.notify();
    }
}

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

    pub(crate) fn start_catalog_uploads(self: &Rc<Self>) {
        self.start_uploads(TABLE, "catalog".into(), CATALOG_DELAY, true);
    }

    /// Keeps the bucket's copy of a table current, `delay` behind, for as long as the shard lives.
    pub(crate) fn start_uploads(self: &Rc<Self>, table: Table, name: String, delay: Duration, is_due: bool) {
        let (this, upload) = (self.clone(), Rc::new(Upload { is_due: is_due.into(), requested: Signal::default() }));
        self.uploads.borrow_mut().insert(table, upload.clone());
        spawn_in(Class::Background, async move {
            let mut has_warned = false;
            loop {
                upload.requested.until(|| upload.is_due.get()).await;
                sleep(delay).await;
                if !this.owns_prefix.get() {
                    continue;
                }
                upload.is_due.set(false);
                let records = this.log.records(table);
                this.log.settle().await;
                let body = off_shard(move || encode_table(&records)).await;
                let outcome = put_metadata(&*this.store, this.identity.claim, &name, body).await;
                if let Err(error) = &outcome {
                    upload.request();
                    if !has_warned {
                        tracing::warn!("cannot upload metadata/{name}, and will keep trying: {error}");
                    }
                }
                has_warned = outcome.is_err();
            }
        });
    }
}
