//! A node under test.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use firn_catalog::{Change, NewTopic};
use firn_engine::{Budget, Node, NodeSettings, Options, Placement};
use firn_front::{Server, Shards};
use firn_io::{Listener, ShardId, host};
use firn_metrics::Registry;
use firn_pulsar::PulsarSettings;
use firn_settings::Settings;
use firn_store::MemoryStore;
use firn_subscriptions::{SubscriptionSettings, Subscriptions};
use futures_lite::future::block_on;
use tempfile::TempDir;

use crate::client::Client;

pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct TestNode {
    pub address: SocketAddr,
    server: Option<Server>,
    node: Node,
    metrics: Registry,
    _directory: TempDir,
}

impl TestNode {
    pub fn start() -> Self {
        Self::with(&[], |_| {})
    }

    pub fn with(overrides: &[(&str, &str)], adjust: impl FnOnce(&mut Budget)) -> Self {
        let (mut settings, mut node) = (PulsarSettings::default(), NodeSettings::default());
        let mut limits = SubscriptionSettings::default();
        // Local copies stay, however full the disk of this machine is.
        node.engine.set("disk.eviction.threshold", "1").unwrap();
        for (key, text) in [("journal.file.bytes", "1MiB"), ("disk.reserve.bytes", "1MiB")].iter().chain(overrides) {
            let known = [
                settings.set(key, text),
                limits.set(key, text),
                node.engine.set(key, text),
                node.catalog.set(key, text),
                node.log.set(key, text),
            ];
            assert!(known.contains(&Ok(true)), "{key}: {known:?}");
        }
        let mut budget = Budget::per_shard(256 << 20, host::raise_open_file_limit(), 2);
        adjust(&mut budget);
        let (directory, metrics) = (TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), Registry::default());
        let options = Options {
            data_dir: directory.path().to_owned(),
            store: Arc::new(MemoryStore::new()),
            keys: None,
            remote: "memory".into(),
            description: "a test".into(),
            settings: node,
            budget,
            metrics: metrics.clone(),
            on_prefix_lost: Arc::new(|error| panic!("{error}")),
        };
        let cores = host::allowed_cores().into_iter().cycle().take(2).collect();
        let node = Node::start(options, &Placement { cores, helper_cores: Vec::new() }).unwrap();
        let subscriptions = block_on(Subscriptions::start(node.handle(), &limits, &metrics)).unwrap();
        let listener = Listener::bind("127.0.0.1:0").unwrap();
        let address = listener.address().unwrap();
        let options = firn_pulsar::Options { settings, tls: None, subscriptions, metrics: metrics.clone() };
        let server = Some(firn_pulsar::serve(&Shards::start(node.handle(), Default::default()), listener, options));
        Self { address, server, node, metrics, _directory: directory }
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address)
    }

    pub fn create(&self, name: &str, settings: &[(&str, &str)]) {
        let settings = settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let change = Change::Create(NewTopic { name: name.into(), settings, ..Default::default() });
        let changed =
            self.node.handle().call(ShardId(0), async |engine| engine.change_topics(vec![change], false).await);
        block_on(changed).unwrap().unwrap().remove(0).unwrap();
    }

    pub fn stop_serving(&mut self, patience: Duration) {
        self.server.take().into_iter().for_each(|server| server.stop(patience));
    }

    pub fn metric(&self, series: &str) -> u64 {
        let text = self.metrics.encode();
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
    }

    #[track_caller]
    pub fn await_closes(&self, reason: &str, count: u64) {
        wait_until(|| self.metric(&format!("firn_pulsar_closes_total{{reason=\"{reason}\"}}")) >= count);
    }
}

impl Drop for TestNode {
    fn drop(&mut self) {
        self.stop_serving(Duration::ZERO);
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
