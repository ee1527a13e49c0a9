//! Reaching the shards from anywhere.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;

use firn_io::{Disk, Inbox, Mailbox, Reply, ShardId, Signal, mailbox, spawn};
use futures_util::future::join_all;

use crate::engine::Engine;

/// One shard's end of a [`Handle`].
pub struct Shard {
    id: ShardId,
    inbox: Inbox<Resident>,
}

/// What lives on a shard.
pub(crate) struct Resident {
    pub id: ShardId,
    pub disk: Disk,
    /// Set during start-up, before anyone else has the handle.
    pub engine: OnceCell<Rc<Engine>>,
    is_stopped: Cell<bool>,
    stopped: Signal,
}

impl Resident {
    pub fn engine(&self) -> &Rc<Engine> {
        self.engine.get().expect("start-up is over")
    }
}

impl Shard {
    pub fn id(&self) -> ShardId {
        self.id
    }

    /// Answers calls until the node stops.
    pub async fn run(self, disk: Disk) {
        let (engine, is_stopped, stopped) = Default::default();
        let resident = Rc::new(Resident { id: self.id, disk, engine, is_stopped, stopped });
        let stopped = resident.stopped.until(|| resident.is_stopped.get());
        futures_lite::future::or(stopped, self.inbox.serve(resident.clone())).await;
    }
}

/// Sends work to a node's shards, from any thread.
#[derive(Clone)]
pub struct Handle(Arc<[Mailbox<Resident>]>);

impl Handle {
    /// The caller runs each [`Shard`], and then [`crate::boot`] on one of them.
    pub fn new(shards: usize) -> (Self, Vec<Shard>) {
        let pair = |id| {
            let (mailbox, inbox) = mailbox();
            (mailbox, Shard { id: ShardId(id), inbox })
        };
        let (mailboxes, shards): (Vec<_>, _) = (0..shards).map(pair).unzip();
        (Self(mailboxes.into()), shards)
    }

    pub fn shards(&self) -> impl ExactSizeIterator<Item = ShardId> + use<> {
        (0..self.0.len()).map(ShardId)
    }

    /// Runs `work` on a shard, after whatever this thread sent there before.
    pub fn send(&self, shard: ShardId, work: impl FnOnce(&Rc<Engine>) + Send + 'static) {
        self.0[shard.0].send(|resident| work(resident.engine()));
    }

    /// Runs `work` as a foreground task on a shard.
    pub fn call<R: Send + 'static, F: Future<Output = R> + 'static>(
        &self,
        shard: ShardId,
        work: impl FnOnce(Rc<Engine>) -> F + Send + 'static,
    ) -> Reply<R> {
        self.visit(shard, |resident| work(resident.engine().clone()))
    }

    /// As [`Self::call`], but also before the shard has an engine.
    pub(crate) fn visit<R: Send + 'static, F: Future<Output = R> + 'static>(
        &self,
        shard: ShardId,
        work: impl FnOnce(Rc<Resident>) -> F + Send + 'static,
    ) -> Reply<R> {
        self.0[shard.0].call(|resident, answer| {
            let work = work(resident.clone());
            spawn(async move { drop(answer.send(work.await)) });
        })
    }

    /// Whether every shard's journal is making progress. A shard that is stuck itself does not answer at all.
    pub async fn is_healthy(&self) -> bool {
        let check = |engine: Rc<Engine>| async move { engine.log.commit_busy_for() < engine.settings.stall.duration() };
        join_all(self.shards().map(|shard| self.call(shard, check))).await.into_iter().all(|answer| answer == Ok(true))
    }

    /// Refuses further changes, and checkpoints every shard.
    pub async fn close(&self) {
        join_all(self.shards().map(|shard| self.call(shard, |engine| async move { engine.close().await }))).await;
    }

    /// Ends every [`Shard::run`].
    pub fn stop(&self) {
        for mailbox in self.0.iter() {
            mailbox.send(|resident| {
                resident.is_stopped.set(true);
                resident.stopped.notify();
            });
        }
    }
}
