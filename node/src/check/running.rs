//! A check that a running node makes, through its admin port.

use std::time::Duration;

use firn_admin::Client;
use firn_admin::check::{CHECK, Check, CheckRequest};

use super::progress::{self, Progress};
use crate::failure::Failure;

pub fn connect(admin: &str) -> Result<Client, Failure> {
    Client::new(admin).map_err(|reason| Failure::cannot_run(format!("--admin: {reason}")))
}

/// A refusal says nothing about the data, so its status is never that of a finding.
pub fn check(admin: &str, request: &CheckRequest) -> Result<Check, Failure> {
    let (client, progress) = (connect(admin)?, Progress::new());
    let mut check: Check = client.post(CHECK, request).map_err(Failure::cannot_run)?;
    let mut pause = Duration::from_millis(5);
    while !check.done {
        progress.show(&check.tally);
        std::thread::sleep(pause);
        pause = (pause * 2).min(progress::INTERVAL);
        check = client.get(&format!("{CHECK}/{}", check.number.unwrap_or_default())).map_err(Failure::cannot_run)?;
    }
    Ok(check)
}

pub fn last(admin: &str) -> Result<Check, Failure> {
    connect(admin)?.get(CHECK).map_err(Failure::cannot_run)
}
