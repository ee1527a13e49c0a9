//! One run of the check.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use firn_io::Disk;
use firn_store::Store;
use firn_tier::{Claim, Keys};

use crate::{Finding, Pace, Report, Scope, Subject, Tally, Tier};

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
    pub fn found(&self, finding: Finding) {
        self.report.borrow_mut().findings.push(finding);
    }

    pub fn foreign(&self, tier: Tier, place: String) {
        self.report.borrow_mut().foreign.push((tier, place));
    }

    pub fn unchecked(&self, place: &str, reason: impl std::fmt::Display) {
        self.report.borrow_mut().unchecked.push(format!("{place}: {reason}"));
    }

    pub fn count(&self, add: impl FnOnce(&mut Tally)) {
        add(&mut self.report.borrow_mut().tally);
    }
}
