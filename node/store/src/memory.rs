//! A store for seeded simulations: it runs inline, with no thread, clock or randomness.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;

use crate::error::{ErrorKind, Failure, Operation, Outcome, Result};
use crate::key::{check_key, check_prefix};
use crate::store::{
    Condition, DatedUploads, Entry, MIN_PART_BYTES, Object, PAGE_ENTRIES, Page, Part, Store, Upload, Version,
    body_bytes, body_crc32c, check_part_number, check_parts, check_range,
};

/// A call, as the hook sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub operation: Operation,
    /// The key; for a listing the prefix, and for a delete the first key.
    pub key: String,
    pub range: Option<Range<u64>>,
}

/// What the hook makes of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Proceed,
    /// Fails without taking effect.
    Fail(ErrorKind),
    /// Takes effect, then fails as `Unavailable`.
    LoseReply,
    /// Takes effect twice and gives the second answer, as a real store does when it retries after a lost reply.
    Repeat,
}

/// Calls that were made, failed ones too, and the bytes of the bodies that reached or left the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub requests: u64,
    pub bytes: u64,
}

type Hook = Arc<dyn Fn(Call) -> Pin<Box<dyn Future<Output = Verdict> + Send>> + Send + Sync>;

/// Clones share their objects, counters and hook.
#[derive(Clone, Default)]
pub struct MemoryStore {
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    objects: BTreeMap<String, Stored>,
    uploads: BTreeMap<Upload, Unfinished>,
    usage: BTreeMap<Operation, Usage>,
    hook: Option<Hook>,
    serial: u64,
    now_ms: i64,
    small_parts: bool,
}

struct Unfinished {
    parts: BTreeMap<u32, (Part, Bytes)>,
    begun_ms: i64,
}

struct Stored {
    object: Object,
    modified_ms: i64,
}

impl State {
    fn next_tag(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }

    fn insert(&mut self, key: &str, body: Bytes) -> Version {
        let version = Version(self.next_tag());
        let object = Object { body, version: version.clone() };
        self.objects.insert(key.to_owned(), Stored { object, modified_ms: self.now_ms });
        version
    }

    fn object(&self, key: &str) -> Outcome<&Object> {
        check_key(key)?;
        self.objects.get(key).map(|stored| &stored.object).ok_or_else(Failure::no_object)
    }

    fn count_bytes(&mut self, operation: Operation, bytes: u64) {
        self.usage.entry(operation).or_default().bytes += bytes;
    }
}

impl MemoryStore {
    pub fn new() -> Self {
        Self::default()
    }

    /// Awaits `hook` before each call from now on. It delays the call for as long as it stays pending.
    pub fn set_hook<F>(&self, hook: impl Fn(Call) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        self.state().hook = Some(Arc::new(move |call| Box::pin(hook(call))));
    }

    pub fn clear_hook(&self) {
        self.state().hook = None;
    }

    /// Sets the modification time of the objects written from now on.
    pub fn set_time_ms(&self, now_ms: i64) {
        self.state().now_ms = now_ms;
    }

    /// Waives [`MIN_PART_BYTES`], so that a simulation reaches multipart uploads with little data.
    pub fn allow_small_parts(&self) {
        self.state().small_parts = true;
    }

    /// Every key, in order. This and the methods below are not counted and bypass the hook.
    pub fn keys(&self) -> Vec<String> {
        self.state().objects.keys().cloned().collect()
    }

    pub fn peek(&self, key: &str) -> Option<Bytes> {
        self.state().objects.get(key).map(|stored| stored.object.body.clone())
    }

    /// Creates or replaces an object, with a new version, as another writer would.
    pub fn insert(&self, key: &str, body: impl Into<Bytes>) {
        self.state().insert(key, body.into());
    }

    /// Returns whether the object existed.
    pub fn remove(&self, key: &str) -> bool {
        self.state().objects.remove(key).is_some()
    }

    /// Changes an object's bytes and keeps its version, as rot would. Panics if there is no such object.
    pub fn damage(&self, key: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut state = self.state();
        let stored = state.objects.get_mut(key).unwrap_or_else(|| panic!("no object {key:?} to damage"));
        let mut body = stored.object.body.to_vec();
        change(&mut body);
        stored.object.body = body.into();
    }

    pub fn unfinished_uploads(&self) -> Vec<Upload> {
        self.state().uploads.keys().cloned().collect()
    }

    pub fn usage(&self, operation: Operation) -> Usage {
        self.state().usage.get(&operation).copied().unwrap_or_default()
    }

    pub fn total_usage(&self) -> Usage {
        self.state().usage.values().fold(Usage::default(), |sum, usage| Usage {
            requests: sum.requests + usage.requests,
            bytes: sum.bytes + usage.bytes,
        })
    }

