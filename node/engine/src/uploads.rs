//! Keeps the bucket's copies of the keyed tables, under `metadata/`, current.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use firn_catalog::{CATALOG_OBJECT, SLOTS, TABLE, attached_object, encode_table};
use firn_io::{Class, Signal, Stopped, off_shard, spawn_in, timeout};
use firn_log::{Records, Table};
use firn_tier::{TierError, put_metadata};

use crate::attached;
use crate::engine::Engine;

/// Changes that come closer together than this share an upload.
const CATALOG_DELAY: Duration = Duration::from_secs(1);

/// Whether the bucket's copy of a table is behind.
#[derive(Default)]
pub(crate) struct Upload {
    /// Counts the requests. The next two are values that it has had.
    latest: Cell<u64>,
    uploaded: Cell<u64>,
    /// What a drain waits for.
    awaited: Cell<u64>,
    /// The next attempt is made without the delay.
    is_urgent: Cell<bool>,
    /// Of the last attempt.
    failure: RefCell<Option<String>>,
    requested: Signal,
    attempted: Signal,
}

impl Upload {
    pub fn request(&self) {
        let was_due = self.is_due();
        self.latest.update(|count| count + 1);
        if !was_due {
            self.requested.notify();
        }
    }

    fn is_due(&self) -> bool {
        self.uploaded.get() < self.latest.get()
    }

    /// Waits until the requests so far are met. While attempts are failing it fails at once.
    async fn catch_up(&self) -> Result<(), String> {
        let latest = self.latest.get();
        while self.uploaded.get() < latest {
            self.failure().map_or(Ok(()), Err)?;
            self.is_urgent.set(true);
            self.requested.notify();
            self.attempted.notified().await;
        }
        Ok(())
    }

    /// Has the copy uploaded now, though nothing has changed. An attempt that is under way may still fail.
    async fn renew(&self) -> Result<(), String> {
        let attempt = async || {
            self.request();
            self.failure.take();
            self.catch_up().await
        };
        if attempt().await.is_ok() { Ok(()) } else { attempt().await }
    }

    pub fn is_awaited(&self) -> bool {
        self.uploaded.get() < self.awaited.get()
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.borrow().clone()
    }
}

impl Engine {
    /// Succeeds once the bucket has the catalog as it is now, so that a restore would know what this node is about to
    /// do there. A node that has been superseded gets no further.
    pub(crate) async fn upload_catalog(&self) -> Result<(), TierError> {
        let catch_up = async |engine: Rc<Engine>| {
            let upload = engine.uploads.borrow().get(&TABLE).cloned();
            upload.ok_or("the node is starting")?.catch_up().await
        };
        let outcome = self.handle.call(self.catalog_shard(), catch_up).await;
        let outcome = outcome.unwrap_or_else(|stopped| Err(stopped.to_string()));
        outcome.map_err(|reason| TierError::Unavailable(format!("the catalog must reach the bucket first: {reason}")))
    }

    /// Uploads `metadata/<name>`, which is a copy of `table` or of a slot of it, by the task that keeps it current.
    pub(crate) async fn upload_again(&self, table: Table, name: String) -> Result<Result<(), String>, Stopped> {
        let is_attached = table == attached::TABLE;
        let shard = if is_attached { self.catalog_shard() } else { self.handle.table_owner(table) };
        let upload = async move |engine: Rc<Engine>| {
            if is_attached {
                let slot = (0..SLOTS).position(|slot| attached_object(slot) == name);
                return slot
                    .and_then(|slot| engine.slot_uploads().get(slot))
                    .ok_or("there is no such slot")?
                    .renew()
                    .await;
            }
            if !engine.uploads.borrow().contains_key(&table) {
                engine.start_uploads(table, name, CATALOG_DELAY, false);
            }
            let upload = engine.uploads.borrow()[&table].clone();
            upload.renew().await
        };
        self.handle.call(shard, upload).await
    }

    pub(crate) fn all_uploads(&self) -> Vec<Rc<Upload>> {
        self.uploads.borrow().values().chain(self.slots.uploads()).cloned().collect()
    }

    /// Has the copies that are behind uploaded now. The catalog goes in any case, which shows that the bucket is there.
    pub(crate) fn hasten_uploads(&self) {
        self.uploads.borrow().get(&TABLE).inspect(|upload| upload.request());
        for upload in self.all_uploads().iter().filter(|upload| upload.is_due()) {
            upload.awaited.set(upload.latest.get());
            upload.is_urgent.set(true);
            upload.requested.notify();
        }
    }

    pub(crate) fn start_catalog_uploads(self: &Rc<Self>) {
        self.start_uploads(TABLE, CATALOG_OBJECT.into(), CATALOG_DELAY, true);
    }

    /// Keeps the bucket's copy of a table current, `delay` behind, for as long as the shard lives.
    pub(crate) fn start_uploads(self: &Rc<Self>, table: Table, name: String, delay: Duration, is_due: bool) {
        let upload = self.keep_uploading(name, delay, async move |engine| {
            let records = engine.log.records(table);
            engine.log.settle().await;
            Ok(records)
        });
        if is_due {
            upload.request();
        }
        self.uploads.borrow_mut().insert(table, upload);
    }

    /// Uploads what `durable_records` returns as `metadata/<name>`, `delay` after each request.
    pub(crate) fn keep_uploading(
        self: &Rc<Self>,
        name: String,
        delay: Duration,
        durable_records: impl AsyncFn(&Engine) -> Result<Records, Stopped> + 'static,
    ) -> Rc<Upload> {
        let (this, upload) = (self.clone(), Rc::<Upload>::default());
        let requests = upload.clone();
        spawn_in(Class::Background, async move {
            loop {
                upload.requested.until(|| upload.is_due()).await;
                timeout(delay, upload.requested.until(|| upload.is_urgent.get())).await;
                upload.is_urgent.set(false);
                if !this.owns_prefix.get() {
                    continue;
                }
                let latest = upload.latest.get();
                let Ok(records) = durable_records(&this).await else { return };
                let body = off_shard(move || encode_table(&records)).await;
                let outcome = put_metadata(&*this.store, this.identity.claim, this.tier.keys(), &name, body).await;
                let has_warned = upload.failure.replace(outcome.as_ref().err().map(ToString::to_string)).is_some();
                if let Err(TierError::Fenced(_)) = outcome {
                    this.question_prefix();
                }
                match outcome {
                    Ok(()) => upload.uploaded.set(latest),
                    Err(_) if has_warned => {}
                    Err(error) => tracing::warn!("cannot upload metadata/{name}, and will keep trying: {error}"),
                }
                upload.attempted.notify();
            }
        });
        requests
    }
}
