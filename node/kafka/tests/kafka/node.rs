//! A node under test.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use firn_catalog::Catalog;
use firn_engine::{Budget, Node, NodeSettings, Options, Placement};
use firn_front::{Server, Shards};
use firn_groups::{GroupSettings, Groups};
use firn_io::{Listener, ShardId, host};
use firn_kafka::{KafkaSettings, serve};
use firn_metrics::Registry;
use firn_settings::Settings;
use firn_store::MemoryStore;
use futures_lite::future::block_on;
use tempfile::TempDir;

use crate::client::Client;

pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct TestNode {
    pub address: SocketAddr,
    pub store: MemoryStore,
    pub server: Option<Server>,
    node: Option<Node>,
    options: Options,
    settings: KafkaSettings,
    groups: GroupSettings,
    _directory: TempDir,
}

impl TestNode {
    pub fn start() -> Self {
        Self::with(&[], |_| {})
    }

    pub fn with(overrides: &[(&str, &str)], adjust: impl FnOnce(&mut Budget)) -> Self {
        let (mut settings, mut node) = (KafkaSettings::default(), NodeSettings::default());
        // Local copies stay, however full the disk of this machine is.
        node.engine.set("disk.eviction.threshold", "1").unwrap();
        let mut groups = GroupSettings::default();
        let small =
            [("journal.file.bytes", "1MiB"), ("disk.reserve.bytes", "1MiB"), ("log.retention.check.interval.ms", "20")];
        for (key, text) in small.iter().chain(overrides) {
            let known = [
                settings.set(key, text),
                groups.set(key, text),
                node.engine.set(key, text),
                node.catalog.set(key, text),
                node.log.set(key, text),
                node.topic_defaults.set(key, text),
            ];
            assert!(known.contains(&Ok(true)), "{key}: {known:?}");
        }
        let mut budget = Budget::per_shard(128 << 20, host::raise_open_file_limit(), 2);
        adjust(&mut budget);
        let (directory, store) = (TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), MemoryStore::new());
        let options = Options {
            data_dir: directory.path().to_owned(),
            store: Arc::new(store.clone()),
            keys: None,
            remote: "memory".into(),
            description: "a test".into(),
            settings: node,
            budget,
            metrics: Registry::default(),
            on_prefix_lost: Arc::new(|error| panic!("{error}")),
        };
        let address = ([127, 0, 0, 1], 0).into();
        let mut this =
            Self { address, store, server: None, node: None, options, settings, groups, _directory: directory };
        this.restart();
        this
    }

    /// Stops without a checkpoint, and starts on another port.
    pub fn restart(&mut self) {
        self.stop();
        let cores = host::allowed_cores().into_iter().cycle().take(2).collect();
        self.options.metrics = Registry::default();
        let node = Node::start(self.options.clone(), &Placement { cores, helper_cores: Vec::new() }).unwrap();
        let listener = Listener::bind("127.0.0.1:0").unwrap();
        self.address = listener.address().unwrap();
        let (settings, metrics) = (self.settings.clone(), self.options.metrics.clone());
        let NodeSettings { topic_defaults, inert, .. } = &self.options.settings;
        let described = [topic_defaults.shown(), inert.shown(), settings.shown()].concat().into();
        let options = firn_groups::Options {
            settings: self.groups.clone(),
            metrics: metrics.clone(),
            embedded: firn_kafka::EMBEDDED,
        };
        let groups = block_on(Groups::start(node.handle(), options)).unwrap();
        self.server = Some(serve(
            &Shards::start(node.handle(), firn_front::Options { metrics: metrics.clone(), ..Default::default() }),
            listener,
            firn_kafka::Options { settings, tls: None, groups, described, metrics },
        ));
        self.node = Some(node);
    }

    fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.stop(Duration::ZERO);
        }
        self.node = None;
    }

    pub fn edit_catalog(&self, edit: impl FnOnce(&mut Catalog) -> Result<(), String> + Send + 'static) {
        let handle = self.node.as_ref().unwrap().handle();
        let outcome = block_on(handle.call(ShardId(0), async |engine| engine.edit_catalog(edit).await));
        outcome.unwrap().unwrap().unwrap();
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address)
    }

    pub fn metrics(&self) -> String {
        self.options.metrics.encode()
    }

    pub fn metric(&self, series: &str) -> u64 {
        let text = self.metrics();
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
    }

    pub fn closes(&self, reason: &str) -> u64 {
        self.metric(&format!("firn_kafka_closes_total{{reason=\"{reason}\"}}"))
    }

    pub fn requests(&self, api: &str) -> u64 {
        self.metric(&format!("firn_kafka_requests_total{{api=\"{api}\"}}"))
    }
}

impl Drop for TestNode {
    fn drop(&mut self) {
        self.stop();
    }
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(5));
    }
}
