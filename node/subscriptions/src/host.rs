//! What the subscriptions of one shard share, and the way to them from any thread.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use firn_engine::{Engine, Handle, StartError};
use firn_io::{Class, Inbox, Lease, Mailbox, Permits, Reply, ShardId, Signal, mailbox, spawn, spawn_in};
use firn_metrics::{Counted, Limit, Registry};
use firn_records::{PartitionId, TopicId};
use rustc_hash::FxHashMap;

use crate::dispatcher::Seat;
use crate::error::Error;
use crate::metrics::Metrics;
use crate::partition::Partition;
use crate::settings::SubscriptionSettings;
use crate::subscription::Subscription;

const MAX_NAME_BYTES: usize = 1024;
const MAX_PROPERTIES_BYTES: usize = 16 << 10;
/// What a subscription, a consumer or a producer is charged besides its texts.
const FIXED_BYTES: usize = 1024;

/// Takes a client's events, in order, on its partition's shard. It must only pass them on.
pub type Outlet<T> = Box<dyn Fn(T) + Send>;

pub type Properties = BTreeMap<String, String>;

/// What operators are shown of a consumer or a producer.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub name: String,
    pub address: String,
    pub client_version: String,
    pub metadata: Properties,
}

/// A node's subscriptions, from any thread.
#[derive(Clone)]
pub struct Subscriptions {
    pub(crate) handle: Handle,
    hosts: Arc<[Mailbox<Host>]>,
}

pub(crate) struct Host {
    pub engine: Rc<Engine>,
    pub metrics: Metrics,
    /// Those that have been asked for since the start, or have records.
    pub partitions: RefCell<BTreeMap<PartitionId, Rc<Partition>>>,
    pub consumers: RefCell<FxHashMap<Seat, Rc<Subscription>>>,
    pub producers: RefCell<FxHashMap<Seat, Rc<Partition>>>,
    next_seat: Cell<u64>,
    /// These two are over all shards.
    pub subscription_limit: Limit,
    pub producer_limit: Limit,
    /// Subscriptions, consumers and producers. More are refused.
    pub members: Permits,
    /// Cursors and dispatchers. They are never refused: when this is overdrawn, less is dealt.
    pub books: Permits,
    /// Records that have been read and not dealt.
    pub windows: Permits,
    /// One large batch at a time is decompressed.
    pub unpacking: Permits,
    /// What has been dealt and not sent, over all consumers.
    pub unsent_bytes: Cell<usize>,
    pub sent: Signal,
    /// A subscription has been made.
    pub added: Signal,
}

impl Subscriptions {
    /// Loads every subscription of a node that has started. Until then nothing that one may need expires.
    pub async fn start(
        handle: &Handle,
        settings: &SubscriptionSettings,
        metrics: &Registry,
    ) -> Result<Self, StartError> {
        let (hosts, inboxes): (Vec<_>, Vec<_>) = handle.shards().map(|_| mailbox::<Host>()).unzip();
        let all = Self { handle: handle.clone(), hosts: hosts.into() };
        let limits = (
            metrics.limit("max.subscriptions", settings.max_subscriptions),
            metrics.limit("max.producers", settings.max_producers),
        );
        let start = |(shard, inbox): (_, Inbox<Host>)| {
            let (all, metrics, limits) = (all.clone(), Metrics::new(metrics), limits.clone());
            handle.call(shard, async move |engine| {
                all.follow_growth(&engine);
                Host::start(engine, metrics, limits).map(|host| spawn(inbox.serve(host)))
            })
        };
        for started in handle.shards().zip(inboxes).map(start).collect::<Vec<_>>() {
            started.await??;
        }
        Ok(all)
    }

    /// Stores the acknowledgements that have come. Call it before a drain, and between stopping the front ends and the
    /// node.
    pub async fn flush(&self) {
        for host in self.hosts.iter() {
            // A shard that has stopped has nothing left to store them with.
            let _ = host
                .call(|host, answer| {
                    host.subscriptions().iter().for_each(|subscription| subscription.save());
                    answer.send(()).unwrap_or(());
                })
                .await;
        }
    }

    pub(crate) fn mailbox(&self, shard: ShardId) -> &Mailbox<Host> {
        &self.hosts[shard.0]
    }

