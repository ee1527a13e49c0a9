//! Turns a backend into a store: its own threads, bounded concurrency and rates, time-outs, retries and second GETs.

mod attempts;
mod rate;
mod second_get;
mod stragglers;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

use self::attempts::{Attempts, Request};
use self::stragglers::Fate;
use crate::backend::Backend;
use crate::error::{ErrorKind, Failure, Operation, Outcome, Result};
use crate::key::{check_key, check_prefix};
use crate::metrics::Ending;
use crate::store::{body_bytes, check_part_number, check_parts, check_range};
use crate::watchdog::Watchdog;
use crate::{Condition, DatedUploads, Object, Options, PAGE_ENTRIES, Page, Part, Store, Upload, Version};

pub(crate) struct Driver<B> {
    attempts: Arc<Attempts<B>>,
    handle: Handle,
    /// Taken on drop.
    runtime: Option<Runtime>,
}

impl<B: Backend> Driver<B> {
    pub fn start(backend: B, options: Options) -> Outcome<Arc<dyn Store>> {
        let (settings, threads) = (&options.settings, options.threads);
        let (reads, writes) = (settings.max_concurrent_reads, settings.max_concurrent_writes);
        if threads == 0 || reads == 0 || writes == 0 {
            return Err(Failure::invalid("a store needs at least one thread, one read and one write at a time"));
        }
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads).max_blocking_threads(reads + writes).thread_name("firn-store").enable_all();
        if let Some(hook) = options.on_thread_start.clone() {
            builder.on_thread_start(move || hook());
        }
        let runtime = builder.build().map_err(|error| Failure::unavailable(format!("no threads for it: {error}")))?;
        let attempts = Arc::new(Attempts::new(backend, options));
        runtime.spawn(attempts.clone().chase_stragglers());
        Ok(Arc::new(Self { attempts, handle: runtime.handle().clone(), runtime: Some(runtime) }))
    }

    /// Unless `checked` is a failure, runs `attempt` on the store's threads, each time with a clone of `arguments`.
    async fn call<A, T, F>(
        &self,
        Request { operation, key, size_bytes }: Request<'_>,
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
        let (attempts, key) = (self.attempts.clone(), key.to_owned());
        let task = self.handle.spawn(async move {
            let request = Request { operation, key: &key, size_bytes };
            attempts.retry(request, |watchdog| attempt(attempts.backend.clone(), arguments.clone(), watchdog)).await
        });
        join(task).await.map_err(failed)
    }
}

