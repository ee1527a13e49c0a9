//! Keeps a transfer to its rate.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Every wait is for a time worked out from the start, so timers that fire late do not add up.
pub(crate) struct Pace {
    start: Instant,
    bytes_per_second: Option<u64>,
    moved_bytes: u64,
}

impl Pace {
    pub fn new(start: Instant, bytes_per_second: Option<u64>) -> Self {
        Self { start, bytes_per_second: bytes_per_second.map(|rate| rate.max(1)), moved_bytes: 0 }
    }

    /// About 4 ms worth: smooth to the client, and few enough wake-ups to cost little.
    pub fn slice_bytes(&self) -> usize {
        self.bytes_per_second.map_or(usize::MAX, |rate| (rate / 250).max(1) as usize)
    }

    /// When the bytes so far are through.
    pub fn due(&self) -> Instant {
        let seconds = self.bytes_per_second.map_or(0.0, |rate| self.moved_bytes as f64 / rate as f64);
        self.start + Duration::from_secs_f64(seconds)
    }

    pub fn count(&mut self, bytes: usize) {
        self.moved_bytes += bytes as u64;
    }
}

/// A timer rounds up to the next millisecond, even for a time that has passed.
pub(crate) async fn wait_until(due: Instant) {
    if due > Instant::now() {
        sleep_until(due).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schedule_depends_on_the_bytes_and_not_on_how_they_are_sliced() {
        let start = Instant::now();
        let mut pace = Pace::new(start, Some(90_000_000));
        (0..90_000).for_each(|_| pace.count(1000));
        assert_eq!(pace.due(), start + Duration::from_secs(1));
    }
}
