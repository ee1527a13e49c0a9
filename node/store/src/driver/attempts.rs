//! One call's way through the rate limit, the slots, its attempts and the pauses between them.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep};

use super::rate::Rate;
use super::second_get::{Read, SecondGets};
use super::stragglers::Stragglers;
use crate::backend::Backend;
use crate::error::{ErrorKind, Failure, Operation, Outcome};
use crate::metrics::{Ending, Metrics};
use crate::watchdog::Watchdog;
use crate::{Options, PAGE_ENTRIES, StoreSettings};

/// These wait for the server to work through many parts or keys, with nothing to show meanwhile.
const SLOW_OPERATIONS: [Operation; 2] = [Operation::CompleteUpload, Operation::Delete];
const SLOW_TIMEOUT_FACTOR: u32 = 4;

pub(super) struct Request<'a> {
    pub operation: Operation,
    pub key: &'a str,
    /// Of the body that is sent or asked for. 0 if that is not known.
    pub size_bytes: u64,
}

pub(super) struct Attempts<B> {
    pub backend: Arc<B>,
    pub stragglers: Stragglers,
    settings: StoreSettings,
    is_bulk: fn(&str) -> bool,
    metrics: Arc<Metrics>,
    reads: Lane,
    writes: Lane,
    second_gets: Option<SecondGets>,
}

struct Lane {
    slots: Semaphore,
    rate: Option<Rate>,
}

impl<B: Backend> Attempts<B> {
    pub fn new(backend: B, options: Options) -> Self {
        let Options { settings, is_bulk, metrics, .. } = options;
        let lane = |slots, bytes_per_second| Lane { slots: Semaphore::new(slots), rate: Rate::new(bytes_per_second) };
        Self {
            backend: Arc::new(backend),
            stragglers: Stragglers::default(),
            is_bulk,
            metrics: Arc::new(Metrics::new(&metrics)),
            reads: lane(settings.max_concurrent_reads, settings.download_rate.bytes()),
            writes: lane(settings.max_concurrent_writes, settings.upload_rate.bytes()),
            second_gets: SecondGets::new(&settings),
            settings,
        }
    }

    pub async fn retry<T, F>(&self, request: Request<'_>, attempt: impl Fn(Watchdog) -> F) -> Outcome<T>
    where
        F: Future<Output = Outcome<T>>,
    {
        let operation = request.operation;
        let lane = if operation.writes() { &self.writes } else { &self.reads };
        let rate = lane.rate.as_ref().filter(|_| request.size_bytes > 0 && (self.is_bulk)(request.key));
        let second_gets =
            self.second_gets.as_ref().filter(|_| matches!(operation, Operation::Get | Operation::GetRange));
        // Boxed, as the SDK's futures are large and a read has room for two.
        let send = |watchdog: Watchdog| Box::pin(self.send(&request, watchdog.clone(), attempt(watchdog)));
        let mut attempts = 0;
        loop {
            // Before the slot and the watchdog, so that the wait holds up no other request and uses up no time-out.
            if let Some(rate) = rate {
                rate.admit(request.size_bytes).await;
            }
            let slot = lane.slots.acquire().await.map_err(Failure::unavailable)?;
            self.metrics.retries.add(u64::from(attempts > 0));
            let outcome = match second_gets {
                Some(second_gets) => self.race(second_gets, &request, rate, &send).await,
                None => send(self.watchdog(operation)).await,
            };
            let failure = match outcome {
                Err(failure) if failure.kind == ErrorKind::Unavailable => failure,
                settled => return settled,
            };
            drop(slot);
            attempts += 1;
            if attempts >= self.settings.request_attempts {
                return Err(failure);
            }
            tracing::debug!(?operation, attempts, cause = ?failure.cause, "retrying a request to the bucket");
            let least =
                if failure.is_throttled && operation.writes() { B::THROTTLED_WRITE_PAUSE } else { Duration::ZERO };
            sleep(least + backoff(&self.settings, attempts)).await;
        }
    }

    fn watchdog(&self, operation: Operation) -> Watchdog {
        let factor = if SLOW_OPERATIONS.contains(&operation) { SLOW_TIMEOUT_FACTOR } else { 1 };
        Watchdog::new(operation, self.settings.request_timeout.duration() * factor, self.metrics.clone())
    }

    async fn send<T>(
        &self,
        request: &Request<'_>,
        watchdog: Watchdog,
        attempt: impl Future<Output = Outcome<T>>,
    ) -> Outcome<T> {
        struct Doubt<'a>(&'a Stragglers, &'a Request<'a>, &'a Watchdog);
        impl Drop for Doubt<'_> {
            fn drop(&mut self) {
                if self.2.ending().is_none_or(Ending::leaves_doubt) {
                    self.0.doubt(self.1.operation, self.1.key, Instant::now());
                }
            }
        }

        let _doubt = Doubt(&self.stragglers, request, &watchdog);
        watchdog.watch(attempt).await
    }

