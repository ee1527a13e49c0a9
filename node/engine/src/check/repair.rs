//! The repair of a running node. It is led from the catalog's shard, and each step is taken on its partition's.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use firn_catalog::metadata_objects;
use firn_check::{
    Action, Attempt, CheckError, Consent, Logs, Mender, Mending, Outcome, Pace, Repair, Report, Scope, Step,
    rewrite_owner,
};
use firn_io::{Class, Reply, Stopped, now, sleep, spawn_in, wall_ms};
use firn_tier::{check_prefix, discard_damaged_metadata};

use crate::engine::Engine;
use crate::hosted::Hosted;

const TASK_CHECK: Duration = Duration::from_millis(10);

/// A repair that is under way, or has ended.
#[derive(Clone, Debug)]
pub struct RepairRun {
    /// Counts the repairs since the node's start.
    pub number: u64,
    pub scope: Scope,
    pub started_ms: i64,
    /// Once it has ended.
    pub elapsed: Duration,
    pub steps_taken: u64,
    /// `None` while it runs.
    pub outcome: Option<Result<Arc<Repair>, CheckError>>,
}

/// The latest.
pub(super) type Repairs = RefCell<Option<RepairRun>>;

pub(super) struct LiveMender {
    pub engine: Rc<Engine>,
    pub scope: Scope,
}

impl Mender for LiveMender {
    async fn check(&self) -> Result<Report, CheckError> {
        self.engine.check(self.scope.clone()).await
    }

    async fn take(&self, step: &mut Step, consent: Consent) -> Attempt {
        let engine = &self.engine;
        engine.checks.repairs.borrow_mut().iter_mut().for_each(|run| run.steps_taken += 1);
        let shard = step.finding.partition.and_then(|id| engine.owner(id)).unwrap_or(engine.shard);
        let (scope, mut sent, (answer, reply)) = (self.scope.clone(), step.clone(), Reply::channel());
        engine.handle.send(shard, move |engine| {
            let engine = engine.clone();
            spawn_in(Class::Background, async move {
                let attempt = engine.take_step(scope, &mut sent, consent).await;
                drop(answer.send((sent, attempt)));
            });
        });
        let (taken, attempt) = reply.await?;
        *step = taken;
        attempt
    }
}

impl Engine {
    /// Checks the node, mends as much as `consent` allows, and checks again.
    pub async fn repair(&self, scope: Scope, consent: Consent) -> Result<Repair, CheckError> {
        let ask = async move |engine: Rc<Engine>| engine.start_repair(scope, consent)?.1.await?;
        self.handle.call(self.catalog_shard(), ask).await?.map(Arc::unwrap_or_clone)
    }

    /// As [`Self::repair`], but returns at once.
    pub async fn begin_repair(&self, scope: Scope, consent: Consent) -> Result<RepairRun, CheckError> {
        let ask = async move |engine: Rc<Engine>| Ok(engine.start_repair(scope, consent)?.0);
        self.handle.call(self.catalog_shard(), ask).await?
    }

    /// The latest repair.
    pub async fn repair_run(&self) -> Result<Option<RepairRun>, Stopped> {
        self.handle.call(self.catalog_shard(), async |engine| engine.checks.repairs.borrow().clone()).await
    }

    fn start_repair(self: &Rc<Self>, scope: Scope, consent: Consent) -> Result<(RepairRun, Reply<Ended>), CheckError> {
        scope.topics(&self.catalog())?;
        let number = match &*self.checks.repairs.borrow() {
            Some(RepairRun { outcome: None, .. }) => {
                return Err(CheckError::Refused("another repair is under way: wait for it to end".into()));
            }
            last => last.as_ref().map_or(1, |last| last.number + 1),
        };
        let (started, started_ms, elapsed) = (now(), wall_ms(), Duration::ZERO);
        let run = RepairRun { number, scope: scope.clone(), started_ms, elapsed, steps_taken: 0, outcome: None };
        self.checks.repairs.replace(Some(run.clone()));
        let (mender, (answer, reply)) = (LiveMender { engine: self.clone(), scope }, Reply::channel());
        spawn_in(Class::Background, async move {
            let outcome = Repair::run(&mender, consent).await.map(Arc::new);
            if let Some(run) = &mut *mender.engine.checks.repairs.borrow_mut() {
                (run.elapsed, run.outcome) = (started.elapsed(), Some(outcome.clone()));
            }
            drop(answer.send(outcome));
        });
        Ok((run, reply))
    }

