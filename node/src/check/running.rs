//! A check that a running node makes, through its admin port.

use std::time::{Duration, Instant};

use firn_admin::Client;
use firn_admin::check::{CHECK, Check, CheckRequest};

use super::progress::{self, Progress};
use crate::failure::Failure;

/// A refusal says nothing about the data, so its status is never that of a finding.
pub fn check(client: &Client, request: &CheckRequest) -> Result<Check, Failure> {
    let progress = Progress::new();
    let mut check: Check = client.post(CHECK, request).map_err(Failure::cannot_run)?;
    let started = Instant::now();
    while !check.done {
        progress.show(&check.tally);
        // So the end is seen within a hundredth of the check's time.
        std::thread::sleep((started.elapsed() / 100).clamp(Duration::from_millis(5), progress::INTERVAL));
        check = client.get(&format!("{CHECK}/{}", check.number.unwrap_or_default())).map_err(Failure::cannot_run)?;
    }
    Ok(check)
}

pub fn last(client: &Client) -> Result<Check, Failure> {
    client.get(CHECK).map_err(Failure::cannot_run)
}
