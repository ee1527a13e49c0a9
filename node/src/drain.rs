//! `firn drain`: has a running node put all that it holds in the bucket, through its admin port.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use firn_admin::messages::{DRAIN, Drain, SkipReason, SkippedTopic};
use firn_settings::Millis;
use serde_json::json;

use crate::admin_flags::AdminFlags;
use crate::failure::Failure;
use crate::report::{counted, printable, size, table};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 the bucket has every record, 1 it does not, 2 wrong usage or no node answers.")]
pub struct DrainFlags {
    /// How long to wait; the drain goes on afterwards
    #[arg(long, value_name = "TIME", default_value = "1h")]
    timeout: Millis,
    #[command(flatten)]
    admin: AdminFlags,
}

pub fn drain(flags: DrainFlags) -> Result<(), Failure> {
    let client = flags.admin.connect()?;
    let (mut drain, started): (Drain, _) = (client.post(DRAIN, &json!({}))?, Instant::now());
    let mut next_progress = started;
    while !drain.done && started.elapsed() < flags.timeout.duration() {
        if Instant::now() >= next_progress {
            next_progress = Instant::now() + PROGRESS_INTERVAL;
            let _ = writeln!(io::stderr(), "Waiting for {}", remainder(&drain));
        }
        std::thread::sleep(POLL_INTERVAL);
        drain = client.get(DRAIN)?;
    }
    flags.admin.print(&summary(&drain), json!(drain))?;
    let findings = findings(&drain, flags.timeout);
    if findings.is_empty() { Ok(()) } else { Err(Failure::failed(findings.join("; "))) }
}

fn remainder(drain: &Drain) -> String {
    let Drain { partitions, pending_partitions, pending_metadata, .. } = drain;
    // It may quote the bucket.
    let failure = drain.failure.as_ref().map(|failure| format!(" ({})", printable(failure)));
    format!(
        "{} in {pending_partitions} of {}, and {}{}",
        size(drain.pending_bytes),
        counted(*partitions, "partition"),
        counted(*pending_metadata, "metadata object"),
        failure.unwrap_or_default(),
    )
}

fn summary(drain: &Drain) -> String {
    let Drain { partitions, pending_partitions, late_records, .. } = drain;
    let mut text = format!(
        "Partitions drained: {} of {partitions}\nMetadata: {}\nRecords since the drain began: {late_records}\n",
        partitions.saturating_sub(*pending_partitions),
        if drain.pending_metadata == 0 { "uploaded" } else { "pending" },
    );
    let row = |topic: &SkippedTopic| {
        let reason = match topic.reason {
            SkipReason::NotTiered => "not tiered",
            SkipReason::Paused => "paused",
        };
        [topic.name.clone(), reason.to_owned(), topic.local_only_records.to_string()]
    };
    if !drain.skipped.is_empty() {
        let headings = ["skipped topic", "reason", "records on this node only"];
        text += &format!("\n{}", table(headings, 2, drain.skipped.iter().map(row)));
    }
    text
}

/// Each reason why the bucket may lack a record.
fn findings(drain: &Drain, timeout: Millis) -> Vec<String> {
    let (late, skipped) = (drain.late_records, drain.skipped.iter().any(|topic| topic.local_only_records > 0));
    let findings = [
        (!drain.done).then(|| format!("after {timeout} the drain goes on, with {} left", remainder(drain))),
        (late > 0).then(|| "records have come since the drain began: stop the producers, and drain again".to_owned()),
        skipped.then(|| "topics that are not tiered or are paused have records on this node only".to_owned()),
    ];
    findings.into_iter().flatten().collect()
}
