//! A bucket at the far end of a bad network.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use async_trait::async_trait;
use bytes::Bytes;
use firn_io::{Moment, now, wall_ms};
use firn_store::{
    Condition, Error, ErrorKind, MemoryStore, Object, Operation, Page, Part, Result, Store, Upload, Version,
};

use crate::chance::{one_in, one_of, pause, up_to_ms};
use crate::tally::{Event, note};

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Network {
    #[default]
    Sound,
    Slow,
    /// One request in this many goes wrong.
    Flaky(u32),
    Down,
    /// Reads go through.
    RefusesWrites,
}

/// A swap that has been reported as failed, and is still on its way.
struct Straggler {
    arrival: Moment,
    key: String,
    body: Vec<Bytes>,
    condition: Condition,
}

#[derive(Default)]
struct State {
    network: Network,
    stragglers: Vec<Straggler>,
}

#[derive(Default)]
pub struct Bucket {
    /// Past the network.
    pub objects: MemoryStore,
    state: Mutex<State>,
}

impl Bucket {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("one thread")
    }

    pub fn set_network(&self, network: Network) {
        self.state().network = network;
    }

    fn goes_wrong(&self) -> bool {
        matches!(self.state().network, Network::Flaky(count) if one_in(count))
    }

    async fn travel(&self) {
        let is_slow = self.state().network == Network::Slow || one_in(100);
        pause(if is_slow { 600 } else { 15 }).await;
    }

    async fn land_stragglers(&self) {
        let arrived = Vec::from_iter(self.state().stragglers.extract_if(.., |it| it.arrival <= now()));
        for Straggler { key, body, condition, .. } in arrived {
            if self.objects.put(&key, body, condition).await.is_ok() {
                note(Event::LandedLate, key);
            }
        }
    }

    async fn call<T, F>(&self, operation: Operation, key: &str, effect: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let fail = |event, kind| {
            note(event, format_args!("{operation} {key}"));
            Err(Error::new(kind, operation, key, "the simulated network failed"))
        };
        self.travel().await;
        self.objects.set_time_ms(wall_ms());
        self.land_stragglers().await;
        let network = self.state().network;
        if network == Network::Down || self.goes_wrong() {
            return fail(Event::RequestFailed, ErrorKind::Unavailable);
        }
        if network == Network::RefusesWrites && operation.writes() {
            return fail(Event::RequestFailed, one_of(&[ErrorKind::Unavailable, ErrorKind::Denied]));
        }
        if operation.writes() && self.goes_wrong() {
            note(Event::RequestRepeated, format_args!("{operation} {key}"));
            drop(effect().await);
            self.travel().await;
        }
        let reply = effect().await;
        tracing::debug!(target: "bucket", "{operation} {key}: {:?}", reply.as_ref().map(drop).map_err(|it| it.kind));
        self.travel().await;
        if self.goes_wrong() { fail(Event::ReplyLost, ErrorKind::Unavailable) } else { reply }
    }
}

#[async_trait]
impl Store for Bucket {
    async fn get(&self, key: &str) -> Result<Object> {
        self.call(Operation::Get, key, || self.objects.get(key)).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        self.call(Operation::GetRange, key, || self.objects.get_range(key, range.clone())).await
    }

    async fn size(&self, key: &str) -> Result<u64> {
        self.call(Operation::Size, key, || self.objects.size(key)).await
    }

    async fn put(&self, key: &str, body: Vec<Bytes>, condition: Condition) -> Result<Version> {
        // Other writes that land late are the real stores' business: they delete such keys again.
        if matches!(condition, Condition::Matches(_)) && self.goes_wrong() {
            let arrival = now() + up_to_ms(500);
            self.state().stragglers.push(Straggler { arrival, key: key.to_owned(), body, condition });
            self.travel().await;
            return Err(Error::new(ErrorKind::Unavailable, Operation::Put, key, "the simulated request timed out"));
        }
        if key.contains(".page") {
            note(Event::Paged, key);
        }
        self.call(Operation::Put, key, || self.objects.put(key, body.clone(), condition.clone())).await
    }

    async fn begin_upload(&self, key: &str) -> Result<Upload> {
        self.call(Operation::BeginUpload, key, || self.objects.begin_upload(key)).await
    }

    async fn put_part(&self, upload: &Upload, number: u32, body: Vec<Bytes>) -> Result<Part> {
        self.call(Operation::PutPart, &upload.key, || self.objects.put_part(upload, number, body.clone())).await
    }

    async fn complete_upload(&self, upload: &Upload, parts: Vec<Part>) -> Result<()> {
        self.call(Operation::CompleteUpload, &upload.key, || self.objects.complete_upload(upload, parts.clone())).await
    }

    async fn abort_upload(&self, upload: &Upload) -> Result<()> {
        self.call(Operation::AbortUpload, &upload.key, || self.objects.abort_upload(upload)).await
    }

    async fn list_uploads(&self, prefix: &str) -> Result<Vec<Upload>> {
        self.call(Operation::ListUploads, prefix, || self.objects.list_uploads(prefix)).await
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        let some = if self.goes_wrong() { &keys[..keys.len() / 2] } else { keys };
        let first = keys.first().map_or("", String::as_str);
        self.call(Operation::Delete, first, || self.objects.delete(some)).await?;
        match some.len() == keys.len() {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Unavailable, Operation::Delete, first, "only some keys were deleted")),
        }
    }

    async fn list(&self, prefix: &str, from: Option<&str>) -> Result<Page> {
        self.call(Operation::List, prefix, || self.objects.list(prefix, from)).await
    }
}
