//! How the threads of a run tell each other that it is over.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A thread that has nothing else to wake it looks at the signals this often.
pub const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Signals {
    cancelled: AtomicBool,
    /// Where each partition ends, once all producers are done.
    pub final_ends: OnceLock<Vec<u64>>,
}

impl Signals {
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// One thread's failure ends the others.
    pub fn cancel_on_error<T, E>(&self, outcome: Result<T, E>) -> Result<T, E> {
        outcome.inspect_err(|_| self.cancelled.store(true, Ordering::Relaxed))
    }

    /// Whether readers that do not follow the producers should stop.
    pub fn is_over(&self) -> bool {
        self.is_cancelled() || self.final_ends.get().is_some()
    }

    /// Sleeps until `until`, or until the run is over.
    pub fn sleep_until(&self, until: Instant) {
        while let Some(left) = until.checked_duration_since(Instant::now()).filter(|_| !self.is_over()) {
            std::thread::sleep(left.min(LOOK_INTERVAL));
        }
    }
}