    /// Starts `work` on a shard, after whatever this thread has sent there.
    pub(crate) fn on_shard<R: Send + 'static, F: Future<Output = Result<R, Error>> + 'static, W>(
        &self,
        shard: ShardId,
        work: W,
    ) -> impl Future<Output = Result<R, Error>> + use<R, F, W>
    where
        W: FnOnce(&Rc<Host>) -> F + Send + 'static,
    {
        let reply: Reply<_> = self.mailbox(shard).call(|host, answer| {
            if !host.engine.is_closed() {
                let work = work(host);
                spawn(async move { drop(answer.send(work.await)) });
            }
        });
        async { reply.await? }
    }

    /// Runs `work` on a partition's shard, to its end, whether or not anyone waits for it.
    pub(crate) async fn on_partition<R: Send + 'static, F: Future<Output = Result<R, Error>> + 'static>(
        &self,
        id: PartitionId,
        work: impl FnOnce(Rc<Partition>) -> F + Send + 'static,
    ) -> Result<R, Error> {
        let shard = self.handle.call(ShardId(0), async move |engine| engine.owner(id)).await?;
        let work = move |host: &Rc<Host>| {
            let partition = host.partition(id);
            async { work(partition?).await }
        };
        self.on_shard(shard.ok_or(Error::UnknownPartition)?, work).await
    }
}

impl Host {
    fn start(
        engine: Rc<Engine>,
        metrics: Metrics,
        (subscription_limit, producer_limit): (Limit, Limit),
    ) -> Result<Rc<Self>, StartError> {
        let eighth_bytes = engine.budget().subscription_bytes / 8;
        let [members, books, windows] = [2, 3, 3].map(|eighths| Permits::new(eighths * eighth_bytes));
        let (partitions, consumers, producers, next_seat, unsent_bytes, sent, added) = Default::default();
        let host = Rc::new(Self {
            engine,
            metrics,
            partitions,
            consumers,
            producers,
            next_seat,
            subscription_limit,
            producer_limit,
            members,
            books,
            windows,
            unpacking: Permits::new(1),
            unsent_bytes,
            sent,
            added,
        });
        for own in host.engine.with_records() {
            let (id, what) = (own.id(), format!("the subscriptions of {}", own.topic().name));
            let partition = Partition::load(&host, own);
            let partition = partition.map_err(|error| StartError::Unreadable { what, reason: error.to_string() })?;
            host.partitions.borrow_mut().insert(id, partition);
        }
        spawn(host.clone().follow_catalog());
        spawn_in(Class::Background, host.clone().keep_up());
        Ok(host)
    }

    pub fn has_topic(&self, id: TopicId) -> bool {
        self.engine.catalog().topic_by_id(id).is_some()
    }

    /// Also one that its topic is gaining, which the catalog does not show yet.
    pub fn partition(self: &Rc<Self>, id: PartitionId) -> Result<Rc<Partition>, Error> {
        let own = self.engine.own(id).filter(|_| self.has_topic(id.topic)).ok_or(Error::UnknownPartition)?;
        Ok(self.partitions.borrow_mut().entry(id).or_insert_with(|| Partition::new(self, own)).clone())
    }

    pub fn subscriptions(&self) -> Vec<Rc<Subscription>> {
        self.partitions.borrow().values().flat_map(|partition| partition.subscriptions()).collect()
    }

    pub fn new_seat(&self) -> Seat {
        Seat(self.next_seat.replace(self.next_seat.get() + 1))
    }

    /// The memory of one more subscription, consumer or producer.
    pub fn admit(&self, name: &str, properties: &Properties, more_bytes: usize) -> Result<Lease, Error> {
        if name.len() > MAX_NAME_BYTES {
            return Err(Error::Invalid(format!("a name has at most {MAX_NAME_BYTES} bytes")));
        }
        if properties_bytes(properties) > MAX_PROPERTIES_BYTES {
            return Err(Error::Invalid(format!("properties take at most {MAX_PROPERTIES_BYTES} bytes")));
        }
        let lease = self.members.try_acquire(member_bytes(name, properties) + more_bytes);
        lease.ok_or(Error::OutOfMemory).inspect_err(|_| self.metrics.refusals.increment())
    }
}

pub(crate) fn count_new(limit: &Limit) -> Result<Counted, Error> {
    limit.try_take().ok_or(Error::AtLimit { setting: limit.setting, max: limit.max })
}

fn properties_bytes(properties: &Properties) -> usize {
    properties.iter().map(|(key, value)| 2 * size_of::<String>() + key.len() + value.len()).sum()
}

pub(crate) fn member_bytes(name: &str, properties: &Properties) -> usize {
    FIXED_BYTES + 2 * (name.len() + properties_bytes(properties))
}
