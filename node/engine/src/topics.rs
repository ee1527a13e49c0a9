//! Changes to the catalog. They are made one at a time, on the shard that owns its table, and then published.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use firn_catalog::{Catalog, NewTopic, TABLE, Topic, TopicError, producer_ids_record};
use firn_io::{Permits, ShardId, Signal, Stopped, random_id, yield_if_needed};
use firn_records::TopicId;
use futures_util::future::join_all;

use crate::engine::Engine;
use crate::hosted::Hosted;
use crate::placement;

/// Producer ids that one durable record covers.
const PRODUCER_ID_BLOCK: i64 = 1000;

pub(crate) struct CatalogWriter {
    turn: Permits,
    next_producer_id: Cell<i64>,
    producer_ids_end: Cell<i64>,
    /// Notified when a change has become durable.
    pub changed: Signal,
}

impl CatalogWriter {
    pub fn new(next_producer_id: i64) -> Self {
        let (next_producer_id, producer_ids_end) = (Cell::new(next_producer_id), Cell::new(next_producer_id));
        Self { turn: Permits::new(1), next_producer_id, producer_ids_end, changed: Signal::default() }
    }
}

type Outcomes = Vec<Result<Arc<Topic>, TopicError>>;

impl Engine {
    pub(crate) fn catalog_shard(&self) -> ShardId {
        placement::table_owner(TABLE, self.handle.shards().len())
    }

    /// Creates topics, or with `is_trial` only says what would happen. They are durable, and every shard knows them,
    /// by the time this completes.
    pub async fn create_topics(&self, topics: Vec<NewTopic>, is_trial: bool) -> Result<Outcomes, Stopped> {
        self.handle.call(self.catalog_shard(), move |engine| engine.create_here(topics, is_trial)).await?
    }

    async fn create_here(self: Rc<Self>, topics: Vec<NewTopic>, is_trial: bool) -> Result<Outcomes, Stopped> {
        let _turn = self.writer.turn.acquire(1).await;
        if self.is_closed.get() {
            return Err(Stopped);
        }
        let mut catalog = Catalog::clone(&self.catalog());
        let mut outcomes = Outcomes::new();
        for new in topics {
            outcomes.push(catalog.create(new, TopicId(random_id())));
            yield_if_needed().await;
        }
        let created: Arc<[Arc<Topic>]> = outcomes.iter().flatten().cloned().collect();
        if is_trial || created.is_empty() {
            return Ok(outcomes);
        }
        self.store(created.iter().map(|topic| topic.record())).await;

        // Every owner has its partitions before any shard can be asked for them.
        self.on_every_shard(async move |engine| {
            for topic in created.iter() {
                engine.host_new(topic).await;
            }
        })
        .await?;
        self.on_every_shard(async move |engine| drop(engine.catalog.replace(Rc::new(catalog)))).await?;
        Ok(outcomes)
    }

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

    async fn host_new(&self, topic: &Arc<Topic>) {
        let shards = self.handle.shards().len();
        for id in topic.partition_ids().filter(|id| placement::owner_in(topic, id.index, shards) == self.shard) {
            let folder = id.folder(&topic.name);
            let local = self.log.ensure_partition(id, &folder);
            let remote = self.tier.create(id, folder, local.directory().to_owned());
            self.hosted.borrow_mut().insert(id, Hosted::new(topic.clone(), local, remote));
            yield_if_needed().await;
        }
    }

    async fn store(&self, records: impl IntoIterator<Item = (Bytes, Bytes)>) {
        records.into_iter().for_each(|(key, value)| self.log.put(TABLE, key, Some(value)));
        self.log.settle().await;
        self.writer.changed.notify();
    }

    /// An id that no producer of this log has had or will have.
    pub async fn new_producer_id(&self) -> Result<i64, Stopped> {
        let allocate = |engine: Rc<Engine>| async move {
            let writer = &engine.writer;
            let _turn = writer.turn.acquire(1).await;
            let id = writer.next_producer_id.replace(writer.next_producer_id.get() + 1);
            if id >= writer.producer_ids_end.get() {
                engine.store([producer_ids_record(id + PRODUCER_ID_BLOCK)]).await;
                writer.producer_ids_end.set(id + PRODUCER_ID_BLOCK);
            }
            id
        };
        self.handle.call(self.catalog_shard(), allocate).await
    }
}
