//! A check that this process makes itself: of a stopped node, or of a bucket alone.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use firn_admin::check::Check;
use firn_check::{BucketOnly, CheckError, Checker, Identity, Pace, Report, Scope, Stopped, Subject, Tier};
use firn_engine::{LOCK_FILE, NodeSettings};
use firn_io::{Disk, sleep, wall_ms};
use firn_store::Store;
use firn_tier::Claim;
use futures_lite::future::or;

use super::CheckFlags;
use super::progress::{self, Progress};
use crate::failure::Failure;
use crate::resources::Allowance;
use crate::wiring::find_readers;
use crate::wiring::offline::{Offline, on_shard};

/// Enough for a gigabyte a second from a bucket that is 150 ms away.
const MEMORY_BYTES: u64 = 256 << 20;

/// What the flags name.
#[derive(Clone)]
pub struct Target {
    pub offline: Offline,
    pub store: Arc<dyn Store>,
    /// The bucket's URL, for messages.
    pub remote: String,
    /// Absolute.
    pub data_dir: Option<PathBuf>,
    pub scope: Scope,
}

pub fn check(flags: &CheckFlags) -> Result<Check, Failure> {
    let target = Target::of(flags)?;
    let _lock = target.data_dir.as_deref().map(keep_stopped).transpose()?;
    let (started, started_ms, same) = (Instant::now(), wall_ms(), target.clone());
    let report = on_shard(async move |disk| same.check(&disk).await)?.map_err(Failure::cannot_run)?;
    let requests = target.offline.metrics.totals_by("firn_bucket_requests_total", "kind");
    let requests = Some(requests.into_iter().map(|(kind, count)| (kind.to_owned(), count)).collect());
    Ok(Check {
        requests,
        ..Check::under_way(&target.scope, started_ms, started.elapsed(), report.tally).ended(&report)
    })
}

impl Target {
    pub fn of(flags: &CheckFlags) -> Result<Self, Failure> {
        let offline = Offline::load(&flags.config)?;
        let scope = flags.request().scope(offline.config.node.check.grace.duration()).map_err(Failure::cannot_run)?;
        let is_bucket_alone = flags.data_dir.is_none() && flags.remote.is_some();
        let data_dir = if is_bucket_alone { None } else { Some(offline.data_dir(flags.data_dir.as_deref())?) };
        if data_dir.is_none() && !scope.has_tier(Tier::Remote) {
            return Err(Failure::cannot_run("a bucket has no local tier: give --data-dir or --admin"));
        }
        let remote = offline.bucket(flags.remote.as_deref(), data_dir.as_deref())?;
        Ok(Self { store: offline.open_store(&remote)?, remote: remote.to_string(), offline, data_dir, scope })
    }

    pub async fn check(&self, disk: &Disk) -> Result<Report, CheckError> {
        let NodeSettings { catalog, topic_defaults, .. } = self.offline.config.node.clone();
        let Some(data_dir) = &self.data_dir else {
            let bucket =
                BucketOnly::open(self.store.clone(), self.offline.keys.clone(), catalog, topic_defaults).await?;
            let checker = self.checker(disk, bucket, None);
            let mut report = run(&checker).await?;
            if report.findings.iter().any(|finding| finding.stake().is_some()) {
                report.name_readers(&checker.tables_in_bucket().await, find_readers);
            }
            return Ok(report);
        };
        let Some(identity) = Identity::read(disk, data_dir).await? else {
            let reason = format!("{} has no identity file, so it is no node's data directory", data_dir.display());
            return Err(CheckError::Refused(format!("{reason}: check --data-dir")));
        };
        let stopped = Stopped::open(disk, data_dir, catalog, topic_defaults).await?;
        let checker = self.checker(disk, stopped, Some(identity.claim));
        let mut report = run(&checker).await?;
        report.name_readers(checker.subject.tables(), find_readers);
        Ok(report)
    }

    pub fn checker<S>(&self, disk: &Disk, subject: S, claim: Option<Claim>) -> Checker<S> {
        Checker {
            subject,
            scope: self.scope.clone(),
            pace: Pace::default(),
            memory_bytes: MEMORY_BYTES.min(Allowance::of_this_process().memory_bytes / 4) as usize,
            disk: disk.clone(),
            data_dir: self.data_dir.clone().zip(claim),
            store: self.store.clone(),
            keys: self.offline.keys.clone(),
            report: Default::default(),
        }
    }
}

async fn run(checker: &Checker<impl Subject>) -> Result<Report, CheckError> {
    let progress = Progress::new();
    let show = async {
        loop {
            progress.show(&checker.report.borrow().tally.into());
            sleep(progress::INTERVAL).await;
        }
    };
    or(checker.run(), show).await
}

/// No node can start while the result is held. The lock is shared with other checks, and its file is never created.
pub fn keep_stopped(data_dir: &Path) -> Result<Option<File>, Failure> {
    let path = data_dir.join(LOCK_FILE);
    let unusable = |error| Failure::cannot_run(format!("cannot lock {} ({error}): check --data-dir", path.display()));
    let lock = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(unusable)?,
    };
    match lock.try_lock_shared() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
        Err(TryLockError::WouldBlock) => Err(Failure::cannot_run(format!(
            "a node is running on {}: check it through its admin port, with --admin URL, or stop it",
            data_dir.display()
        ))),
    }
}
