//! `firn check --repair`: a plan, and with `--yes` its execution and a second check.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use firn_admin::Client;
use firn_admin::repair::{REPAIR, Repair, RepairRequest, Step};
use firn_check::{BucketOnly, CheckError, Consent, Stopped, repair_bucket};
use firn_engine::{
    Budget, IDENTITY_FILE, MIN_SHARD_MEMORY_BYTES, NodeSettings, Options, lock_data_dir, repair_stopped,
};
use firn_io::{Disk, host, wall_ms};
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use super::offline::{Target, keep_stopped};
use super::text::{self, offsets, readers, title};
use super::{CheckFlags, progress};
use crate::admin_flags::connect;
use crate::failure::Failure;
use crate::report::{counted, print, table};
use crate::resources::Allowance;
use crate::wiring::offline::on_shard;
use crate::wiring::{describe_node, find_readers};

/// For the one shard that a stopped node is opened on.
const MEMORY_BYTES: u64 = 2 << 30;

pub fn repair(flags: &CheckFlags) -> Result<(), Failure> {
    let request = RepairRequest { scope: flags.request(), yes: flags.yes, accept_loss: flags.accept_loss };
    let client = flags.admin.as_ref().map(|admin| connect(admin, &flags.credentials)).transpose()?;
    let spinner = ProgressBar::new_spinner().with_message("checking").with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(progress::INTERVAL);
    let repair = match &client {
        Some(client) => on_running_node(client, &request, &spinner),
        None => offline(Target::of(flags)?, request.consent()),
    };
    spinner.finish_and_clear();
    report(&repair?, flags.json)
}

fn offline(target: Target, consent: Consent) -> Result<Repair, Failure> {
    let _lock = match target.data_dir.as_deref() {
        // The first look gives the better refusal, and leaves a directory that is no node's without a lock file.
        Some(data_dir) if consent.acts && data_dir.join(IDENTITY_FILE).exists() => {
            drop(keep_stopped(data_dir)?);
            Some(lock_data_dir(data_dir).map_err(Failure::cannot_run)?)
        }
        Some(data_dir) => keep_stopped(data_dir)?,
        None => None,
    };
    let (started, started_ms, scope) = (Instant::now(), wall_ms(), target.scope.clone());
    let repair = on_shard(async move |disk| match &target.data_dir {
        Some(data_dir) => on_stopped_node(&target, &disk, data_dir, consent).await,
        None => on_bucket(&target, &disk, consent).await,
    });
    Ok(Repair::ended(&repair?.map_err(Failure::cannot_run)?, &scope, started_ms, started.elapsed()))
}

type Ended = Result<firn_check::Repair, CheckError>;

async fn on_stopped_node(target: &Target, disk: &Disk, data_dir: &Path, consent: Consent) -> Ended {
    let (offline, settings) = (&target.offline, &target.offline.config.node);
    let memory_bytes = (Allowance::of_this_process().memory_bytes / 2).clamp(MIN_SHARD_MEMORY_BYTES, MEMORY_BYTES);
    let options = Options {
        data_dir: data_dir.to_owned(),
        store: target.store.clone(),
        keys: offline.keys.clone(),
        remote: target.remote.clone(),
        description: describe_node(data_dir),
        settings: settings.clone(),
        budget: Budget::per_shard(memory_bytes, host::raise_open_file_limit(), 1),
        metrics: offline.metrics.clone(),
        on_prefix_lost: Arc::new(drop),
    };
    let mut repair = repair_stopped(disk, options, target.scope.clone(), consent).await?;
    let mut named = repair.findings();
    if !named.findings.is_empty()
        && let Ok(stopped) =
            Stopped::open(disk, data_dir, settings.catalog.clone(), settings.topic_defaults.clone()).await
    {
        named.name_readers(stopped.tables(), find_readers);
        repair.take_readers(named);
    }
    Ok(repair)
}

