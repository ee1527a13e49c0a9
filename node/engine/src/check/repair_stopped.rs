//! The repair of a stopped node: first what a start needs, and then the rest on an engine that does nothing by itself.

use std::cell::RefCell;
use std::rc::Rc;

use firn_check::{
    AWAITS_START, Action, Attempt, CheckError, Checker, Consent, Identity, JournalSources, Mender, Mending, Outcome,
    Pace, Repair, Report, Scope, Step, Stopped, StoppedNode,
};
use firn_io::{Disk, ShardId, spawn};

use super::repair::LiveMender;
use crate::handle::Handle;
use crate::start::{Options, Purpose, StartError, boot_for};

struct Unstarted<'a> {
    node: StoppedNode<'a>,
    options: &'a Options,
    scope: &'a Scope,
    /// That of the last check.
    checker: RefCell<Option<Rc<Checker<Stopped>>>>,
}

impl Mender for Unstarted<'_> {
    async fn check(&self) -> Result<Report, CheckError> {
        let (Options { data_dir, store, keys, settings, budget, .. }, disk) = (self.options, self.node.sources.disk);
        let subject = Stopped::open(disk, data_dir, settings.catalog.clone(), settings.topic_defaults.clone()).await?;
        let checker = Rc::new(Checker {
            subject,
            scope: self.scope.clone(),
            pace: Pace::default(),
            memory_bytes: budget.check_bytes,
            disk: disk.clone(),
            data_dir: Some((data_dir.clone(), self.node.identity.claim)),
            store: store.clone(),
            keys: keys.clone(),
            report: Default::default(),
        });
        self.checker.replace(Some(checker.clone()));
        checker.run().await
    }

    async fn take(&self, step: &mut Step, consent: Consent) -> Attempt {
        let checker = self.checker.borrow().clone().expect("a step follows a check");
        Mending { checker: &*checker, logs: None, consent }.take_before_start(&self.node, step).await
    }
}

/// Runs on the calling shard, and the caller holds the directory's lock. It writes nothing unless there is something to
/// mend and `consent` allows it. The budget is that of one shard.
pub async fn repair_stopped(
    disk: &Disk,
    options: Options,
    scope: Scope,
    consent: Consent,
) -> Result<Repair, CheckError> {
    let Options { data_dir, store, keys, settings, description, .. } = &options;
    let unused = || CheckError::Refused(format!("no node has used {}: check --data-dir", data_dir.display()));
    let identity = Identity::read(disk, data_dir).await?.ok_or_else(unused)?;
    let (store, keys, catalog_settings) = (&**store, keys.as_ref(), &settings.catalog);
    let sources =
        JournalSources { disk, data_dir, store, keys, catalog_settings, topic_defaults: &settings.topic_defaults };
    let node = StoppedNode { sources, identity, description };
    let unstarted = Unstarted { node, options: &options, scope: &scope, checker: RefCell::default() };
    let mut repair = Repair::run(&unstarted, consent).await?;
    drop(unstarted);

    let awaits_start = |step: &Step| step.outcome.reason() == Some(AWAITS_START);
    let bars_start = |step: &Step| step.action <= Action::RebuildState && step.outcome != Outcome::Done;
    if repair.steps.iter().any(awaits_start) && !repair.steps.iter().any(bars_start) {
        match go_on_started(disk, options, scope, consent, repair.clone()).await {
            Ok(finished) => repair = finished,
            Err(error) => {
                let failed = Outcome::Failed(format!("the node does not start: {error}"));
                repair
                    .steps
                    .iter_mut()
                    .filter(|step| awaits_start(step))
                    .for_each(|step| step.outcome = failed.clone());
            }
        }
    }
    Ok(repair)
}

async fn go_on_started(
    disk: &Disk,
    options: Options,
    scope: Scope,
    consent: Consent,
    mut repair: Repair,
) -> Result<Repair, StartError> {
    let (handle, shards) = Handle::new(1);
    shards.into_iter().for_each(|shard| spawn(shard.run(disk.clone())));
    let outcome = async {
        boot_for(Purpose::Repair, &handle, disk, options).await?;
        let go_on = async move |engine| {
            repair.go_on(&LiveMender { engine, scope }, consent).await;
            repair
        };
        let repair = handle.call(ShardId(0), go_on).await?;
        handle.close().await;
        Ok(repair)
    };
    let outcome = outcome.await;
    handle.stop();
    outcome
}