fn bodiless(operation: Operation, key: &str) -> Request<'_> {
    Request { operation, key, size_bytes: 0 }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
        self.call(bodiless(Operation::Get, key), check_key(key), key.to_owned(), |backend, key, watchdog| async move {
            backend.get(key, watchdog).await
        })
        .await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        let checked = check_key(key).and(check_range(&range, i64::MAX as u64));
        let request =
            Request { operation: Operation::GetRange, key, size_bytes: range.end.saturating_sub(range.start) };
        let arguments = (key.to_owned(), range);
        self.call(request, checked, arguments, |backend, (key, range), watchdog| async move {
            backend.get_range(key, range, watchdog).await
        })
        .await
    }

    async fn size(&self, key: &str) -> Result<u64> {
        self.call(bodiless(Operation::Size, key), check_key(key), key.to_owned(), |backend, key, watchdog| async move {
            backend.size(key, watchdog).await
        })
        .await
    }

    async fn put(&self, key: &str, body: Vec<Bytes>, condition: Condition) -> Result<Version> {
        self.attempts.stragglers.note(key, Fate::Written);
        let request = Request { operation: Operation::Put, key, size_bytes: body_bytes(&body) };
        let (checked, arguments) = (check_key(key), (key.to_owned(), body, condition));
        self.call(request, checked, arguments, |backend, (key, body, condition), watchdog| async move {
            backend.put(key, body, condition, watchdog).await
        })
        .await
    }

    async fn begin_upload(&self, key: &str) -> Result<Upload> {
        self.attempts.stragglers.note(key, Fate::Written);
        self.call(
            bodiless(Operation::BeginUpload, key),
            check_key(key),
            key.to_owned(),
            |backend, key, watchdog| async move { backend.begin_upload(key, watchdog).await },
        )
        .await
    }

    async fn put_part(&self, upload: &Upload, number: u32, body: Vec<Bytes>) -> Result<Part> {
        let key = &upload.key;
        let request = Request { operation: Operation::PutPart, key, size_bytes: body_bytes(&body) };
        let (checked, arguments) = (check_key(key).and(check_part_number(number)), (upload.clone(), number, body));
        self.call(request, checked, arguments, |backend, (upload, number, body), watchdog| async move {
            backend.put_part(upload, number, body, watchdog).await
        })
        .await
    }

    async fn complete_upload(&self, upload: &Upload, parts: Vec<Part>) -> Result<()> {
        let key = &upload.key;
        let (checked, arguments) = (check_key(key).and(check_parts(&parts)), (upload.clone(), parts));
        self.call(
            bodiless(Operation::CompleteUpload, key),
            checked,
            arguments,
            |backend, (upload, parts), watchdog| async move {
                let (key, size_bytes) = (upload.key.clone(), parts.iter().map(|part| part.size_bytes).sum::<u64>());
                match backend.complete_upload(upload, parts, watchdog.clone()).await {
                    // An earlier attempt may have completed it, and lost its reply.
                    Err(gone) if gone.kind == ErrorKind::NotFound => {
                        watchdog.go_on(Ending::NotFound, Operation::Size);
                        match backend.size(key, watchdog).await {
                            Ok(found_bytes) if found_bytes == size_bytes => Ok(()),
                            Err(failure) if failure.kind != ErrorKind::NotFound => Err(failure),
                            _ => Err(gone),
                        }
                    }
                    outcome => outcome,
                }
            },
        )
        .await
        .inspect(|()| self.attempts.stragglers.note(key, Fate::Completed))
    }

    async fn abort_upload(&self, upload: &Upload) -> Result<()> {
        let (key, upload) = (&upload.key, upload.clone());
        self.call(
            bodiless(Operation::AbortUpload, key),
            check_key(key),
            upload,
            |backend, upload, watchdog| async move {
                backend.abort_upload(upload, watchdog).await.or_else(Failure::unless_missing)
            },
        )
        .await
    }

    async fn list_uploads(&self, prefix: &str) -> Result<Vec<Upload>> {
        Ok(self.list_dated_uploads(prefix).await?.into_keys().collect())
    }

    async fn list_dated_uploads(&self, prefix: &str) -> Result<DatedUploads> {
        let checked = check_prefix(prefix);
        self.call(
            bodiless(Operation::ListUploads, prefix),
            checked,
            prefix.to_owned(),
            |backend, prefix, watchdog| async move { backend.list_uploads(prefix, watchdog).await },
        )
        .await
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        for key in keys {
            check_key(key).map_err(|failure| failure.during(Operation::Delete, key))?;
        }
        for page in keys.chunks(PAGE_ENTRIES) {
            page.iter().for_each(|key| self.attempts.stragglers.note(key, Fate::Deleted));
            self.call(
                bodiless(Operation::Delete, &page[0]),
                Ok(()),
                page.to_vec(),
                |backend, keys, watchdog| async move { backend.delete(keys, watchdog).await },
            )
            .await?;
        }
        Ok(())
    }

    async fn list(&self, prefix: &str, from: Option<&str>) -> Result<Page> {
        let (checked, arguments) = (check_prefix(prefix), (prefix.to_owned(), from.map(str::to_owned)));
        self.call(
            bodiless(Operation::List, prefix),
            checked,
            arguments,
            |backend, (prefix, from), watchdog| async move { backend.list(prefix, from, watchdog).await },
        )
        .await
    }
}
