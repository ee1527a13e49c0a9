//! Checks and repairs amid the load and the faults. A check may report only the damage that was done.

use firn_check::{CheckError, Consent, Finding, Kind, Outcome, Repair, Report, Scope, Tier};

use crate::chance::pause;
use crate::machine::Node;
use crate::tally::{Event, note};

pub async fn inspect(node: &Node) {
    pause(2000).await;
    let scope = Scope { is_deep: fastrand::bool(), ..Scope::default() };
    // The model allows no gap yet, so whatever this does has to lose nothing.
    let repair = node.engine().repair(scope, Consent { acts: fastrand::bool(), accepts_loss: false }).await;
    match repair {
        _ if node.model.borrow().is_superseded => {}
        Ok(repair) => {
            for report in [&repair.before, &repair.after] {
                false_alarm(node, report).inspect(|finding| panic!("the check raises a false alarm: {finding:?}"));
            }
            note(Event::CheckedUnderLoad, format_args!("{:?}", repair.before));
            note_steps(&repair, Event::MendedUnderLoad);
        }
        Err(CheckError::Bucket(_) | CheckError::Stopped(_)) => {}
        Err(error) => panic!("the check fails: {error}"),
    }
}

pub fn note_steps(repair: &Repair, event: Event) {
    repair.steps.iter().filter(|step| step.outcome == Outcome::Done).for_each(|step| note(event, format!("{step:?}")));
}

/// A finding that no damage explains.
pub fn false_alarm<'a>(node: &Node, report: &'a Report) -> Option<&'a Finding> {
    let model = node.model.borrow();
    let is_leftover = |it: &Finding| model.has_leftovers && (it.kind, it.tier) == (Kind::Orphan, Tier::Remote);
    report.findings.iter().find(|finding| !is_leftover(finding) && !model.rot().any(|rot| rot.place == finding.place))
}
