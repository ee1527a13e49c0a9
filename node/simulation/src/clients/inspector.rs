//! Runs the checker, which may report only the damage that was done.

use std::time::Duration;

use firn_check::{CheckError, Finding, Kind, Report, Scope, Tier};

use crate::chance::pause;
use crate::machine::Node;
use crate::rot::Rot;
use crate::tally::{Event, note};

/// Amid the load and the faults.
pub async fn inspect(node: &Node) {
    pause(2000).await;
    match node.engine().check(Scope { is_deep: fastrand::bool(), ..Scope::default() }).await {
        _ if node.model.borrow().is_superseded => {}
        Ok(report) => {
            require_cause(node, &report);
            note(Event::CheckedUnderLoad, format_args!("{report:?}"));
        }
        Err(CheckError::Bucket(_) | CheckError::Stopped(_)) => {}
        Err(error) => panic!("the check fails: {error}"),
    }
}

/// With no grace, so that anything that has been left behind is a finding.
pub fn strictest_scope() -> Scope {
    Scope { is_deep: true, grace: Duration::ZERO, ..Scope::default() }
}

pub fn is_about(finding: &Finding, rot: &Rot) -> bool {
    finding.place == rot.place && (finding.tier == Tier::Remote) == rot.is_remote
}

/// A finding that no damage explains.
pub fn false_alarm<'a>(node: &Node, report: &'a Report) -> Option<&'a Finding> {
    let model = node.model.borrow();
    // What the old node was uploading stays behind.
    let is_leftover = |it: &Finding| model.has_leftovers && (it.kind, it.tier) == (Kind::Orphan, Tier::Remote);
    report.findings.iter().find(|finding| !is_leftover(finding) && !model.rot().any(|rot| is_about(finding, rot)))
}

fn require_cause(node: &Node, report: &Report) {
    false_alarm(node, report).inspect(|finding| panic!("the check raises a false alarm: {finding:?}"));
}
