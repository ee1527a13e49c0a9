use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use firn_catalog::{Alteration, Change, Edit, NewTopic};
use firn_engine::*;
use firn_io::sim::Simulation;
use firn_io::{Permits, ShardId, now, sleep, spawn, wall_ms};
use firn_metrics::Registry;
use firn_records::{Batch, BatchBuilder, Codec, Offset, PartitionId};
use firn_settings::Size;
use firn_store::{ErrorKind, MemoryStore, Operation, Store, Verdict};
use firn_tier::{Compression, Keys};

/// Ten records of this size fill a segment.
pub const RECORD_BYTES: usize = 2000;
pub const SEGMENT_BYTES: u64 = 21_100;
pub const EVICTING: [(&str, &str); 2] = [("remote.storage.enable", "true"), ("local.retention.bytes", "1")];

pub async fn pass_seconds(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

pub struct Machine {
    pub simulation: Simulation,
    pub store: Arc<MemoryStore>,
    pub compaction_bytes: Option<usize>,
    pub max_partitions: Option<u32>,
    pub check: CheckSettings,
    pub keys: Option<Keys>,
    pub compression: Compression,
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        let simulation = Simulation::new(seed);
        // The shards' reserves follow from this, and the simulated disk holds them in memory.
        simulation.faults().set_capacity(8 << 20);
        let (check, compression) = (CheckSettings::default(), Compression::None);
        Self {
            simulation,
            store: Arc::default(),
            compaction_bytes: None,
            max_partitions: None,
            check,
            keys: None,
            compression,
        }
    }

    pub async fn start(&self, shards: usize) -> Result<Rig, StartError> {
        self.start_in("/data", shards).await
    }

    pub fn options(&self, data_dir: &str, shards: usize) -> Options {
        let mut settings = NodeSettings { check: self.check.clone(), ..Default::default() };
        settings.topic_defaults.segment_bytes = Size(SEGMENT_BYTES as i64);
        settings.log.journal_file_bytes = Size(64 << 10);
        settings.log.checkpoint_bytes = Size(128 << 10);
        settings.log.reserve_bytes = Size(4 << 10);
        settings.tier.compression = self.compression;
        settings.catalog.max_partitions = self.max_partitions.unwrap_or(settings.catalog.max_partitions);
        let mut budget = Budget::per_shard(MIN_SHARD_MEMORY_BYTES * shards as u64, 1000, shards);
        budget.compaction_bytes = self.compaction_bytes.unwrap_or(budget.compaction_bytes);
        Options {
            data_dir: data_dir.into(),
            store: self.store.clone(),
            keys: self.keys.clone(),
            remote: "memory".into(),
            description: data_dir.into(),
            settings,
            budget,
            metrics: Registry::default(),
            on_prefix_lost: Arc::new(drop),
        }
    }

    pub async fn start_in(&self, data_dir: &str, shards: usize) -> Result<Rig, StartError> {
        let (mut options, lost) = (self.options(data_dir, shards), Arc::new(Mutex::new(None)));
        let (metrics, report) = (options.metrics.clone(), lost.clone());
        options.on_prefix_lost = Arc::new(move |error| *report.lock().unwrap() = Some(error));
        let (handle, shards) = Handle::new(shards);
        shards.into_iter().for_each(|shard| spawn(shard.run(self.simulation.disk())));
        boot(&handle, &self.simulation.disk(), options).await?;

        // All simulated shards are on this thread, so the engine may leave its own.
        thread_local!(static ENGINE: std::cell::Cell<Option<Rc<Engine>>> = const { std::cell::Cell::new(None) });
        handle.call(ShardId(0), async |engine| ENGINE.set(Some(engine))).await?;
        Ok(Rig { engine: ENGINE.take().unwrap(), metrics, lost, memory: Permits::new(8 << 20) })
    }

    /// One process, from its start to the end of `test`.
    pub fn run<T>(&self, shards: usize, test: impl AsyncFnOnce(Rig) -> T) -> T {
        self.simulation.run(async { test(self.start(shards).await.unwrap()).await }).unwrap()
    }

    /// Cuts the power at each step in turn of what `test` does after it calls its second argument, and has `check`
    /// look at the node after a restart. Returns how many steps there were.
    pub fn crash_everywhere(
        test: impl AsyncFn(&Machine, Rig, &dyn Fn()),
        check: impl AsyncFn(&Machine, Rig, u64),
    ) -> u64 {
        let survives = |&step: &u64| {
            let machine = Machine::new(step);
            let arm = || machine.simulation.faults().crash_in(step);
            let ended = machine.simulation.run(async { test(&machine, machine.start(2).await.unwrap(), &arm).await });
            machine.simulation.faults().crash_in(u64::MAX);
            machine.simulation.faults().lose_power();
            machine.run(1 + step as usize % 3, async |rig| check(&machine, rig, step).await);
            ended.is_ok()
        };
        (1..).find(survives).unwrap()
    }

    pub fn set_outage(&self, is_down: bool) {
        self.store.set_hook(move |_| async move {
            if is_down { Verdict::Fail(ErrorKind::Unavailable) } else { Verdict::Proceed }
        });
    }

    /// Each swap of a head lands, and the node cannot learn that it has.
    pub fn leave_heads_in_doubt(&self) {
        self.store.set_hook(|call| async move {
            match call.operation {
                Operation::Put if call.key.ends_with("head") => Verdict::LoseReply,
                Operation::Get if call.key.ends_with("head") => Verdict::Fail(ErrorKind::Unavailable),
                _ => Verdict::Proceed,
            }
        });
    }

    pub async fn objects(&self, ending: &str) -> usize {
        self.store.list_all("").await.unwrap().iter().filter(|entry| entry.key.ends_with(ending)).count()
    }

    pub fn files(&self, ending: &str) -> usize {
        self.simulation.faults().files().iter().filter(|path| path.to_string_lossy().ends_with(ending)).count()
    }
}

