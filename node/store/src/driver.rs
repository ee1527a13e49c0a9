//! Turns a backend into a store: its own threads, bounded concurrency, time-outs and retries.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::backend::Backend;
use crate::error::{ErrorKind, Failure, Operation, Outcome, Result};
use crate::key::{check_key, check_prefix};
use crate::store::{check_part_number, check_parts, check_range};
use crate::watchdog::Watchdog;
use crate::{Condition, Object, Options, PAGE_ENTRIES, Page, Part, Store, StoreSettings, Upload, Version};

/// These wait for the server to work through many parts or keys, with nothing to show meanwhile.
const SLOW_OPERATIONS: [Operation; 2] = [Operation::CompleteUpload, Operation::Delete];
const SLOW_TIMEOUT_FACTOR: u32 = 4;

pub(crate) struct Driver<B> {
    shared: Arc<Shared<B>>,
    handle: Handle,
    /// Taken on drop.
    runtime: Option<Runtime>,
}

struct Shared<B> {
    backend: Arc<B>,
    settings: StoreSettings,
    reads: Semaphore,
    writes: Semaphore,
}

impl<B: Backend> Driver<B> {
    pub fn start(backend: B, options: Options) -> Outcome<Arc<dyn Store>> {
        let Options { settings, threads, on_thread_start, .. } = options;
        let (reads, writes) = (settings.max_concurrent_reads, settings.max_concurrent_writes);
        if threads == 0 || reads == 0 || writes == 0 {
            return Err(Failure::invalid("a store needs at least one thread, one read and one write at a time"));
        }
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads).max_blocking_threads(reads + writes).thread_name("firn-store").enable_all();
        if let Some(hook) = on_thread_start {
            builder.on_thread_start(move || hook());
        }
        let runtime = builder.build().map_err(|error| Failure::unavailable(format!("no threads for it: {error}")))?;
        let (reads, writes) = (Semaphore::new(reads), Semaphore::new(writes));
        let shared = Arc::new(Shared { backend: Arc::new(backend), settings, reads, writes });
        Ok(Arc::new(Self { shared, handle: runtime.handle().clone(), runtime: Some(runtime) }))
    }

    /// Unless `checked` is a failure, runs `attempt` on the store's threads, each time with a clone of `arguments`.
    async fn call<A, T, F>(
        &self,
        operation: Operation,
        key: &str,
        checked: Outcome<()>,
        arguments: A,
        attempt: fn(Arc<B>, A, Watchdog) -> F,
    ) -> Result<T>
    where
        A: Clone + Send + Sync + 'static,
        T: Send + 'static,
        F: Future<Output = Outcome<T>> + Send + 'static,
    {
        let failed = |failure: Failure| failure.during(operation, key);
        checked.map_err(failed)?;
        let shared = self.shared.clone();
        let task = self.handle.spawn(async move {
            shared.retry(operation, |watchdog| attempt(shared.backend.clone(), arguments.clone(), watchdog)).await
        });
        join(task).await.map_err(failed)
    }
}

impl<B> Shared<B> {
    async fn retry<T, F>(&self, operation: Operation, attempt: impl Fn(Watchdog) -> F) -> Outcome<T>
    where
        F: Future<Output = Outcome<T>>,
    {
        let slots = if operation.writes() { &self.writes } else { &self.reads };
        let factor = if SLOW_OPERATIONS.contains(&operation) { SLOW_TIMEOUT_FACTOR } else { 1 };
        let mut attempts = 0;
        loop {
            let slot = slots.acquire().await.map_err(Failure::unavailable)?;
            let watchdog = Watchdog::new(self.settings.request_timeout.duration() * factor);
            let failure = match watchdog.watch(attempt(watchdog.clone())).await {
                Err(failure) if failure.kind == ErrorKind::Unavailable => failure,
                settled => return settled,
            };
            drop(slot);
            attempts += 1;
            if attempts >= self.settings.request_attempts {
                return Err(failure);
            }
            tracing::debug!(?operation, attempts, cause = ?failure.cause, "retrying a request to the bucket");
            tokio::time::sleep(backoff(&self.settings, attempts)).await;
        }
    }
}

