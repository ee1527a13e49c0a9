//! Changes to the catalog. They are made one at a time, on the shard that owns its table, and then published.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use firn_catalog::{Catalog, Change, TABLE, Topic, TopicError, Unsaved, producer_ids_record};
use firn_io::{Lease, Permits, ShardId, Stopped, random_id, yield_if_needed};
use firn_records::TopicId;
use futures_util::future::LocalBoxFuture;

use crate::engine::Engine;
use crate::hosted::Hosted;
use crate::placement;

/// Producer ids that one durable record covers.
const PRODUCER_ID_BLOCK: i64 = 1000;

type OnGrowth = Rc<dyn Fn(Arc<Topic>, Range<u32>) -> LocalBoxFuture<'static, ()>>;

pub(crate) struct CatalogWriter {
    on_growth: RefCell<Option<OnGrowth>>,
    turn: Permits,
    next_producer_id: Cell<i64>,
    producer_ids_end: Cell<i64>,
    /// Deleted topics whose records the next turn drops.
    removed: RefCell<Vec<Arc<Topic>>>,
}

impl CatalogWriter {
    pub fn new(next_producer_id: i64) -> Self {
        let (next_producer_id, producer_ids_end) = (Cell::new(next_producer_id), Cell::new(next_producer_id));
        Self {
            on_growth: RefCell::default(),
            turn: Permits::new(1),
            removed: RefCell::default(),
            next_producer_id,
            producer_ids_end,
        }
    }
}

type Outcomes = Vec<Result<Arc<Topic>, TopicError>>;

impl Engine {
    pub(crate) fn catalog_shard(&self) -> ShardId {
        placement::table_owner(TABLE, self.handle.shards().len())
    }

    /// Changes topics, or with `is_trial` only says what would happen. The changes are durable, and in force on every
    /// shard, by the time this completes. A deleted topic's files and objects go afterwards.
    pub async fn change_topics(&self, changes: Vec<Change>, is_trial: bool) -> Result<Outcomes, Stopped> {
        self.handle.call(self.catalog_shard(), move |engine| engine.change_here(changes, is_trial)).await?
    }

    async fn change_here(self: Rc<Self>, changes: Vec<Change>, is_trial: bool) -> Result<Outcomes, Stopped> {
        let (_turn, mut catalog) = self.draft_catalog().await?;
        let mut outcomes = Outcomes::new();
        for change in changes {
            outcomes.push(catalog.change(change, TopicId(random_id())));
            yield_if_needed().await;
        }
        if !is_trial {
            self.commit(catalog).await?;
        }
        Ok(outcomes)
    }

    /// Runs `edit` on a copy of the catalog, with no other change in between. If it succeeds, what it changed is
    /// durable, and in force on every shard, by the time this completes.
    pub async fn edit_catalog<T: Send + 'static, E: Send + 'static>(
        &self,
        edit: impl FnOnce(&mut Catalog) -> Result<T, E> + Send + 'static,
    ) -> Result<Result<T, E>, Stopped> {
        let work = |engine: Rc<Engine>| async move {
            let (_turn, mut catalog) = engine.draft_catalog().await?;
            let outcome = edit(&mut catalog);
            if outcome.is_ok() {
                engine.commit(catalog).await?;
            }
            Ok::<_, Stopped>(outcome)
        };
        self.handle.call(self.catalog_shard(), work).await?
    }

    /// The writer's turn, and a copy of the catalog to change during it.
    async fn draft_catalog(&self) -> Result<(Lease, Catalog), Stopped> {
        let turn = self.writer.turn.acquire(1).await;
        if self.is_closed.get() { Err(Stopped) } else { Ok((turn, Catalog::clone(&self.catalog()))) }
    }

