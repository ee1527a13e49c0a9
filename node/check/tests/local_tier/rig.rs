//! A data directory with one partition, whose log runs without an engine.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use firn_catalog::{Catalog, Change, NewTopic, TABLE};
use firn_check::{CheckError, Checker, Kind, Pace, Part, Report, Scope, Stopped, Subject, Tier, View};
use firn_io::{Disk, wall_ms};
use firn_log::{AppendOptions, Log, LogBudget, LogOptions, LogSettings, Partition, Records, Recovered, Roster};
use firn_metrics::Registry;
use firn_records::{Batch, BatchBuilder, Codec, Epoch, PartitionId, TopicId};
use firn_settings::Size;
use firn_store::MemoryStore;
use firn_tier::{Claim, RemoteLog, TierBudget, TierSettings};

pub const ID: PartitionId = PartitionId { topic: TopicId([1; 16]), index: 0 };
pub const TOPIC: &str = "/data/topics/orders-01010101010101010101010101010101";
const ROOT: &str = "/data";
const CLAIM: Claim = Claim { node: [2; 16], epoch: Epoch(0) };

pub struct Node {
    pub log: Rc<Log>,
    pub partition: Rc<Partition>,
    pub remote: Rc<RemoteLog>,
    catalog: Arc<Catalog>,
}

impl Node {
    pub async fn start(disk: &Disk) -> Self {
        let settings = LogSettings {
            journal_file_bytes: Size(64 << 10),
            checkpoint_bytes: Size(256 << 10),
            reserve_bytes: Size(64 << 10),
        };
        let budget = LogBudget {
            tail_cache_bytes: 64 << 10,
            unwritten_bytes: 256 << 10,
            read_ahead_bytes: 1 << 20,
            index_bytes: 1 << 20,
            producer_bytes: 1 << 20,
            open_files: 4,
        };
        let registry = Registry::default();
        let old = Roster::open(disk, ROOT.as_ref()).await.unwrap();
        let options =
            LogOptions { disk: disk.clone(), root: ROOT.into(), settings, budget, full_shards: Default::default() };
        let log = Log::open(options, Recovered::default(), &registry).await.unwrap();
        log.start(old.hand_over(&Roster { journals: vec![log.journal()] }, disk, ROOT.as_ref()).await.unwrap());

        let (mut catalog, _) = Catalog::load(&Records::new(), Default::default(), Default::default()).unwrap();
        let (name, settings) = ("orders".to_owned(), Default::default());
        let new = NewTopic { name, partitions: Some(1), settings, is_partitioned: false };
        let (key, value) = catalog.change(Change::Create(new), ID.topic).unwrap().record();
        log.put(TABLE, key, Some(value));
        let partition = log.ensure_partition(ID, &ID.folder("orders"));

        let (store, budget) =
            (Arc::new(MemoryStore::new()), TierBudget { cache_bytes: 1 << 20, offload_bytes: 64 << 20 });
        let tier = firn_tier::Tier::new(store, disk.clone(), CLAIM, None, TierSettings::default(), budget, &registry);
        let remote = tier.create(ID, ID.folder("orders"), partition.directory().to_owned());
        Self { log, partition, remote, catalog: Arc::new(catalog) }
    }

    /// Of ten records of a kilobyte each.
    pub async fn add_segments(&self, count: usize) {
        let (segment_bytes, segment_ms) = (u64::MAX, i64::MAX);
        let options =
            AppendOptions { epoch: Epoch(0), now_ms: wall_ms(), segment_bytes, segment_ms, charge_bytes: 1000 };
        for _ in 0..count {
            for _ in 0..10 {
                let mut builder = BatchBuilder::new(Codec::None);
                builder.push(0, None, Some(&[7; 1000]), &[]);
                self.log.append(&self.partition, Batch::from_stored(builder.finish()).unwrap(), &options).unwrap();
            }
            self.log.seal_now(&self.partition).await.unwrap();
        }
    }

    pub async fn offload_and_evict(&self) {
        let bounds = self.partition.bounds();
        self.remote.offload(&self.log.open_sealed(&self.partition, bounds.local, 8).await.unwrap()).await.unwrap();
        self.log.trim(&self.partition, bounds.start, self.remote.offsets().unwrap().end).await.unwrap();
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

pub async fn stopped(disk: &Disk) -> Stopped {
    Stopped::open(disk, ROOT.as_ref(), Default::default(), Default::default()).await.unwrap()
}

pub async fn check(disk: &Disk, subject: impl Subject, scope: Scope) -> Report {
    let checker = Checker {
        subject,
        scope,
        pace: Pace::default(),
        memory_bytes: 64 << 20,
        disk: disk.clone(),
        data_dir: Some((ROOT.into(), CLAIM)),
        store: Arc::new(MemoryStore::new()),
        keys: None,
        report: RefCell::default(),
    };
    checker.run().await.unwrap()
}

/// The local tier, with no grace.
pub fn scope(is_deep: bool) -> Scope {
    Scope { tier: Some(Tier::Local), grace: Duration::ZERO, is_deep, ..Scope::default() }
}

pub fn file(base_offset: u64, extension: &str) -> PathBuf {
    format!("{TOPIC}/0/{base_offset:020}.{extension}").into()
}

/// Creates it, and its folder.
pub async fn plant(disk: &Disk, path: impl AsRef<Path>) {
    disk.create_directory(path.as_ref().parent().unwrap()).await.unwrap();
    disk.write_whole(path.as_ref(), b"planted").await.unwrap();
}

#[track_caller]
pub fn assert_finds(report: &Report, expected: &[(Kind, Part, PathBuf)]) {
    let mut found = Vec::from_iter(report.findings.iter().map(|it| (it.kind, it.part, PathBuf::from(&it.place))));
    let mut expected = expected.to_vec();
    found.sort();
    expected.sort();
    assert_eq!((found, &report.unchecked), (expected, &Vec::new()));
}
