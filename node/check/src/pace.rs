//! Keeps a check to its rates, so that it does not hurt the node's clients.

use std::cell::Cell;
use std::time::Duration;

use firn_io::{Moment, now, sleep_until};

/// The default has no limits.
#[derive(Debug, Default)]
pub struct Pace {
    bytes_per_second: u64,
    requests_per_second: u64,
    /// When all that has been admitted is paid for.
    paid: Cell<Option<Moment>>,
}

impl Pace {
    /// A rate of 0 is no limit.
    pub fn new(bytes_per_second: u64, requests_per_second: u64) -> Self {
        Self { bytes_per_second, requests_per_second, paid: Cell::default() }
    }

    /// Waits for the turn of one request or read of `size_bytes`.
    pub async fn admit(&self, size_bytes: u64) {
        let time = |amount: u64, rate: u64| if rate == 0 { 0.0 } else { amount as f64 / rate as f64 };
        let seconds = time(size_bytes, self.bytes_per_second).max(time(1, self.requests_per_second));
        if seconds > 0.0 {
            let turn = self.paid.get().map_or(now(), |paid| paid.max(now()));
            self.paid.set(Some(turn + Duration::from_secs_f64(seconds)));
            sleep_until(turn).await;
        }
    }
}
