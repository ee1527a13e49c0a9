//! Runs a coordinator on each shard, and reaches the one that a group belongs to.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use firn_catalog::{SLOTS, groups_object, groups_table};
use firn_engine::{Engine, Handle, StartError};
use firn_io::{
    Class, Mailbox, Moment, ShardId, Signal, Stopped, mailbox, now, sleep_until, spawn, spawn_in, wall_ms,
    yield_if_needed,
};
use firn_metrics::{Limit, Registry};
use futures_lite::future::{or, pending};

use crate::coordinator::Coordinator;
use crate::embedded::Embedded;
use crate::settings::GroupSettings;
use crate::stored::table_of;

#[derive(Clone)]
pub struct Options {
    pub settings: GroupSettings,
    pub metrics: Registry,
    pub embedded: Embedded,
}

impl Options {
    /// Once for the node.
    pub(crate) fn declare_limit(&self) -> Limit {
        self.metrics.limit("max.groups", self.settings.max_groups)
    }
}

/// A node's groups, from any thread.
#[derive(Clone)]
pub struct Groups {
    handle: Handle,
    hosts: Arc<[Mailbox<Host>]>,
}

/// One shard's coordinator, and what ties it to the engine.
pub(crate) struct Host {
    pub engine: Rc<Engine>,
    pub coordinator: RefCell<Coordinator>,
    /// Counts the steps that wrote, and those of them that are known to be durable.
    pub written: Cell<u64>,
    settled: Cell<u64>,
    pub wrote: Signal,
    /// When the timer's task wakes next.
    alarm: Cell<Option<Moment>>,
    alarm_moved: Signal,
}

impl Groups {
    /// Loads every group of a node that has started.
    pub async fn start(handle: &Handle, options: Options) -> Result<Self, StartError> {
        let (hosts, inboxes): (Vec<_>, Vec<_>) = handle.shards().map(|_| mailbox()).unzip();
        let limit = options.declare_limit();
        let start = |(shard, inbox): (_, firn_io::Inbox<Host>)| {
            let (options, limit) = (options.clone(), limit.clone());
            handle.call(shard, async move |engine| {
                Host::start(engine, &options, limit).map(|host| spawn(inbox.serve(host)))
            })
        };
        for started in handle.shards().zip(inboxes).map(start).collect::<Vec<_>>() {
            started.await??;
        }
        Ok(Self { handle: handle.clone(), hosts: hosts.into() })
    }

    /// The shard whose coordinator has this group.
    pub fn owner(&self, group_id: &str) -> ShardId {
        self.handle.table_owner(table_of(group_id))
    }

    /// Runs `work` on a shard's coordinator, and answers once all that it changed or saw is durable.
    pub async fn call<R: Send + 'static>(
        &self,
        shard: ShardId,
        work: impl FnOnce(&mut Coordinator) -> R + Send + 'static,
    ) -> Result<R, Stopped> {
        let reply = self.hosts[shard.0].call(|host, answer| {
            if host.engine.is_closed() {
                return;
            }
            let (outcome, written) = (host.step(work), host.written.get());
            if host.settled.get() == written {
                return drop(answer.send(outcome));
            }
            let host = host.clone();
            spawn(async move {
                host.engine.settle().await;
                host.settled.update(|settled| settled.max(written));
                drop(answer.send(outcome));
            });
        });
        reply.await
    }
}

impl Host {
    fn start(engine: Rc<Engine>, options: &Options, limit: Limit) -> Result<Rc<Self>, StartError> {
        let mut coordinator =
            Coordinator::new(options, limit, engine.budget().group_bytes, engine.catalog(), now(), wall_ms());
        for slot in (0..SLOTS).filter(|slot| engine.handle().table_owner(groups_table(*slot)) == engine.shard()) {
            let records = engine.open_table(groups_table(slot), groups_object(slot));
            let unreadable = |reason| StartError::Unreadable { what: "the consumer groups".into(), reason };
            coordinator.load(&records).map_err(unreadable)?;
        }
        let (written, settled, wrote, alarm, alarm_moved) = Default::default();
        let host =
            Rc::new(Self { engine, coordinator: coordinator.into(), written, settled, wrote, alarm, alarm_moved });
        spawn(host.clone().keep_time());
        spawn_in(Class::Background, host.clone().measure_lag());
        Ok(host)
    }

    fn step<R>(&self, work: impl FnOnce(&mut Coordinator) -> R) -> R {
        let coordinator = &mut *self.coordinator.borrow_mut();
        coordinator.context.is_disk_full = self.engine.is_disk_full();
        coordinator.see_catalog(self.engine.catalog());
        coordinator.pass_time(now(), wall_ms());
        let outcome = work(coordinator);
        if !coordinator.writes.is_empty() {
            for write in std::mem::take(&mut coordinator.writes) {
                self.engine.put(write.table, write.key, write.value);
            }
            self.written.update(|written| written + 1);
            self.wrote.notify();
        }
        if coordinator.next_deadline().is_some_and(|deadline| self.alarm.get().is_none_or(|alarm| deadline < alarm)) {
            self.alarm_moved.notify();
        }
        outcome
    }

    async fn keep_time(self: Rc<Self>) {
        while !self.engine.is_closed() {
            let alarm = self.step(|coordinator| coordinator.next_deadline());
            self.alarm.set(alarm);
            let rings = async {
                match alarm {
                    Some(alarm) => sleep_until(alarm).await,
                    None => pending().await,
                }
            };
            or(or(self.alarm_moved.notified(), self.engine.catalog_changed()), rings).await;
            yield_if_needed().await;
        }
    }
}
