//! Mends what a check finds.
//!
//! A repair goes in rounds of a check and a [`Step`] for each finding, because a mended head or page can bring further
//! faults to light. A finding is only a hint: each step looks at its fault again, and at what it is about to rely on.

mod bucket;
mod copies;
mod gap;
mod mending;
mod orphans;
mod owner;
mod segment;
mod step;
mod stopped;

use std::collections::BTreeSet;

use firn_io::yield_if_needed;

pub use self::bucket::repair_bucket;
pub use self::mending::{Logs, Mending};
pub use self::owner::rewrite_owner;
pub use self::step::{Action, Attempt, Consent, Outcome, Step};
pub use self::stopped::{AWAITS_START, StoppedNode};
use crate::{CheckError, Kind, Part, Report};

/// Enough for the deepest chain of faults that hide each other: journal, owner, state, page, segment, orphan.
const ROUNDS_MAX: usize = 8;

/// A running node, a stopped one, or a bucket alone, as something to repair.
pub trait Mender {
    fn check(&self) -> impl Future<Output = Result<Report, CheckError>>;

    /// Looks closely at the fault, says in `step` what is to be done, and does that if `consent` allows.
    fn take(&self, step: &mut Step, consent: Consent) -> impl Future<Output = Attempt>;
}

#[derive(Clone, Debug)]
pub struct Repair {
    pub before: Report,
    /// Those that were done, and then one for each fault that is left.
    pub steps: Vec<Step>,
    /// The last check. It is the first one if nothing was changed.
    pub after: Report,
}

impl Repair {
    pub async fn run(mender: &impl Mender, consent: Consent) -> Result<Self, CheckError> {
        let before = mender.check().await?;
        let mut repair = Self { after: before.clone(), before, steps: Vec::new() };
        repair.go_on(mender, consent).await;
        Ok(repair)
    }

    /// The findings of its steps and of its last check, to have their readers named.
    pub fn findings(&self) -> Report {
        let findings = self.steps.iter().map(|step| &step.finding).chain(&self.after.findings);
        Report { findings: findings.cloned().collect(), ..Report::default() }
    }

    /// `named` is what [`Self::findings`] gave.
    pub fn take_readers(&mut self, named: Report) {
        let findings = self.steps.iter_mut().map(|step| &mut step.finding).chain(&mut self.after.findings);
        findings.zip(named.findings).for_each(|(finding, named)| finding.readers = named.readers);
    }

    /// Takes up what the last check has found. It cannot fail, so that what has been done is always reported.
    pub async fn go_on(&mut self, mender: &impl Mender, consent: Consent) {
        for _ in 0..ROUNDS_MAX {
            self.steps.retain(|step| step.outcome == Outcome::Done);
            let steps = round(mender, &self.after, consent).await;
            let has_changed = steps.iter().any(|step| matches!(step.outcome, Outcome::Done | Outcome::Needless));
            self.steps.extend(steps.into_iter().filter(|step| step.outcome != Outcome::Needless));
            if !has_changed || !consent.acts {
                return;
            }
            let later = mender.check().await.unwrap_or_else(|error| Report {
                unchecked: vec![format!("the outcome of the repair: {error}")],
                ..Report::default()
            });
            let earlier = std::mem::replace(&mut self.after, later);
            if self.after.findings.is_empty() || self.after.findings == earlier.findings {
                break;
            }
        }
        if self.after.is_clean() {
            self.steps.retain(|step| step.outcome == Outcome::Done);
        }
    }
}

async fn round(mender: &impl Mender, report: &Report, consent: Consent) -> Vec<Step> {
    let faults = || report.findings.iter().filter(|it| it.kind != Kind::Orphan);
    let troubled = BTreeSet::from_iter(faults().filter_map(|it| it.partition));
    let is_all_troubled = faults().any(|it| matches!(it.part, Part::Journal | Part::Owner));
    let may_hide_faults =
        !report.unchecked.is_empty() || report.omitted.findings.keys().any(|(_, kind)| *kind != Kind::Orphan);
    let mut plan = Vec::from_iter(report.findings.iter().cloned().map(Step::new));
    // The sort is stable, so all the findings of one segment stay together.
    plan.sort_by_key(|step| if step.action.is_of_segment() { Action::UploadAgain } else { step.action });

    let mut steps = Vec::<Step>::new();
    for mut step in plan {
        yield_if_needed().await;
        let is_troubled = is_all_troubled || step.finding.partition.is_some_and(|id| troubled.contains(&id));
        let attempt = match step.action {
            _ if steps.last().is_some_and(|last| last.covers(&step)) => continue,
            Action::Delete if is_troubled => {
                Err(Outcome::Waits("it may hold the only copy of something until the other faults are mended".into()))
            }
            Action::Delete if may_hide_faults => {
                Err(Outcome::Waits("it may hold the only copy of something that is unchecked, or not listed".into()))
            }
            Action::Nothing => Err(Outcome::Refused(step.finding.advice().text.into())),
            _ => mender.take(&mut step, consent).await,
        };
        steps.push(Step { outcome: attempt.err().unwrap_or(Outcome::Done), ..step });
    }
    steps
}
