//! The machine of one history, and the node that runs on it.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use firn_engine::{Budget, Engine, Handle, MIN_SHARD_MEMORY_BYTES, NodeSettings, Options, StartError, boot};
use firn_io::sim::Simulation;
use firn_io::{Permits, spawn};
use firn_metrics::Registry;
use firn_settings::{Millis, Size};
use firn_tier::{Compression, KeyRing, Keys};

use crate::bucket::Bucket;
use crate::chance::{one_in, one_of};
use crate::model::Model;
use crate::tally::{Event, note};

/// The shards' reserves follow from this, and the simulated disk holds them in memory.
const CAPACITY_BYTES: u64 = 10 << 20;

/// What a history's load is like. Each leans another way, so that together they reach further than an average would.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub max_value_bytes: usize,
    pub segment_bytes: u64,
    pub max_topics: usize,
    /// Whether the operator keeps changing topics, or leaves them to grow.
    pub is_restless: bool,
    /// Whether files and objects go bad under load.
    pub rots: bool,
}

pub struct Machine {
    /// A history's machines share it, so that two of them can run at once.
    pub simulation: Rc<Simulation>,
    /// Counts the machines, from 1.
    number: u64,
    pub bucket: Arc<Bucket>,
    pub shape: Shape,
    pub keys: Option<Keys>,
    pub data_dir: PathBuf,
    pub model: Rc<RefCell<Model>>,
}

/// A running process, as its clients see it.
pub struct Node {
    engines: Vec<Rc<Engine>>,
    pub shape: Shape,
    pub bucket: Arc<Bucket>,
    pub model: Rc<RefCell<Model>>,
    pub reply_memory: Permits,
    /// Why the process would have ended.
    lost: Arc<OnceLock<StartError>>,
    /// The clients are to finish what they are doing, and no more.
    pub is_quiet: Cell<bool>,
}

impl Node {
    /// That of any shard, as a connection gets.
    pub fn engine(&self) -> &Rc<Engine> {
        &self.engines[fastrand::usize(..self.engines.len())]
    }

    pub fn has_lost_prefix(&self) -> bool {
        let lost = self.lost.get();
        assert!(lost.is_none() || self.model.borrow().is_superseded, "the node gives up its own prefix: {lost:?}");
        lost.is_some()
    }

    pub fn engines(&self) -> &[Rc<Engine>] {
        &self.engines
    }
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        let simulation = Rc::new(Simulation::new(seed));
        simulation.faults().set_capacity(CAPACITY_BYTES);
        let max_value_bytes = if one_in(10) { 8000 } else { one_of(&[100, 600, 2000]) };
        let segment_bytes = (max_value_bytes as u64 + 100) * one_of(&[4, 4, 4, 8, 24]);
        let shape = Shape {
            max_value_bytes,
            segment_bytes,
            max_topics: one_of(&[1, 1, 2, 2, 4]),
            is_restless: one_in(3),
            rots: one_in(4),
        };
        let ring = format!("firn-keyring 1\nkey simulated {seed:064x}\ncurrent simulated\n");
        let keys = one_in(3).then(|| Keys::new(KeyRing::parse(&ring).expect("the ring is well formed")));
        tracing::debug!(target: "history", "{shape:?}, {keys:?}");
        Self {
            simulation,
            number: 1,
            bucket: Arc::default(),
            shape,
            keys,
            data_dir: "/data-1".into(),
            model: Rc::default(),
        }
    }

    /// The next machine, with an empty directory and an empty model.
    pub fn heir(&self) -> Self {
        let (simulation, bucket, number) = (self.simulation.clone(), self.bucket.clone(), self.number + 1);
        let (data_dir, keys) = (format!("/data-{number}").into(), self.keys.clone());
        Self { simulation, number, bucket, shape: self.shape, keys, data_dir, model: Rc::default() }
    }

    /// The directories of the earlier machines are still on the disk.
    pub fn free_disk(&self) {
        self.simulation.faults().set_capacity(CAPACITY_BYTES * self.number);
    }

    /// Each start has its own.
    pub fn settings(&self) -> NodeSettings {
        let mut settings = NodeSettings::default();
        settings.topic_defaults.segment_bytes = Size(self.shape.segment_bytes as i64);
        settings.engine.check_interval = Millis(one_of(&[300, 1000]));
        settings.log.journal_file_bytes = Size(one_of(&[32 << 10, 64 << 10]));
        settings.log.checkpoint_bytes = Size(one_of(&[64 << 10, 128 << 10]));
        settings.log.reserve_bytes = Size(4 << 10);
        settings.tier.compression = if one_in(4) { Compression::Zstd } else { Compression::None };
        settings.tier.disk_cache_bytes = Size(if one_in(8) { 2 << 20 } else { 0 });
        settings
    }

    fn options(&self, shards: usize, lost: Arc<OnceLock<StartError>>) -> Options {
        Options {
            data_dir: self.data_dir.clone(),
            store: self.bucket.clone(),
            keys: self.keys.clone(),
            remote: "simulated".into(),
            description: self.data_dir.display().to_string(),
            settings: self.settings(),
            budget: Budget::per_shard(MIN_SHARD_MEMORY_BYTES * shards as u64, 100, shards),
            metrics: Registry::default(),
            on_prefix_lost: Arc::new(move |error| _ = lost.set(error)),
        }
    }

    pub async fn start(&self) -> Result<Node, StartError> {
        let (handle, shards) = Handle::new(fastrand::usize(1..=3));
        let lost = Arc::<OnceLock<_>>::default();
        let options = self.options(shards.len(), lost.clone());
        shards.into_iter().for_each(|shard| spawn(shard.run(self.simulation.disk())));
        boot(&handle, &self.simulation.disk(), options).await?;

        // All simulated shards are on this thread, so the engines may leave theirs.
        thread_local!(static ENGINES: RefCell<Vec<Rc<Engine>>> = const { RefCell::new(Vec::new()) });
        ENGINES.take();
        for shard in handle.shards() {
            handle.call(shard, async |engine| ENGINES.with_borrow_mut(|engines| engines.push(engine))).await?;
        }
        note(Event::Started, format_args!("{} on {} shards", self.data_dir.display(), handle.shards().len()));
        let (shape, model, reply_memory) = (self.shape, self.model.clone(), Permits::new(8 << 20));
        Ok(Node {
            engines: ENGINES.take(),
            shape,
            bucket: self.bucket.clone(),
            model,
            reply_memory,
            lost,
            is_quiet: Cell::new(false),
        })
    }
}
