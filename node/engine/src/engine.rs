//! One shard's engine, and the way that a request is spread over the shards that own its partitions.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use firn_catalog::Catalog;
use firn_io::{Class, Permits, Reply, ShardId, Signal, Stopped, spawn_in};
use firn_log::{Log, Table};
use firn_records::{Epoch, PartitionId};
use firn_store::Store;
use firn_tier::Tier;
use futures_channel::oneshot::Sender;
use futures_util::future::join_all;
use rustc_hash::FxHashMap;

use crate::attached::Slots;
use crate::budget::Budget;
use crate::check::Checks;
use crate::handle::Handle;
use crate::hosted::Hosted;
use crate::metrics::EngineMetrics;
use crate::placement;
use crate::prefix::Probe;
use crate::settings::EngineSettings;
use crate::start::Identity;
use crate::topics::CatalogWriter;
use crate::uploads::Upload;

pub struct Engine {
    pub(crate) shard: ShardId,
    pub(crate) handle: Handle,
    pub(crate) identity: Identity,
    pub(crate) settings: EngineSettings,
    pub(crate) budget: Budget,
    pub(crate) metrics: EngineMetrics,
    pub(crate) catalog: RefCell<Rc<Catalog>>,
    pub(crate) catalog_changed: Signal,
    /// In use on the shard that owns the catalog's table.
    pub(crate) writer: CatalogWriter,
    pub(crate) log: Rc<Log>,
    pub(crate) store: Arc<dyn Store>,
    /// Of the tables that this shard owns.
    pub(crate) uploads: RefCell<BTreeMap<Table, Rc<Upload>>>,
    pub(crate) slots: Slots,
    pub(crate) tier: Rc<Tier>,
    pub(crate) hosted: RefCell<FxHashMap<PartitionId, Rc<Hosted>>>,
    pub(crate) offloads: Permits,
    pub(crate) time_searches: Permits,
    pub(crate) table_searches: Permits,
    pub(crate) schema_checks: Permits,
    /// The bucket has confirmed that the prefix is this node's. Nothing is written to it otherwise.
    pub(crate) owns_prefix: Cell<bool>,
    pub(crate) probe: Probe,
    /// In use on the catalog's shard.
    pub(crate) checks: Checks,
    pub(crate) has_drain: Cell<bool>,
    pub(crate) is_closed: Cell<bool>,
}

impl Engine {
    pub fn shard(&self) -> ShardId {
        self.shard
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// The latest snapshot. Each shard has a copy, so that taking it touches no shared cache line.
    pub fn catalog(&self) -> Rc<Catalog> {
        self.catalog.borrow().clone()
    }

    /// Completes when this shard next gets a new snapshot.
    pub fn catalog_changed(&self) -> impl Future<Output = ()> {
        self.catalog_changed.notified()
    }

    pub fn cluster_id(&self) -> [u8; 16] {
        self.identity.cluster_id
    }

    pub fn epoch(&self) -> Epoch {
        self.identity.claim.epoch
    }

    /// The shard that owns a partition, if it exists.
    pub fn owner(&self, partition: PartitionId) -> Option<ShardId> {
        placement::owner(&self.catalog.borrow(), partition, self.handle.shards().len())
    }

    pub(crate) fn hosted(&self, partition: PartitionId) -> Option<Rc<Hosted>> {
        self.hosted.borrow().get(&partition).cloned()
    }

    pub(crate) fn all_hosted(&self) -> Vec<Rc<Hosted>> {
        self.hosted.borrow().values().cloned().collect()
    }

    /// Runs `work` in the foreground of every shard.
    pub(crate) async fn on_every_shard(
        &self,
        work: impl AsyncFnOnce(Rc<Engine>) + Clone + Send + 'static,
    ) -> Result<(), Stopped> {
        let call = |shard| {
            let work = work.clone();
            self.handle.call(shard, move |engine| work(engine))
        };
        join_all(self.handle.shards().map(call)).await.into_iter().collect()
    }

    /// Runs `work` in the background of every shard, and returns the answers.
    pub(crate) async fn ask_every_shard<R: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(Rc<Engine>) -> R + Clone + Send + 'static,
    ) -> Result<Vec<R>, Stopped> {
        let ask = |shard| {
            let (work, (answer, reply)) = (work.clone(), Reply::channel());
            self.handle.send(shard, move |engine| {
                let engine = engine.clone();
                spawn_in(Class::Background, async move { drop(answer.send(work(engine).await)) });
            });
            reply
        };
        join_all(self.handle.shards().map(ask)).await.into_iter().collect()
    }

