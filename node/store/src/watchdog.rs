//! Follows one attempt. It times the attempt out by its progress, so that one limit suits a small head and a large
//! part alike, and counts its requests and bytes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Failure, Operation, Outcome};
use crate::metrics::{Ending, Metrics};

/// A transfer slower than this runs out of time, so that a trickle cannot hold a request open for ever.
const MIN_BYTES_PER_SECOND: f64 = 16_384.0;

#[derive(Clone)]
pub(crate) struct Watchdog(Arc<State>);

struct State {
    timeout: Duration,
    metrics: Arc<Metrics>,
    progress: Mutex<Progress>,
}

struct Progress {
    /// Of the request under way.
    operation: Operation,
    deadline: Instant,
    heard: Instant,
    longest_silence: Duration,
    ending: Option<Ending>,
}

impl Watchdog {
    pub fn new(operation: Operation, timeout: Duration, metrics: Arc<Metrics>) -> Self {
        let heard = Instant::now();
        let progress =
            Progress { operation, deadline: heard + timeout, heard, longest_silence: Duration::ZERO, ending: None };
        Self(Arc::new(State { timeout, metrics, progress: Mutex::new(progress) }))
    }

    /// Reports bytes moved, which buys time, up to one whole time-out from now.
    pub fn advance(&self, bytes: usize) {
        let earned = Duration::from_secs_f64(bytes as f64 / MIN_BYTES_PER_SECOND);
        let mut progress = self.progress();
        let now = Instant::now();
        progress.deadline = (progress.deadline + earned).min(now + self.0.timeout);
        progress.longest_silence = progress.longest_silence.max(now - progress.heard);
        progress.heard = now;
        self.0.metrics.count_bytes(progress.operation, bytes);
    }

    /// For an attempt of several requests, whose first is not of the operation's own kind.
    #[cfg(feature = "clouds")]
    pub fn begin_with(&self, first: Operation) {
        self.progress().operation = first;
    }

    /// For an attempt of several requests: counts the one that has ended, before the next is sent.
    pub fn go_on(&self, ended: Ending, next: Operation) {
        let operation = std::mem::replace(&mut self.progress().operation, next);
        self.0.metrics.count_request(operation, ended);
    }

    /// Like [`Self::go_on`], where the next request is of the same kind.
    #[cfg(feature = "clouds")]
    pub fn repeat(&self, ended: Ending) {
        let operation = self.progress().operation;
        self.go_on(ended, operation);
    }

    /// The time since the last byte, or since the start.
    pub fn silence(&self) -> Duration {
        self.progress().heard.elapsed()
    }

    /// The longest wait for a byte that has ended, the one for the first byte included.
    pub fn longest_silence(&self) -> Duration {
        self.progress().longest_silence
    }

    pub fn ending(&self) -> Option<Ending> {
        self.progress().ending
    }

    /// Fails once nobody waits for the attempt. Blocking work cannot be cancelled, so it asks between its steps.
    pub fn check(&self) -> Outcome<()> {
        if self.ending().is_some() { Err(Failure::unavailable("abandoned")) } else { Ok(()) }
    }

    pub async fn watch<T>(&self, attempt: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        struct End<'a>(&'a Watchdog);
        impl Drop for End<'_> {
            fn drop(&mut self) {
                self.0.end(Ending::Cancelled);
            }
        }

        let _end = End(self);
        let mut attempt = std::pin::pin!(attempt);
        loop {
            let deadline = self.progress().deadline;
            if let Ok(outcome) = tokio::time::timeout_at(deadline, &mut attempt).await {
                self.end(Ending::of(&outcome));
                return outcome;
            }
            if self.progress().deadline <= Instant::now() {
                self.end(Ending::TimedOut);
                let timeout_ms = self.0.timeout.as_millis();
                return Err(Failure::unavailable(format!("timed out: next to no progress in {timeout_ms} ms")));
            }
        }
    }

    fn end(&self, ending: Ending) {
        let mut progress = self.progress();
        if progress.ending.is_none() {
            progress.ending = Some(ending);
            self.0.metrics.count_request(progress.operation, ending);
        }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.0.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