async fn on_bucket(target: &Target, disk: &Disk, consent: Consent) -> Ended {
    let NodeSettings { catalog, topic_defaults, .. } = target.offline.config.node.clone();
    let bucket = BucketOnly::open(target.store.clone(), target.offline.keys.clone(), catalog, topic_defaults).await?;
    let checker = target.checker(disk, bucket, None);
    let mut repair = repair_bucket(&checker, consent).await?;
    let mut named = repair.findings();
    if !named.findings.is_empty() {
        named.name_readers(&checker.tables_in_bucket().await, find_readers);
        repair.take_readers(named);
    }
    Ok(repair)
}

/// The node makes the repair, and goes on with it if this command is interrupted.
fn on_running_node(client: &Client, request: &RepairRequest, spinner: &ProgressBar) -> Result<Repair, Failure> {
    let mut repair: Repair = client.post(REPAIR, request).map_err(Failure::cannot_run)?;
    let (number, mut pause) = (repair.number, Duration::from_millis(5));
    while !repair.done {
        spinner.set_message(format!("checking and repairing: {}", counted(repair.steps_taken, "step")));
        std::thread::sleep(pause);
        pause = (pause * 2).min(progress::INTERVAL);
        repair = client.get(REPAIR).map_err(Failure::cannot_run)?;
        if repair.number != number {
            return Err(Failure::cannot_run("another repair has begun since this one ended: check again"));
        }
    }
    Ok(repair)
}

fn report(repair: &Repair, is_json: bool) -> Result<(), Failure> {
    print(&describe(repair), is_json.then(|| json!(repair)))?;
    let count = |outcome: &str| repair.steps.iter().filter(|step| step.outcome == outcome).count() as u64;
    let left = counted(repair.check.counts.findings, "finding");
    let next = match (count("planned"), count("needs_accept_loss")) {
        _ if repair.check.counts.findings == 0 => return super::verdict(&repair.check),
        (0, 0) => "see above for why it is not mended",
        (_, 0) => "nothing has been changed; add --yes to carry out the plan",
        (0, _) => "put a copy back if there is one, or else give up what is lost with --yes --accept-loss",
        (_, _) => {
            "nothing has been changed; add --yes to carry out the plan, and --accept-loss to give up what is lost"
        }
    };
    Err(Failure::failed(format!("{left}: {next}")))
}

fn describe(repair: &Repair) -> String {
    let mut parts = Vec::new();
    if !repair.steps.is_empty() {
        let headings = ["outcome", "action", "finding", "topic", "partition", "offsets", "file or object", "remarks"];
        parts.push(table(headings, headings.len(), repair.steps.iter().map(row)).to_string());
    }
    let has_shown_findings = repair.steps.iter().any(|step| step.outcome != "done");
    parts.push(if has_shown_findings { text::describe_rest(&repair.check) } else { text::describe(&repair.check) });
    parts.join("\n")
}

fn row(Step { action, outcome, reason, lost, notes, finding }: &Step) -> [String; 8] {
    let mut remarks = Vec::new();
    if !lost.is_empty() {
        let lost = Vec::from_iter(lost.iter().map(|it| format!("{}-{}", it.first_offset, it.last_offset)));
        remarks.push(format!("{} offsets {}", if outcome == "done" { "gave up" } else { "gives up" }, lost.join(", ")));
        remarks.extend(readers(finding).map(|readers| format!("yet to read the segment: {readers}")));
    }
    remarks.extend(reason.iter().chain(notes).cloned());
    [
        Some(outcome.replace("_accept_loss", " --accept-loss")),
        Some(action.replace('_', " ")),
        Some(title(finding)),
        finding.topic.clone(),
        finding.partition.map(|index| index.to_string()),
        offsets(finding),
        Some(finding.place.clone()),
        (!remarks.is_empty()).then(|| remarks.join("; ")),
    ]
    .map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
}