    async fn take_step(self: &Rc<Self>, scope: Scope, step: &mut Step, consent: Consent) -> Attempt {
        if self.is_closed() {
            return Err(Stopped.into());
        }
        let checker = self.checker(0, scope, Pace::default());
        let _memory = step.action.is_of_segment().then(|| self.tier.lend_memory(checker.memory_bytes));
        match step.action {
            Action::SalvageJournal => {
                Err(Outcome::Refused("this needs the node stopped: repair with --data-dir".into()))
            }
            Action::RewriteOwner => {
                rewrite_owner(&checker, &self.identity, &self.checks.description, step, consent).await?;
                Ok(self.on_every_shard(async |engine| engine.owns_prefix.set(true)).await?)
            }
            Action::UploadMetadata => self.upload_metadata_again(&step.finding.place, consent).await,
            _ => match step.finding.partition.and_then(|id| self.hosted(id)).filter(|_| consent.acts) {
                Some(hosted) => {
                    let _alone = Exclusion::take(&hosted).await;
                    let logs = Logs { log: &self.log, local: &hosted.local, remote: &hosted.remote };
                    let logs = Some(logs).filter(|_| !hosted.is_deleted.get());
                    Mending { checker: &checker, logs, consent }.take(step).await?;
                    if step.action == Action::RebuildHead {
                        self.metrics.fenced_partitions.add(-i64::from(hosted.is_fenced.take()));
                        hosted.is_in_doubt.set(false);
                    }
                    self.log.settle().await;
                    Ok(())
                }
                None => Mending { checker: &checker, logs: None, consent }.take(step).await,
            },
        }
    }

    async fn upload_metadata_again(&self, key: &str, consent: Consent) -> Attempt {
        let is_it = |(name, _): &(String, _)| key.strip_prefix("metadata/") == Some(name);
        let unknown = || Outcome::Refused("this node keeps no metadata of that name: delete the object".into());
        let (name, table) = metadata_objects().find(is_it).ok_or_else(unknown)?;
        check_prefix(&*self.store, self.identity.claim).await.map_err(|error| Outcome::Waits(error.to_string()))?;
        consent.allows(false)?;
        discard_damaged_metadata(&*self.store, self.identity.claim, &name).await?;
        self.upload_again(table, name).await?.map_err(Outcome::Failed)
    }
}

type Ended = Result<Arc<Repair>, CheckError>;

/// Stands in for a partition's tasks, so that none starts, and the removal of its topic waits.
struct Exclusion<'a>(&'a Hosted);

impl<'a> Exclusion<'a> {
    async fn take(hosted: &'a Hosted) -> Self {
        let ended = async |is_running: &Cell<bool>| {
            while is_running.get() {
                sleep(TASK_CHECK).await;
            }
        };
        // An offload that keeps failing would never end by itself.
        hosted.is_mending.set(true);
        ended(&hosted.is_offloading).await;
        // This also calls off a pass of compaction.
        hosted.is_offloading.set(true);
        ended(&hosted.is_compacting).await;
        ended(&hosted.is_trimming).await;
        hosted.is_trimming.set(true);
        Self(hosted)
    }
}

impl Drop for Exclusion<'_> {
    fn drop(&mut self) {
        [&self.0.is_mending, &self.0.is_offloading, &self.0.is_trimming].iter().for_each(|flag| flag.set(false));
    }
}
