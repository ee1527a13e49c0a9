//! Which failures are worth another try, and for how long.

use std::fmt::Display;
use std::time::{Duration, Instant};

use firn_kafka_wire::ErrorCode;

use crate::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Why an attempt ended.
#[derive(Debug)]
pub enum Fault {
    /// Fresh metadata and fresh connections may cure it.
    Transient(String),
    Fatal(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl Fault {
    /// For a caller that does not try again.
    pub fn into_error(self) -> Error {
        match self {
            Self::Transient(why) => Error::Failed(why),
            Self::Fatal(error) => error,
        }
    }

    /// Turns a broker's error code into a fault. `doing` follows "cannot".
    pub fn check(code: ErrorCode, detail: Option<&str>, doing: impl Display) -> Result<(), Self> {
        if !code.is_error() {
            return Ok(());
        }
        let detail = detail.filter(|detail| !detail.is_empty()).map(|detail| format!(" ({detail:?})"));
        let message = format!("cannot {doing}: the broker answered {code}{}", detail.unwrap_or_default());
        Err(if code.is_retriable() { Self::Transient(message) } else { Self::Fatal(Error::Failed(message)) })
    }
}

/// Paces the attempts after a failure, and ends them once nothing has worked for the time-out.
#[derive(Debug)]
pub struct Backoff {
    timeout: Duration,
    failing_since: Option<Instant>,
    pause: Duration,
}

impl Backoff {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, failing_since: None, pause: FIRST_PAUSE }
    }

    /// Returns when it is time to try again.
    pub fn after(&mut self, fault: Fault) -> Result<(), Error> {
        let why = match fault {
            Fault::Fatal(error) => return Err(error),
            Fault::Transient(why) => why,
        };
        if self.failing_since.get_or_insert_with(Instant::now).elapsed() >= self.timeout {
            return Err(Error::Failed(format!("{why}; gave up after trying for {:?} (--timeout)", self.timeout)));
        }
        std::thread::sleep(self.pause);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}