fn backoff(settings: &StoreSettings, attempts: u32) -> Duration {
    let doubled = settings.retry_backoff.duration().saturating_mul(2u32.saturating_pow(attempts - 1));
    doubled.min(settings.retry_backoff_max.duration()).mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Awaits a task, and aborts it if dropped first.
pub(crate) async fn join<T>(task: JoinHandle<Outcome<T>>) -> Outcome<T> {
    struct Abort<T>(JoinHandle<T>);
    impl<T> Drop for Abort<T> {
        fn drop(&mut self) {
            self.0.abort();
        }
    }

    let mut task = Abort(task);
    (&mut task.0).await.map_err(Failure::unavailable)?
}

impl<B> Drop for Driver<B> {
    fn drop(&mut self) {
        // Waiting for the threads would block a shard, for ever if a disk hangs.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[async_trait]
impl<B: Backend> Store for Driver<B> {
    async fn get(&self, key: &str) -> Result<Object> {
        self.call(Operation::Get, key, check_key(key), key.to_owned(), |backend, key, watchdog| async move {
            backend.get(key, watchdog).await
        })
        .await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        let checked = check_key(key).and(check_range(&range, i64::MAX as u64));
        let arguments = (key.to_owned(), range);
        self.call(Operation::GetRange, key, checked, arguments, |backend, (key, range), watchdog| async move {
            backend.get_range(key, range, watchdog).await
        })
        .await
    }

    async fn size(&self, key: &str) -> Result<u64> {
        self.call(Operation::Size, key, check_key(key), key.to_owned(), |backend, key, watchdog| async move {
            backend.size(key, watchdog).await
        })
        .await
    }

    async fn put(&self, key: &str, body: Vec<Bytes>, condition: Condition) -> Result<Version> {
        let (checked, arguments) = (check_key(key), (key.to_owned(), body, condition));
        self.call(Operation::Put, key, checked, arguments, |backend, (key, body, condition), watchdog| async move {
            backend.put(key, body, condition, watchdog).await
        })
        .await
    }

    async fn begin_upload(&self, key: &str) -> Result<Upload> {
        self.call(Operation::BeginUpload, key, check_key(key), key.to_owned(), |backend, key, watchdog| async move {
            backend.begin_upload(key, watchdog).await
        })
        .await
    }

    async fn put_part(&self, upload: &Upload, number: u32, body: Vec<Bytes>) -> Result<Part> {
        let key = &upload.key;
        let (checked, arguments) = (check_key(key).and(check_part_number(number)), (upload.clone(), number, body));
        self.call(Operation::PutPart, key, checked, arguments, |backend, (upload, number, body), watchdog| async move {
            backend.put_part(upload, number, body, watchdog).await
        })
        .await
    }

    async fn complete_upload(&self, upload: &Upload, parts: Vec<Part>) -> Result<()> {
        let key = &upload.key;
        let (checked, arguments) = (check_key(key).and(check_parts(&parts)), (upload.clone(), parts));
        self.call(Operation::CompleteUpload, key, checked, arguments, |backend, (upload, parts), watchdog| async move {
            let (key, size_bytes) = (upload.key.clone(), parts.iter().map(|part| part.size_bytes).sum::<u64>());
            match backend.complete_upload(upload, parts, watchdog.clone()).await {
                // An earlier attempt may have completed it, and lost its reply.
                Err(gone) if gone.kind == ErrorKind::NotFound => match backend.size(key, watchdog).await {
                    Ok(found_bytes) if found_bytes == size_bytes => Ok(()),
                    Err(failure) if failure.kind != ErrorKind::NotFound => Err(failure),
                    _ => Err(gone),
                },
                outcome => outcome,
            }
        })
        .await
    }

    async fn abort_upload(&self, upload: &Upload) -> Result<()> {
        let (key, upload) = (&upload.key, upload.clone());
        self.call(Operation::AbortUpload, key, check_key(key), upload, |backend, upload, watchdog| async move {
            match backend.abort_upload(upload, watchdog).await {
                Err(failure) if failure.kind == ErrorKind::NotFound => Ok(()),
                outcome => outcome,
            }
        })
        .await
    }

    async fn list_uploads(&self, prefix: &str) -> Result<Vec<Upload>> {
        let checked = check_prefix(prefix);
        self.call(Operation::ListUploads, prefix, checked, prefix.to_owned(), |backend, prefix, watchdog| async move {
            backend.list_uploads(prefix, watchdog).await
        })
        .await
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        for key in keys {
            check_key(key).map_err(|failure| failure.during(Operation::Delete, key))?;
        }
        for page in keys.chunks(PAGE_ENTRIES) {
            self.call(Operation::Delete, &page[0], Ok(()), page.to_vec(), |backend, keys, watchdog| async move {
                backend.delete(keys, watchdog).await
            })
            .await?;
        }
        Ok(())
    }

    async fn list(&self, prefix: &str, from: Option<&str>) -> Result<Page> {
        let (checked, arguments) = (check_prefix(prefix), (prefix.to_owned(), from.map(str::to_owned)));
        self.call(Operation::List, prefix, checked, arguments, |backend, (prefix, from), watchdog| async move {
            backend.list(prefix, from, watchdog).await
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_up_to_its_limit_and_keeps_at_least_half() {
        for (attempts, full_ms) in [(1, 50), (2, 100), (6, 1600), (7, 2000), (100, 2000)] {
            let pause_ms = backoff(&StoreSettings::default(), attempts).as_millis();
            assert!((full_ms / 2..=full_ms).contains(&pause_ms), "{pause_ms} ms after {attempts} attempts");
        }
    }
}
