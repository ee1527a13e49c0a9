//! Times an attempt out by its progress, so that one limit suits a small head and a large part alike.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Failure, Outcome};

/// A transfer slower than this runs out of time, so that a trickle cannot hold a request open for ever.
const MIN_BYTES_PER_SECOND: f64 = 16_384.0;

#[derive(Clone)]
pub(crate) struct Watchdog(Arc<State>);

struct State {
    timeout: Duration,
    deadline: Mutex<Instant>,
    ended: AtomicBool,
}

impl Watchdog {
    pub fn new(timeout: Duration) -> Self {
        Self(Arc::new(State { timeout, deadline: Mutex::new(Instant::now() + timeout), ended: AtomicBool::new(false) }))
    }

    /// Reports bytes moved, which buys time, up to one whole time-out from now.
    pub fn advance(&self, bytes: usize) {
        let earned = Duration::from_secs_f64(bytes as f64 / MIN_BYTES_PER_SECOND);
        let mut deadline = self.deadline();
        *deadline = (*deadline + earned).min(Instant::now() + self.0.timeout);
    }

    /// Fails once nobody waits for the attempt. Blocking work cannot be cancelled, so it asks between its steps.
    pub fn check(&self) -> Outcome<()> {
        if self.0.ended.load(Ordering::Relaxed) { Err(Failure::unavailable("abandoned")) } else { Ok(()) }
    }

    pub async fn watch<T>(&self, attempt: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        struct End<'a>(&'a AtomicBool);
        impl Drop for End<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }

        let _end = End(&self.0.ended);
        let mut attempt = std::pin::pin!(attempt);
        loop {
            let deadline = *self.deadline();
            if let Ok(outcome) = tokio::time::timeout_at(deadline, &mut attempt).await {
                return outcome;
            }
            if *self.deadline() <= Instant::now() {
                let timeout_ms = self.0.timeout.as_millis();
                return Err(Failure::unavailable(format!("timed out: next to no progress in {timeout_ms} ms")));
            }
        }
    }

    fn deadline(&self) -> MutexGuard<'_, Instant> {
        self.0.deadline.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