    pub(crate) async fn close(&self) {
        self.is_closed.set(true);
        self.log.close().await;
    }

    /// Hands each shard its part of `items`, at once and in order: by a message, or by a plain call for this shard,
    /// which also gets those of unknown partitions. Returns each part's places in `items`, and its reply.
    pub(crate) fn deal<Q: Send + 'static, R: Send + 'static>(
        self: &Rc<Self>,
        items: Vec<Q>,
        partition_of: impl Fn(&Q) -> PartitionId,
        work: impl FnOnce(&Rc<Engine>, Vec<Q>, Sender<R>) + Clone + Send + 'static,
    ) -> Vec<(Vec<usize>, Reply<R>)> {
        let owner = |item: &Q| self.owner(partition_of(item)).unwrap_or(self.shard);
        let start = |shard: ShardId, part: Vec<Q>| {
            let (work, (answer, reply)) = (work.clone(), Reply::channel());
            match shard == self.shard {
                true => work(self, part, answer),
                false => self.handle.send(shard, move |engine| work(engine, part, answer)),
            }
            reply
        };
        let first = items.first().map_or(self.shard, owner);
        if items.iter().skip(1).all(|item| owner(item) == first) {
            return vec![(Vec::new(), start(first, items))];
        }
        let mut parts: Vec<(Vec<usize>, Vec<Q>)> = self.handle.shards().map(|_| Default::default()).collect();
        for (place, item) in items.into_iter().enumerate() {
            let (places, part) = &mut parts[owner(&item).0];
            places.push(place);
            part.push(item);
        }
        // The other shards first, so that they work while this one does.
        let (shards, here) = (parts.len(), self.shard.0);
        let mut take = |shard: usize| Some((ShardId(shard), std::mem::take(&mut parts[shard])));
        let parts =
            (1..=shards).filter_map(|step| take((here + step) % shards)).filter(|(_, (_, part))| !part.is_empty());
        parts.map(|(shard, (places, part))| (places, start(shard, part))).collect()
    }

    /// What `look` sees of each partition, on its shard. `None` for one that does not exist.
    pub(crate) async fn look_at_each<R: Send + 'static>(
        self: &Rc<Self>,
        partitions: Vec<PartitionId>,
        look: fn(&Engine, &Hosted) -> R,
    ) -> Result<Vec<Option<R>>, Stopped> {
        let work = move |engine: &Rc<Engine>, partitions: Vec<PartitionId>, answer: Sender<Vec<Option<R>>>| {
            let one = |partition| engine.hosted(partition).map(|hosted| look(engine, &hosted));
            drop(answer.send(partitions.into_iter().map(one).collect()));
        };
        self.scatter(partitions, |partition| *partition, work).await
    }

    /// [`Self::deal`] for work that answers each item. The answers come back in the order of the items.
    pub(crate) fn scatter<Q: Send + 'static, R: Send + 'static, P, W>(
        self: &Rc<Self>,
        items: Vec<Q>,
        partition_of: P,
        work: W,
    ) -> impl Future<Output = Result<Vec<R>, Stopped>> + use<Q, R, P, W>
    where
        P: Fn(&Q) -> PartitionId,
        W: FnOnce(&Rc<Engine>, Vec<Q>, Sender<Vec<R>>) + Clone + Send + 'static,
    {
        let count = items.len();
        let mut parts = self.deal(items, partition_of, work);
        async move {
            if let [(_, only)] = &mut parts[..] {
                return only.await;
            }
            let mut answers: Vec<Option<R>> = (0..count).map(|_| None).collect();
            for (places, reply) in parts {
                places.into_iter().zip(reply.await?).for_each(|(place, answer)| answers[place] = Some(answer));
            }
            Ok(answers.into_iter().map(|answer| answer.expect("each item is answered")).collect())
        }
    }
}
