use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use firn_catalog::{Change, NewTopic};
use firn_engine::{Append, Bounds, Budget, Engine, Handle, MIN_SHARD_MEMORY_BYTES, NodeSettings, Options, boot};
use firn_io::sim::Simulation;
use firn_io::{ShardId, sleep, spawn, wall_ms};
use firn_metrics::Registry;
use firn_records::{Annex, Batch, BatchBuilder, Codec, PartitionId};
use firn_settings::Size;
use firn_store::MemoryStore;
use firn_subscriptions::*;

pub const EVICTING: [(&str, &str); 2] = [("remote.storage.enable", "true"), ("local.retention.bytes", "1")];

pub struct Machine {
    simulation: Simulation,
    pub store: Arc<MemoryStore>,
    pub settings: SubscriptionSettings,
}

impl Machine {
    pub fn new() -> Self {
        Self { simulation: Simulation::new(1), store: Arc::default(), settings: SubscriptionSettings::default() }
    }

    /// One process, which loses power when `test` returns. Subscriptions start a minute after the engine.
    pub fn run<T>(&self, shards: usize, test: impl AsyncFnOnce(&Rig) -> T) -> T {
        let outcome = self.simulation.run(async { test(&self.start(shards).await).await }).unwrap();
        self.simulation.faults().lose_power();
        outcome
    }

    async fn start(&self, shards: usize) -> Rig {
        let mut settings = NodeSettings::default();
        settings.topic_defaults.segment_bytes = Size(20_000);
        settings.log.journal_file_bytes = Size(64 << 10);
        settings.log.checkpoint_bytes = Size(128 << 10);
        settings.log.reserve_bytes = Size(4 << 10);
        let metrics = Registry::default();
        let options = Options {
            data_dir: "/data".into(),
            store: self.store.clone(),
            keys: None,
            remote: "memory".into(),
            description: String::new(),
            settings,
            budget: Budget::per_shard(MIN_SHARD_MEMORY_BYTES * shards as u64, 1000, shards),
            metrics: metrics.clone(),
            on_prefix_lost: Arc::new(|error| panic!("{error}")),
        };
        let (handle, shards) = Handle::new(shards);
        shards.into_iter().for_each(|shard| spawn(shard.run(self.simulation.disk())));
        boot(&handle, &self.simulation.disk(), options).await.unwrap();
        thread_local!(static ENGINE: std::cell::Cell<Option<Rc<Engine>>> = const { std::cell::Cell::new(None) });
        handle.call(ShardId(0), async |engine| ENGINE.set(Some(engine))).await.unwrap();
        pass(60).await;
        let all = Subscriptions::start(&handle, &self.settings, &metrics).await.unwrap();
        Rig { engine: ENGINE.take().unwrap(), all, metrics }
    }
}

/// On the simulated clock.
pub async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

pub struct Rig {
    pub engine: Rc<Engine>,
    pub all: Subscriptions,
    metrics: Registry,
}

/// Values are 1,000 bytes that start with their number, and keys are that number modulo 5.
fn records(codec: Codec, numbers: std::ops::Range<u64>) -> BatchBuilder {
    let mut builder = BatchBuilder::new(codec);
    for number in numbers {
        builder.push(wall_ms(), Some(&[(number % 5) as u8]), Some(&number.to_le_bytes().repeat(125)), &[]);
    }
    builder
}

pub fn entry(numbers: std::ops::Range<u64>, annex: Annex<'_>) -> Batch {
    let count = (numbers.end - numbers.start) as u32;
    records(Codec::None, numbers).finish_with(&Annex { published_ms: wall_ms(), ..annex }, count)
}

impl Rig {
    /// The second partition, so that it moves with the count of shards.
    pub async fn create(&self, settings: &[(&str, &str)]) -> PartitionId {
        let settings = settings.iter().map(|(key, text)| (key.to_string(), text.to_string())).collect();
        let new = NewTopic { name: "jobs".into(), partitions: Some(2), settings, ..Default::default() };
        let topic = self.engine.change_topics(vec![Change::Create(new)], false).await.unwrap().remove(0).unwrap();
        topic.partition(1).unwrap()
    }

    pub async fn try_produce(
        &self,
        partition: PartitionId,
        name: &str,
        access: Access,
        epoch: Option<u64>,
    ) -> Result<Producer, Error> {
        let (sender, events) = mpsc::channel();
        let profile = Profile { name: name.into(), ..Profile::default() };
        let outlet = Box::new(move |event| drop(sender.send(event)));
        let asked =
            Produce { number: 0, access, epoch, attempt: None, digest: [name.len() as u8; 16], profile, outlet };
        self.all.produce(partition, asked).await.map(|(id, admitted)| Producer { id, admitted, events })
    }

