//! One partition with a log and a tier, and no engine, so that a test decides what happens when.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use firn_catalog::{Catalog, Change, NewTopic, encode_table};
use firn_check::{BucketOnly, CheckError, Checker, Kind, Pace, Part, Report, Scope, Subject, Tier, View};
use firn_io::Disk;
use firn_io::sim::Simulation;
use firn_log::{AppendOptions, Log, LogBudget, LogOptions, LogSettings, Partition, Records, Recovered, Roster};
use firn_metrics::Registry;
use firn_records::{Batch, BatchBuilder, Codec, Epoch, Offset, PartitionId, TopicId};
use firn_settings::Size;
use firn_store::MemoryStore;
use firn_tier::{Claim, RemoteLog, TierBudget, TierSettings, claim_prefix, put_metadata};

pub const ID: PartitionId = PartitionId { topic: TopicId([1; 16]), index: 0 };
pub const FOLDER: &str = "orders-01010101010101010101010101010101/0";
const CLAIM: Claim = Claim { node: [2; 16], epoch: Epoch(0) };

pub struct Node {
    pub disk: Disk,
    pub store: MemoryStore,
    pub remote: Rc<RemoteLog>,
    log: Rc<Log>,
    partition: Rc<Partition>,
    catalog: Arc<Catalog>,
}

pub fn with_node(seed: u64, test: impl AsyncFnOnce(&Node)) {
    let machine = Simulation::new(seed);
    machine.run(async { test(&Node::start(machine.disk(), "/data").await).await }).unwrap();
}

impl Node {
    /// With a bucket of its own.
    pub async fn start(disk: Disk, root: &str) -> Self {
        let (store, registry) = (MemoryStore::new(), Registry::default());
        let (mut catalog, _) = Catalog::load(&Records::new(), Default::default(), Default::default()).unwrap();
        let (name, settings) = ("orders".to_owned(), Default::default());
        let new = NewTopic { name, partitions: Some(1), settings, is_partitioned: false };
        let records = Records::from([catalog.change(Change::Create(new), ID.topic).unwrap().record()]);
        claim_prefix(&store, CLAIM, [3; 16], "test").await.unwrap();
        put_metadata(&store, CLAIM, None, "catalog", encode_table(&records)).await.unwrap();

        let settings =
            LogSettings { journal_file_bytes: Size(1 << 20), reserve_bytes: Size(1 << 20), ..Default::default() };
        let budget = LogBudget {
            tail_cache_bytes: 1 << 20,
            unwritten_bytes: 64 << 20,
            read_ahead_bytes: 1 << 20,
            index_bytes: 1 << 20,
            producer_bytes: 1 << 20,
            open_files: 4096,
        };
        disk.create_directory(root.as_ref()).await.unwrap();
        let old = Roster::open(&disk, root.as_ref()).await.unwrap();
        let options =
            LogOptions { disk: disk.clone(), root: root.into(), settings, budget, full_shards: Default::default() };
        let log = Log::open(options, Recovered::default(), &registry).await.unwrap();
        log.start(old.hand_over(&Roster { journals: vec![log.journal()] }, &disk, root.as_ref()).await.unwrap());
        let partition = log.ensure_partition(ID, FOLDER);

        let (settings, budget) =
            (TierSettings::default(), TierBudget { cache_bytes: 1 << 20, offload_bytes: 64 << 20 });
        let tier =
            firn_tier::Tier::new(Arc::new(store.clone()), disk.clone(), CLAIM, None, settings, budget, &registry);
        let remote = tier.open(ID, FOLDER.into(), partition.view().directory).await.unwrap();
        Self { disk, store, remote, log, partition, catalog: Arc::new(catalog) }
    }

    /// Appends and offloads segments of `record_count` batches of one record each.
    pub async fn add_segments(&self, count: usize, record_count: u64, value: &[u8]) {
        let start = self.partition.sealed_offset();
        let (segment_bytes, segment_ms, charge_bytes) = (u64::MAX, i64::MAX, value.len());
        let options = AppendOptions { epoch: Epoch(0), now_ms: 0, segment_bytes, segment_ms, charge_bytes };
        for done in 1..=count as u64 {
            for _ in 0..record_count {
                let mut builder = BatchBuilder::new(Codec::None);
                builder.push(0, None, Some(value), &[]);
                self.log.append(&self.partition, Batch::from_stored(builder.finish()).unwrap(), &options).unwrap();
            }
            self.log.roll(&self.partition);
            while self.partition.sealed_offset() < start + done * record_count {
                self.log.next_sealed().await;
            }
        }
        self.remote.offload(&self.log.open_sealed(&self.partition, start, count).await.unwrap()).await.unwrap();
    }

    /// That of the object with this base offset and extension.
    pub fn key(&self, base_offset: u64, extension: &str) -> String {
        let start = format!("{FOLDER}/{base_offset:020}");
        self.store.keys().into_iter().find(|key| key.starts_with(&start) && key.ends_with(extension)).unwrap()
    }

    pub async fn check(&self, scope: Scope) -> Report {
        self.run(self, scope, true).await
    }

    pub async fn check_bucket_alone(&self, scope: Scope) -> Report {
        let subject = BucketOnly::open(Arc::new(self.store.clone()), None, Default::default(), Default::default());
        self.run(subject.await.unwrap(), scope, false).await
    }

    async fn run(&self, subject: impl Subject, scope: Scope, has_node: bool) -> Report {
        let checker = Checker {
            subject,
            scope,
            pace: Pace::default(),
            memory_bytes: 64 << 20,
            disk: self.disk.clone(),
            data_dir: has_node.then(|| ("/data".into(), CLAIM)),
            store: Arc::new(self.store.clone()),
            keys: None,
            report: RefCell::default(),
        };
        checker.run().await.unwrap()
    }
}

impl Subject for &Node {
    async fn catalog(&self) -> Result<Arc<Catalog>, CheckError> {
        Ok(self.catalog.clone())
    }

    async fn view(&self, id: PartitionId) -> Result<Option<View>, CheckError> {
        let topic = self.catalog.topic_by_id(id.topic).unwrap().clone();
        Ok(Some(View { topic, id, local: Some(self.partition.view()), remote: Some(self.remote.view()) }))
    }
}

/// The remote tier, with no grace.
pub fn shallow() -> Scope {
    Scope { tier: Some(Tier::Remote), grace: Duration::ZERO, ..Scope::default() }
}

pub fn deep() -> Scope {
    Scope { is_deep: true, ..shallow() }
}

#[track_caller]
pub fn assert_finds(report: &Report, expected: &[(Kind, Part, &str)]) {
    let mut found = Vec::from_iter(report.findings.iter().map(|it| (it.kind, it.part, it.place.as_str())));
    let mut expected = expected.to_vec();
    found.sort();
    expected.sort();
    assert_eq!((found, &report.unchecked), (expected, &Vec::new()));
}

pub fn offsets(report: &Report, place: &str) -> (u64, u64) {
    let offsets = report.findings.iter().find(|it| it.place == place).unwrap().offsets.clone().unwrap();
    let (Offset(start), Offset(end)) = (offsets.start, offsets.end);
    (start, end)
}