    /// The caller has the writer's turn.
    async fn commit(self: &Rc<Self>, mut catalog: Catalog) -> Result<(), Stopped> {
        let Unsaved { records, topics } = catalog.take_unsaved();
        if records.is_empty() {
            return Ok(());
        }
        records.into_iter().for_each(|(key, value)| self.put(TABLE, key, value));
        self.log.settle().await;

        let (deleted, live): (Vec<_>, Vec<_>) = topics.into_values().partition(|topic| topic.is_deleted);
        // Every owner has its partitions before any shard can be asked for them.
        self.on_every_shard(async move |engine| {
            for topic in &live {
                engine.host(topic).await;
            }
        })
        .await?;
        self.prepare_new_partitions(&catalog).await;
        self.publish(catalog).await?;
        deleted.into_iter().for_each(|topic| self.start_removal(topic));
        Ok(())
    }

    /// Has `prepare` run for the indexes of the partitions that a topic gains, once their shards have them and before
    /// any client can reach them. Call it on every shard. The catalog waits meanwhile, so `prepare` must not change it.
    pub fn on_growth<F: Future<Output = ()> + 'static>(&self, prepare: impl Fn(Arc<Topic>, Range<u32>) -> F + 'static) {
        let prepare: OnGrowth = Rc::new(move |topic, indexes| Box::pin(prepare(topic, indexes)));
        self.writer.on_growth.replace(Some(prepare));
    }

    async fn prepare_new_partitions(&self, next: &Catalog) {
        let Some(prepare) = self.writer.on_growth.borrow().clone() else { return };
        let present = self.catalog();
        for topic in next.topics() {
            if let Some(old) = present.topic_by_id(topic.id).filter(|old| old.partitions < topic.partitions) {
                prepare(topic.clone(), old.partitions..topic.partitions).await;
            }
        }
    }

    async fn publish(&self, catalog: Catalog) -> Result<(), Stopped> {
        catalog.report_usage();
        self.on_every_shard(async move |engine| {
            engine.catalog.replace(Rc::new(catalog));
            engine.catalog_changed.notify();
        })
        .await
    }

    /// Drops the record of a deleted topic, of which nothing else is left. Calls that come together share a commit.
    pub(crate) async fn forget_topic(&self, topic: Arc<Topic>) -> Result<(), Stopped> {
        self.writer.removed.borrow_mut().push(topic);
        if self.writer.removed.borrow().len() > 1 {
            return Ok(());
        }
        let (_turn, mut catalog) = self.draft_catalog().await?;
        for topic in self.writer.removed.take() {
            catalog.forget(topic.id);
            self.put(TABLE, topic.record_key(), None);
        }
        self.log.settle().await;
        self.publish(catalog).await
    }

    /// Gives this shard's partitions of a topic their settings, and makes those that are new.
    async fn host(&self, topic: &Arc<Topic>) {
        let shards = self.handle.shards().len();
        for id in topic.partition_ids().filter(|id| placement::owner_in(topic, id.index, shards) == self.shard) {
            if let Some(hosted) = self.hosted(id) {
                hosted.topic.replace(topic.clone());
            } else {
                let folder = id.folder(&topic.name);
                let local = self.log.ensure_partition(id, &folder);
                let remote = self.tier.create(id, folder, local.directory().to_owned());
                self.hosted.borrow_mut().insert(id, Hosted::new(topic.clone(), local, remote));
            }
            yield_if_needed().await;
        }
    }

    /// An id that no producer of this log has had or will have.
    pub async fn new_producer_id(&self) -> Result<i64, Stopped> {
        let allocate = |engine: Rc<Engine>| async move {
            let writer = &engine.writer;
            let _turn = writer.turn.acquire(1).await;
            let id = writer.next_producer_id.replace(writer.next_producer_id.get() + 1);
            if id >= writer.producer_ids_end.get() {
                let (key, value) = producer_ids_record(id + PRODUCER_ID_BLOCK);
                engine.put(TABLE, key, Some(value));
                engine.log.settle().await;
                writer.producer_ids_end.set(id + PRODUCER_ID_BLOCK);
            }
            id
        };
        self.handle.call(self.catalog_shard(), allocate).await
    }
}