    /// Entries of `each` messages.
    pub async fn publish(&self, partition: PartitionId, numbers: std::ops::Range<u64>, each: u64) -> Vec<MessageId> {
        let producer = self.try_produce(partition, "publisher", Access::Shared, None).await.unwrap().id;
        let batches = numbers.step_by(each as usize).map(|first| entry(first..first + each, Annex::default()));
        let receipts = self.all.publish(producer, batches.collect()).await.unwrap();
        self.all.close_producer(producer).await.unwrap();
        receipts.into_iter().map(|receipt| receipt.unwrap().unwrap()).collect()
    }

    /// As a Kafka producer does.
    pub async fn append(&self, partition: PartitionId, numbers: std::ops::Range<u64>, codec: Codec) {
        let batch = Batch::from_stored(records(codec, numbers).finish()).unwrap();
        self.engine.append(vec![Append { partition, batch }], 0).await.unwrap()[0].unwrap();
    }

    pub async fn subscribe(&self, partition: PartitionId, kind: Kind, start: Target, is_durable: bool) -> Consumer {
        let (sender, events) = mpsc::channel();
        let asked = Subscribe {
            subscription: if is_durable { "pool" } else { "reader" }.into(),
            kind,
            is_durable,
            start,
            properties: Properties::new(),
            priority: 0,
            keys: KeyRule::default(),
            epoch: None,
            profile: Profile::default(),
            outlet: Box::new(move |event| drop(sender.send(event))),
        };
        Consumer { all: self.all.clone(), id: self.all.subscribe(partition, asked).await.unwrap(), events }
    }

    pub async fn join(&self, partition: PartitionId) -> Consumer {
        self.subscribe(partition, Kind::Shared, Target::Earliest, true).await
    }

    pub async fn pool(&self, partition: PartitionId) -> SubscriptionReport {
        self.all.report(partition).await.unwrap().subscriptions.remove(0)
    }

    pub async fn bounds(&self, partition: PartitionId) -> Bounds {
        self.engine.holdings(vec![partition]).await.unwrap().remove(0).unwrap().bounds
    }

    pub fn metric(&self, name: &str) -> u64 {
        let text = self.metrics.encode();
        let values = text
            .lines()
            .filter(|line| line.starts_with(name))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        values.reduce(|sum, value| sum + value).expect(name)
    }
}

pub struct Producer {
    pub id: ProducerId,
    pub admitted: Option<Admitted>,
    pub events: mpsc::Receiver<ProducerEvent>,
}

pub struct Consumer {
    all: Subscriptions,
    pub id: ConsumerId,
    pub events: mpsc::Receiver<ConsumerEvent>,
}

impl Consumer {
    /// What comes for these permits before a second passes with nothing.
    pub async fn take(&self, permits: u32) -> Vec<Delivery> {
        self.all.grant(self.id, permits);
        let mut taken = Vec::new();
        loop {
            pass(1).await;
            let before = taken.len();
            for event in self.events.try_iter() {
                if let ConsumerEvent::Deliveries { deliveries, size_bytes, .. } = event {
                    taken.extend(deliveries);
                    self.all.sent(self.id, size_bytes);
                }
            }
            if taken.len() == before {
                return taken;
            }
        }
    }

    pub async fn ack(&self, ids: impl IntoIterator<Item = MessageId>, part: Part) {
        let acks = ids.into_iter().map(|id| Ack { id, part: part.clone() }).collect();
        self.all.acknowledge_durably(self.id, acks, false).await.unwrap();
    }
}

/// Of the messages that a client would hand on.
pub fn numbers(deliveries: &[Delivery]) -> Vec<u64> {
    let mut numbers = Vec::new();
    for Delivery { entry, unacked, .. } in deliveries {
        for record in entry.records.iter() {
            let index = (record.offset.0 - entry.offsets.start.0) as usize;
            if unacked.is_empty() || unacked[index / 64] >> (index % 64) & 1 == 1 {
                numbers.push(u64::from_le_bytes(*record.value.unwrap().first_chunk().unwrap()));
            }
        }
    }
    numbers
}

pub fn ids(deliveries: &[Delivery]) -> Vec<MessageId> {
    deliveries.iter().map(|delivery| delivery.id).collect()
}
