//! What the check routes do. This runs on a shard.

mod messages;

use std::rc::Rc;
use std::sync::Arc;

use firn_check::{CheckError, FindReaders};
use firn_engine::Engine;
use firn_io::off_shard;
use hyper::StatusCode;

pub use self::messages::{CHECK, Check, CheckRequest, Counts, Finding, Foreign, Tally};
use crate::reply::{Outcome, Refusal};

pub(crate) async fn begin(engine: Rc<Engine>, request: CheckRequest, find_readers: FindReaders) -> Outcome<Check> {
    let scope = request.scope(engine.orphan_grace()).map_err(|reason| Refusal::new(StatusCode::BAD_REQUEST, reason))?;
    let number = engine.begin_check(scope).await?;
    status(engine, Some(number), find_readers).await
}

/// Without a number, of the last one that ended.
pub(crate) async fn status(engine: Rc<Engine>, number: Option<u64>, find_readers: FindReaders) -> Outcome<Check> {
    let reason = match number {
        Some(_) => "another check has taken the place of this one, or the node has restarted: check again",
        None => "no check has ended since the node started: begin one",
    };
    let run = engine.check_run(number).await?.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, reason))?;
    let check =
        Check { number: Some(run.number), ..Check::under_way(&run.scope, run.started_ms, run.elapsed, run.tally) };
    let Some(report) = run.outcome.transpose()? else { return Ok(check) };
    let mut report = off_shard(move || Arc::unwrap_or_clone(report)).await;
    engine.name_readers(&mut report, find_readers).await?;
    Ok(off_shard(move || check.ended(&report)).await)
}

impl From<CheckError> for Refusal {
    fn from(error: CheckError) -> Self {
        let is_refused = matches!(error, CheckError::Refused(_));
        Self::new(if is_refused { StatusCode::CONFLICT } else { StatusCode::SERVICE_UNAVAILABLE }, error)
    }
}
