//! The repair route: its JSON, which `firn check --repair --json` prints too, and what it does on a shard.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use firn_check::{Consent, FindReaders, Scope};
use firn_engine::{Engine, RepairRun};
use firn_io::off_shard;
use hyper::StatusCode;
use serde::{Deserialize, Serialize};

use crate::check::{Check, CheckRequest, Finding};
use crate::reply::{Outcome, Refusal};

pub const REPAIR: &str = "/api/v1/repair";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct RepairRequest {
    pub scope: CheckRequest,
    /// Without it there is only a plan.
    pub yes: bool,
    pub accept_loss: bool,
}

/// A repair that is under way, or its report.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Repair {
    /// Only a running node numbers its repairs.
    pub number: Option<u64>,
    /// Until then there is only the count of steps.
    pub done: bool,
    pub steps_taken: u64,
    pub steps: Vec<Step>,
    /// The last check, which says what is left.
    pub check: Check,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Step {
    pub action: String,
    pub outcome: String,
    pub reason: Option<String>,
    pub lost: Vec<Offsets>,
    pub notes: Vec<String>,
    pub finding: Finding,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Offsets {
    pub first_offset: u64,
    pub last_offset: u64,
}

impl RepairRequest {
    pub fn consent(&self) -> Consent {
        Consent { acts: self.yes, accepts_loss: self.accept_loss }
    }
}

impl Repair {
    pub fn ended(repair: &firn_check::Repair, scope: &Scope, started_ms: i64, elapsed: Duration) -> Self {
        let check = Check::under_way(scope, started_ms, elapsed, repair.after.tally).ended(&repair.after);
        let steps = Vec::from_iter(repair.steps.iter().map(Step::from));
        Self { number: None, done: true, steps_taken: steps.len() as u64, steps, check }
    }
}

impl From<&firn_check::Step> for Step {
    fn from(step: &firn_check::Step) -> Self {
        let lost = step.lost.iter().map(|it| Offsets { first_offset: it.start.0, last_offset: it.end.0 - 1 });
        Self {
            action: step.action.name().into(),
            outcome: step.outcome.name().into(),
            reason: step.outcome.reason().map(str::to_owned),
            lost: lost.collect(),
            notes: step.notes.clone(),
            finding: (&step.finding).into(),
        }
    }
}

pub(crate) async fn begin(engine: Rc<Engine>, request: RepairRequest) -> Outcome<Repair> {
    let scope = request.scope.scope(engine.orphan_grace());
    let scope = scope.map_err(|reason| Refusal::new(StatusCode::BAD_REQUEST, reason))?;
    let run = engine.begin_repair(scope, request.consent()).await?;
    Ok(Repair { number: Some(run.number), ..Repair::default() })
}

pub(crate) async fn status(engine: Rc<Engine>, find_readers: FindReaders) -> Outcome<Repair> {
    let none = || Refusal::new(StatusCode::NOT_FOUND, "no repair has begun since the node started: begin one");
    let RepairRun { number, scope, started_ms, elapsed, steps_taken, outcome } =
        engine.repair_run().await?.ok_or_else(none)?;
    let number = Some(number);
    let Some(repair) = outcome.transpose()? else { return Ok(Repair { number, steps_taken, ..Repair::default() }) };
    let mut repair = off_shard(move || Arc::unwrap_or_clone(repair)).await;
    let mut named = repair.findings();
    engine.name_readers(&mut named, find_readers).await?;
    repair.take_readers(named);
    Ok(off_shard(move || Repair { number, ..Repair::ended(&repair, &scope, started_ms, elapsed) }).await)
}
