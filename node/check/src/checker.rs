//! One run of the check.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use firn_io::Disk;
use firn_store::Store;
use firn_tier::{Claim, Keys};

use crate::{Finding, Kind, Pace, Report, Scope, Subject, Tally, Tier};

/// How long a report's lists get. That bounds its memory, whatever has happened to the bucket.
const FINDINGS_MAX: usize = 10_000;
const OTHERS_MAX: usize = 1_000;

pub struct Checker<S> {
    pub subject: S,
    pub scope: Scope,
    pub pace: Pace,
    /// The most that its reads hold at once.
    pub memory_bytes: usize,
    pub disk: Disk,
    /// With the claim that it has on the prefix. `None` for a bucket without its node.
    pub data_dir: Option<(PathBuf, Claim)>,
    pub store: Arc<dyn Store>,
    pub keys: Option<Keys>,
    /// So far.
    pub report: RefCell<Report>,
}

impl<S: Subject> Checker<S> {
    pub(crate) fn found(&self, finding: Finding) {
        self.subject.hear_of(&finding);
        let report = &mut *self.report.borrow_mut();
        // Orphans cost only money, and must not crowd out what costs records.
        let room = if finding.kind == Kind::Orphan { FINDINGS_MAX / 2 } else { FINDINGS_MAX };
        match report.findings.len() < room {
            true => report.findings.push(finding),
            false => *report.omitted.findings.entry((finding.tier, finding.kind)).or_default() += 1,
        }
    }

    pub(crate) fn foreign(&self, tier: Tier, place: String) {
        let report = &mut *self.report.borrow_mut();
        match report.foreign.len() < OTHERS_MAX {
            true => report.foreign.push((tier, place)),
            false => report.omitted.foreign += 1,
        }
    }

    pub(crate) fn unchecked(&self, place: &str, reason: impl std::fmt::Display) {
        let report = &mut *self.report.borrow_mut();
        match report.unchecked.len() < OTHERS_MAX {
            true => report.unchecked.push(format!("{place}: {reason}")),
            false => report.omitted.unchecked += 1,
        }
    }

    pub(crate) fn count(&self, add: impl FnOnce(&mut Tally)) {
        add(&mut self.report.borrow_mut().tally);
    }

    /// Counts one read, and waits until the next may be made.
    pub(crate) async fn pay(&self, size_bytes: u64) {
        self.count(|tally| tally.read_bytes += size_bytes);
        self.pace.admit(size_bytes).await;
    }
}
