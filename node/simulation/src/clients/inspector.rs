//! Runs the checker, which may report only the damage that was done.

use std::time::Duration;

use firn_check::{CheckError, Finding, Report, Scope, Tier};

use crate::chance::pause;
use crate::machine::Node;
use crate::rot::Rot;
use crate::tally::{Event, note};

/// Amid the load and the faults.
pub async fn inspect(node: &Node) {
    pause(2000).await;
    match node.engine().check(Scope { is_deep: fastrand::bool(), ..Scope::default() }).await {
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
    report.findings.iter().find(|finding| !model.rot().any(|rot| is_about(finding, rot)))
}

fn require_cause(node: &Node, report: &Report) {
    false_alarm(node, report).inspect(|finding| panic!("the check raises a false alarm: {finding:?}"));
}