    pub fn reset_usage(&self) {
        self.state().usage.clear();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn call<T>(
        &self,
        operation: Operation,
        key: &str,
        range: Option<Range<u64>>,
        effect: impl Fn(&mut State) -> Outcome<T>,
    ) -> Result<T> {
        let hook = {
            let mut state = self.state();
            state.usage.entry(operation).or_default().requests += 1;
            state.hook.clone()
        };
        let verdict = match hook {
            Some(hook) => hook(Call { operation, key: key.to_owned(), range }).await,
            None => Verdict::Proceed,
        };
        let state = &mut self.state();
        if matches!(verdict, Verdict::LoseReply | Verdict::Repeat) {
            drop(effect(state));
        }
        match verdict {
            Verdict::Proceed | Verdict::Repeat => effect(state),
            Verdict::Fail(kind) => Err(Failure::new(kind, "injected failure")),
            Verdict::LoseReply => Err(Failure::new(ErrorKind::Unavailable, "injected loss of the reply")),
        }
        .map_err(|failure| failure.during(operation, key))
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, key: &str) -> Result<Object> {
        self.call(Operation::Get, key, None, |state| {
            let object = state.object(key)?.clone();
            state.count_bytes(Operation::Get, object.body.len() as u64);
            Ok(object)
        })
        .await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        self.call(Operation::GetRange, key, Some(range.clone()), |state| {
            let body = &state.object(key)?.body;
            check_range(&range, body.len() as u64)?;
            let bytes = Bytes::copy_from_slice(&body[range.start as usize..range.end as usize]);
            state.count_bytes(Operation::GetRange, bytes.len() as u64);
            Ok(bytes)
        })
        .await
    }

    async fn size(&self, key: &str) -> Result<u64> {
        self.call(Operation::Size, key, None, |state| Ok(state.object(key)?.body.len() as u64)).await
    }

    async fn put(&self, key: &str, body: Vec<Bytes>, condition: Condition) -> Result<Version> {
        self.call(Operation::Put, key, None, |state| {
            check_key(key)?;
            state.count_bytes(Operation::Put, body_bytes(&body));
            let current = state.objects.get(key).map(|stored| &stored.object.version);
            let holds = match &condition {
                Condition::None => true,
                Condition::Absent => current.is_none(),
                Condition::Matches(version) => current == Some(version),
            };
            if holds { Ok(state.insert(key, body.concat().into())) } else { Err(Failure::lost_condition()) }
        })
        .await
    }

    async fn begin_upload(&self, key: &str) -> Result<Upload> {
        self.call(Operation::BeginUpload, key, None, |state| {
            check_key(key)?;
            let upload = Upload { key: key.to_owned(), id: state.next_tag() };
            state.uploads.insert(upload.clone(), Unfinished { parts: BTreeMap::new(), begun_ms: state.now_ms });
            Ok(upload)
        })
        .await
    }

    async fn put_part(&self, upload: &Upload, number: u32, body: Vec<Bytes>) -> Result<Part> {
        self.call(Operation::PutPart, &upload.key, None, |state| {
            check_part_number(number)?;
            let size_bytes = body_bytes(&body);
            let part = Part { number, tag: state.next_tag(), size_bytes, crc32c: body_crc32c(&body) };
            state.count_bytes(Operation::PutPart, size_bytes);
            let parts = &mut state.uploads.get_mut(upload).ok_or_else(Failure::no_upload)?.parts;
            parts.insert(number, (part.clone(), body.concat().into()));
            Ok(part)
        })
        .await
    }

    async fn complete_upload(&self, upload: &Upload, parts: Vec<Part>) -> Result<()> {
        self.call(Operation::CompleteUpload, &upload.key, None, |state| {
            let floor_bytes = if state.small_parts { MIN_PART_BYTES as u64 } else { 0 };
            let pad = |part: &Part| Part { size_bytes: part.size_bytes.max(floor_bytes), ..part.clone() };
            check_parts(&parts.iter().map(pad).collect::<Vec<_>>())?;
            let Some(held) = state.uploads.get(upload) else {
                let size_bytes: u64 = parts.iter().map(|part| part.size_bytes).sum();
                let completed = state.object(&upload.key).is_ok_and(|object| object.body.len() as u64 == size_bytes);
                return if completed { Ok(()) } else { Err(Failure::no_upload()) };
            };
            let mut body = Vec::new();
            for part in &parts {
                match held.parts.get(&part.number) {
                    Some((receipt, bytes)) if receipt == part => body.extend_from_slice(bytes),
                    _ => return Err(Failure::invalid(format!("part {} is not the one that was put", part.number))),
                }
            }
            state.uploads.remove(upload);
            state.insert(&upload.key, body.into());
            Ok(())
        })
        .await
    }

    async fn abort_upload(&self, upload: &Upload) -> Result<()> {
        self.call(Operation::AbortUpload, &upload.key, None, |state| {
            state.uploads.remove(upload);
            Ok(())
        })
        .await
    }

    async fn list_uploads(&self, prefix: &str) -> Result<Vec<Upload>> {
        Ok(self.list_dated_uploads(prefix).await?.into_keys().collect())
    }

    async fn list_dated_uploads(&self, prefix: &str) -> Result<DatedUploads> {
        self.call(Operation::ListUploads, prefix, None, |state| {
            check_prefix(prefix)?;
            let uploads = state.uploads.iter().filter(|(upload, _)| upload.key.starts_with(prefix));
            Ok(uploads.map(|(upload, held)| (upload.clone(), Some(held.begun_ms))).collect())
        })
        .await
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        let Some(first) = keys.first() else { return Ok(()) };
        self.call(Operation::Delete, first, None, |state| {
            keys.iter().try_for_each(|key| check_key(key))?;
            for key in keys {
                state.objects.remove(key);
            }
            Ok(())
        })
        .await
    }

    async fn list(&self, prefix: &str, from: Option<&str>) -> Result<Page> {
        self.call(Operation::List, prefix, None, |state| {
            check_prefix(prefix)?;
            let start = from.map_or(Bound::Included(prefix), Bound::Excluded);
            let entries: Vec<_> = (state.objects.range::<str, _>((start, Bound::Unbounded)))
                .take_while(|(key, _)| key.starts_with(prefix))
                .take(PAGE_ENTRIES)
                .map(|(key, stored)| Entry {
                    key: key.clone(),
                    size_bytes: stored.object.body.len() as u64,
                    modified_ms: stored.modified_ms,
                })
                .collect();
            let next = entries.get(PAGE_ENTRIES - 1).map(|last| last.key.clone());
            Ok(Page { entries, next })
        })
        .await
    }
}