pub struct Rig {
    pub engine: Rc<Engine>,
    pub metrics: Registry,
    pub lost: Arc<Mutex<Option<StartError>>>,
    pub memory: Permits,
}

impl Rig {
    pub async fn create(&self, name: &str, partitions: u32, settings: &[(&str, &str)]) -> Vec<PartitionId> {
        let settings = settings.iter().map(|(key, text)| (key.to_string(), text.to_string())).collect();
        let new = NewTopic { name: name.into(), partitions: Some(partitions), settings, is_partitioned: false };
        self.change(Change::Create(new)).await
    }

    pub async fn alter(&self, partition: PartitionId, settings: &[(&str, &str)]) {
        let edits = settings.iter().map(|(key, text)| (key.to_string(), Edit::Set(text.to_string()))).collect();
        self.change(Change::Alter(partition.topic, Alteration { edits, ..Default::default() })).await;
    }

    /// Returns the topic's partitions.
    pub async fn change(&self, change: Change) -> Vec<PartitionId> {
        self.engine.change_topics(vec![change], false).await.unwrap().remove(0).unwrap().partition_ids().collect()
    }

    /// Appends the records with these offsets, one by one. Each holds its offset, and has the time of day.
    pub async fn append(&self, partition: PartitionId, offsets: std::ops::Range<u64>) {
        for offset in offsets {
            self.append_at(partition, offset, wall_ms()).await;
        }
    }

    pub async fn append_at(&self, partition: PartitionId, offset: u64, timestamp_ms: i64) {
        let mut builder = BatchBuilder::new(Codec::None);
        builder.push(timestamp_ms, None, Some(&offset.to_le_bytes().repeat(RECORD_BYTES / 8)), &[]);
        let appends = vec![Append { partition, batch: Batch::from_stored(builder.finish()).unwrap() }];
        assert_eq!(self.engine.append(appends, RECORD_BYTES).await.unwrap()[0].unwrap().base_offset, Offset(offset));
    }

    /// The offsets that each read returns. Every record is checked.
    pub async fn fetch(&self, reads: &[Read], max_bytes: usize, wait: Duration) -> Vec<Result<Vec<u64>, ReadError>> {
        let limits = ReadLimits { max_bytes, min_bytes: 1, deadline: now() + wait, memory: &self.memory };
        let check = |batch: &Batch| {
            let records = batch.records(usize::MAX).unwrap();
            let record = records.iter().next().unwrap();
            assert!(record.value.unwrap() == record.offset.0.to_le_bytes().repeat(RECORD_BYTES / 8));
            record.offset.0
        };
        let (outcomes, _lease) = self.engine.read(reads, limits).await.unwrap();
        outcomes.into_iter().map(|outcome| outcome.map(|fetched| fetched.batches.iter().map(check).collect())).collect()
    }

    pub async fn read(&self, partition: PartitionId, offset: u64, max_bytes: usize) -> Result<Vec<u64>, ReadError> {
        self.fetch(&[Read { partition, offset: Offset(offset), max_bytes }], max_bytes, Duration::ZERO).await.remove(0)
    }

    /// Reads the whole partition, and returns its offsets.
    pub async fn read_all(&self, partition: PartitionId) -> std::ops::Range<u64> {
        let (start, end) =
            (self.offset(partition, Query::Start).await.unwrap(), self.offset(partition, Query::End).await.unwrap());
        let mut next = start;
        while next < end {
            let offsets = self.read(partition, next, 1 << 20).await.unwrap();
            assert!(!offsets.is_empty() && offsets.iter().copied().eq(next..next + offsets.len() as u64));
            next += offsets.len() as u64;
        }
        start..end
    }

    pub async fn offset(&self, partition: PartitionId, query: Query) -> Option<u64> {
        self.engine.look_up(vec![(partition, query)]).await.unwrap().remove(0).unwrap().map(|found| found.offset.0)
    }

    /// The start, the first local offset and the last offloaded one, once upkeep has had its time.
    pub async fn settled(&self, partition: PartitionId) -> (u64, u64, Option<u64>) {
        sleep(Duration::from_secs(20)).await;
        let [start, local] = [self.offset(partition, Query::Start).await, self.offset(partition, Query::Local).await];
        (start.unwrap(), local.unwrap(), self.offset(partition, Query::LastOffloaded).await)
    }

    pub fn metric(&self, name: &str) -> u64 {
        self.metrics
            .encode()
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
            .expect(name)
    }
}