    /// Sends a GET, and a second if the first falls silent. The loser is dropped, which closes its connection.
    async fn race<T, F>(
        &self,
        second_gets: &SecondGets,
        request: &Request<'_>,
        rate: Option<&Rate>,
        send: &impl Fn(Watchdog) -> F,
    ) -> Outcome<T>
    where
        F: Future<Output = Outcome<T>>,
    {
        let read = second_gets.begin(request.size_bytes);
        let get = |watchdog: Watchdog| {
            let sent = send(watchdog.clone());
            async move { sent.await.inspect(|_| second_gets.finish(read, watchdog.longest_silence())) }
        };
        let watchdog = self.watchdog(request.operation);
        let mut first = pin!(get(watchdog.clone()));
        let mut room = tokio::select! {
            biased;
            outcome = &mut first => return outcome,
            room = self.room_for_rival(second_gets, read, &watchdog) => room,
        };
        let is_settled = |outcome: &Outcome<T>| !matches!(outcome, Err(Failure { kind: ErrorKind::Unavailable, .. }));
        // A second GET that stalls too is replaced.
        loop {
            rate.inspect(|rate| rate.charge(request.size_bytes));
            self.metrics.second_gets.increment();
            let (_room, watchdog) = (room, self.watchdog(request.operation));
            let second = get(watchdog.clone());
            let mut second = pin!(async { second.await.inspect(|_| self.metrics.second_gets_won.increment()) });
            room = tokio::select! {
                biased;
                outcome = &mut second => return if is_settled(&outcome) { outcome } else { first.await },
                outcome = &mut first => return if is_settled(&outcome) { outcome } else { second.await },
                room = self.room_for_rival(second_gets, read, &watchdog) => room,
            };
        }
    }

    /// Waits until the GET that `watchdog` follows deserves a rival, and there are a slot and memory for one.
    async fn room_for_rival<'a>(
        &'a self,
        second_gets: &'a SecondGets,
        read: Read,
        watchdog: &Watchdog,
    ) -> [SemaphorePermit<'a>; 2] {
        let mut pause = self.settings.second_get_floor.duration();
        loop {
            sleep(pause).await;
            let Ok(slot) = self.reads.slots.try_acquire() else { continue };
            match second_gets.ask(read, watchdog.silence()) {
                Ok(memory) => return [slot, memory],
                Err(wait) => pause = wait,
            }
        }
    }

    /// Undoes the writes that land late, for as long as the store lives.
    pub async fn chase_stragglers(self: Arc<Self>) {
        loop {
            sleep(self.settings.request_timeout.duration()).await;
            let now = Instant::now();
            match self.do_chores(now).await {
                Ok(()) => self.stragglers.done(now),
                Err(failure) => tracing::debug!(cause = ?failure.cause, "cannot clear up after late writes yet"),
            }
        }
    }

    async fn do_chores(&self, now: Instant) -> Outcome<()> {
        let (backend, chores) = (&self.backend, self.stragglers.chores(now));
        for key in &chores.abort {
            let request = |operation| Request { operation, key, size_bytes: 0 };
            let list = |watchdog| backend.list_uploads(key.clone(), watchdog);
            for upload in self.retry(request(Operation::ListUploads), list).await?.into_keys() {
                if upload.key == *key {
                    let abort = |watchdog| backend.abort_upload(upload.clone(), watchdog);
                    self.retry(request(Operation::AbortUpload), abort).await.or_else(Failure::unless_missing)?;
                }
            }
        }
        // Asked for afresh, since a key may have been written again meanwhile.
        for keys in self.stragglers.chores(now).delete.chunks(PAGE_ENTRIES) {
            let request = Request { operation: Operation::Delete, key: &keys[0], size_bytes: 0 };
            self.retry(request, |watchdog| backend.delete(keys.to_vec(), watchdog)).await?;
        }
        Ok(())
    }
}

fn backoff(settings: &StoreSettings, attempts: u32) -> Duration {
    let doubled = settings.retry_backoff.duration().saturating_mul(2u32.saturating_pow(attempts - 1));
    doubled.min(settings.retry_backoff_max.duration()).mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_up_to_its_limit_and_keeps_at_least_half_at_random() {
        let pause = |attempts| backoff(&StoreSettings::default(), attempts);
        for (attempts, full_ms) in [(1, 50), (2, 100), (6, 1600), (7, 2000), (100, 2000)] {
            let pause_ms = pause(attempts).as_millis();
            assert!((full_ms / 2..=full_ms).contains(&pause_ms), "{pause_ms} ms after {attempts} attempts");
        }
        assert!((0..10).any(|_| pause(7) != pause(7)));
    }
}
