//! Checks of the running node. They run on the catalog's shard, in the background and one at a time.

mod live;
mod metrics;
mod repair;
mod repair_stopped;
mod schedule;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use firn_check::{CheckError, Checker, FindReaders, Pace, Report, Scope, Tally};
use firn_io::{Class, Disk, Moment, Permits, Reply, Signal, Stopped, now, spawn_in, wall_ms};
use futures_lite::future::or;

pub(crate) use self::live::{Distrust, Live};
use self::metrics::CheckMetrics;
pub use self::repair::RepairRun;
use self::repair::Repairs;
pub use self::repair_stopped::repair_stopped;
pub use self::schedule::CheckSettings;
use crate::engine::Engine;
use crate::start::Options;

/// A check that is under way, or has ended.
#[derive(Clone, Debug)]
pub struct CheckRun {
    /// Counts the checks since the node's start.
    pub number: u64,
    pub scope: Scope,
    pub started_ms: i64,
    pub elapsed: Duration,
    pub tally: Tally,
    /// `None` while it runs.
    pub outcome: Option<Result<Arc<Report>, CheckError>>,
}

pub(crate) struct Checks {
    disk: Disk,
    data_dir: PathBuf,
    /// For the prefix's `owner`.
    description: String,
    repairs: Repairs,
    settings: CheckSettings,
    metrics: CheckMetrics,
    /// Held by whatever check is running.
    turn: Permits,
    /// The number of the newest check. Any older one gives way.
    newest: Cell<u64>,
    asked: Signal,
    running: RefCell<Option<Running>>,
    /// The last two that ended, newest first, so that a scheduled one cannot hide another from whoever waits for it.
    ended: RefCell<VecDeque<CheckRun>>,
}

#[derive(Clone)]
struct Running {
    number: u64,
    checker: Rc<Checker<Live>>,
    started: Moment,
    started_ms: i64,
}

impl Running {
    fn describe(&self) -> CheckRun {
        let Self { number, ref checker, started, started_ms } = *self;
        let (scope, tally) = (checker.scope.clone(), checker.report.borrow().tally);
        CheckRun { number, scope, started_ms, elapsed: started.elapsed(), tally, outcome: None }
    }
}

impl Checks {
    pub fn new(disk: &Disk, options: &Options) -> Self {
        Self {
            disk: disk.clone(),
            data_dir: options.data_dir.clone(),
            description: options.description.clone(),
            repairs: Repairs::default(),
            settings: options.settings.check.clone(),
            metrics: CheckMetrics::new(&options.metrics),
            turn: Permits::new(1),
            newest: Cell::default(),
            asked: Signal::default(),
            running: RefCell::default(),
            ended: RefCell::default(),
        }
    }
}

type Outcome = Result<Arc<Report>, CheckError>;

impl Engine {
    /// Checks the node at full speed, in the place of any check that is under way.
    pub async fn check(&self, scope: Scope) -> Result<Report, CheckError> {
        let ask = async move |engine: Rc<Engine>| engine.start_check(scope, Pace::default())?.1.await?;
        self.handle.call(self.catalog_shard(), ask).await?.map(Arc::unwrap_or_clone)
    }

    /// As [`Self::check`], but returns at once, with the number by which [`Self::check_run`] knows it.
    pub async fn begin_check(&self, scope: Scope) -> Result<u64, CheckError> {
        let ask = async move |engine: Rc<Engine>| Ok(engine.start_check(scope, Pace::default())?.0);
        self.handle.call(self.catalog_shard(), ask).await?
    }

    /// The check with that number, or without one the last that ended. `None` if it gave way, or is forgotten.
    pub async fn check_run(&self, number: Option<u64>) -> Result<Option<CheckRun>, Stopped> {
        let ask = async move |engine: Rc<Engine>| {
            let (running, ended) = (engine.checks.running.borrow(), engine.checks.ended.borrow());
            let running = running.as_ref().filter(|it| Some(it.number) == number).map(Running::describe);
            running.or_else(|| ended.iter().find(|it| number.is_none_or(|number| it.number == number)).cloned())
        };
        self.handle.call(self.catalog_shard(), ask).await
    }

    /// Fills in who has yet to read each finding's offsets, as things stand now.
    pub async fn name_readers(&self, report: &mut Report, find: FindReaders) -> Result<(), Stopped> {
        let stakes = Vec::from_iter(report.findings.iter().map(|finding| finding.stake()));
        let found = self.search_tables(stakes, move |lookup, stake| match stake {
            Some((id, offsets)) => find(lookup, id, &offsets),
            None => Vec::new(),
        });
        for (finding, by_shard) in report.findings.iter_mut().zip(found.await?) {
            finding.add_readers(by_shard.concat());
        }
        Ok(())
    }

    fn start_check(self: &Rc<Self>, scope: Scope, pace: Pace) -> Result<(u64, Reply<Outcome>), CheckError> {
        scope.topics(&self.catalog())?;
        let number = self.checks.newest.get() + 1;
        self.checks.newest.set(number);
        self.checks.asked.notify();
        let checker = Rc::new(self.checker(number, scope, pace));
        let running = Running { number, checker, started: now(), started_ms: wall_ms() };
        self.checks.running.replace(Some(running.clone()));
        let (this, (answer, reply)) = (self.clone(), Reply::channel());
        spawn_in(Class::Background, async move {
            let gives_way = async {
                this.checks.asked.until(|| this.checks.newest.get() != number).await;
                Err(CheckError::Refused("another check has taken the place of this one".into()))
            };
            drop(answer.send(or(gives_way, this.run_check(running)).await));
        });
        Ok((number, reply))
    }

    async fn run_check(&self, running: Running) -> Outcome {
        let (checks, checker) = (&self.checks, &running.checker);
        let _turn = checks.turn.acquire(1).await;
        let _memory = checker.scope.is_deep.then(|| self.tier.lend_memory(checker.memory_bytes));
        let outcome = checker.run().await.map(Arc::new);
        let mut run = running.describe();
        if let Ok(report) = &outcome {
            run.tally = report.tally;
            self.renew_trust(run.number, &run.scope, report).await?;
        }
        checks.metrics.record(&run, &outcome);
        checks.running.take();
        let mut ended = checks.ended.borrow_mut();
        ended.push_front(CheckRun { outcome: Some(outcome.clone()), ..run });
        ended.truncate(2);
        outcome
    }
}
