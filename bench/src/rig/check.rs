//! A run of `firn check`.

use std::process::Command;
use std::time::Instant;

use serde::Deserialize;

use super::child::{self, Child};
use super::{Bucket, Rig, Server};
use crate::Result;

/// What a check that found nothing has looked at.
#[derive(Default, Deserialize)]
pub struct Check {
    pub local_segments: u64,
    pub remote_segments: u64,
    pub read_bytes: u64,
    /// From exec to exit.
    #[serde(skip)]
    pub seconds: f64,
}

#[derive(Deserialize)]
struct Report {
    tally: Check,
}

impl Check {
    pub fn of_node(rig: &Rig, server: &Server, flags: &[&str]) -> Result<Self> {
        Self::run(command(rig, flags).arg(format!("--admin=http://{}", server.admin_address())))
    }

    pub fn of_bucket(rig: &Rig, bucket: &Bucket, flags: &[&str]) -> Result<Self> {
        Self::run(command(rig, flags).args(["--remote", &bucket.url()]).envs(bucket.environment()))
    }

    /// Fails if anything is found, or left unchecked.
    fn run(command: &mut Command) -> Result<Self> {
        let started = Instant::now();
        let mut child = Child::spawn("firn check", command)?;
        let (outcome, seconds, json) = (child.finish(), started.elapsed().as_secs_f64(), child.printed()?);
        outcome.map_err(|error| format!("{error} {}", Vec::from_iter(json.split_whitespace().take(200)).join(" ")))?;
        let report: Report = serde_json::from_str(&json).map_err(|error| format!("cannot read the report: {error}"))?;
        Ok(Self { seconds, ..report.tally })
    }
}

fn command(rig: &Rig, flags: &[&str]) -> Command {
    let mut command = child::command(&rig.firn, &[]);
    command.args(["check", "--json"]).args(flags);
    command
}
