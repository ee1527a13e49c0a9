//! Puts a node together from its parts, and takes it apart again.

mod bucket;
mod directories;
mod first_user;
mod listeners;
pub mod offline;
mod readers;
mod secrets;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use firn_admin::{Admin, AdminOptions, Phase, PulsarAddress, Services};
use firn_engine::{Budget, Node, Placement, StartError};
use firn_front::{Address, Server, Shards};
use firn_groups::Groups;
use firn_io::host;
use firn_metrics::Registry;
use firn_store::{Location, S3Access, ThreadHook};
use firn_subscriptions::Subscriptions;
use firn_tls::Port;
use futures_lite::future::block_on;

pub use self::directories::create_data_dir;
use self::listeners::listen;
use self::offline::{absolute, locate_bucket};
pub use self::readers::find_readers;
use self::secrets::Secrets;
use crate::config::Config;
use crate::failure::Failure;
use crate::process::no_thread;
use crate::report::counted;
use crate::resources::{Allowance, ResourceFlags, Resources};

/// How long requests that are under way get to finish when the node stops.
const REQUEST_PATIENCE: Duration = Duration::from_secs(5);

/// All that a node is made from.
pub struct Blueprint {
    /// Absolute.
    pub data_dir: PathBuf,
    pub remote: Location,
    /// `None` leaves the endpoint and credentials to the SDK's usual sources.
    pub s3: Option<S3Access>,
    pub resources: Resources,
    pub config: Config,
    pub on_prefix_lost: OnPrefixLost,
}

type OnPrefixLost = Arc<dyn Fn(StartError) + Send + Sync>;

/// A node that serves.
pub struct Running {
    pub kafka_address: SocketAddr,
    pub admin_address: SocketAddr,
    pub filesystem: String,
    servers: [Server; 2],
    subscriptions: Subscriptions,
    node: Node,
    admin: Admin,
    _file_followers: Vec<Sender<()>>,
}

impl Blueprint {
    /// The node that the settings describe.
    pub fn of(config: Config, on_prefix_lost: OnPrefixLost) -> Result<Self, Failure> {
        let (place, stated) = (&config.place, |text: &String| Some(text.clone()).filter(|text| !text.is_empty()));
        let data_dir = absolute(place.data_dir.as_ref())?;
        let remote = locate_bucket(&config, None, Some(&data_dir))?;
        let (cores, helper_cores) = (stated(&place.cores), stated(&place.helper_cores));
        let wanted = ResourceFlags { cores, helper_cores, memory: place.memory.0 };
        let resources = Resources::plan(&wanted, &Allowance::of_this_process()).map_err(Failure::cannot_run)?;
        Ok(Self { data_dir, remote, s3: None, resources, config, on_prefix_lost })
    }

    /// What a start would find wrong before it binds a port, or touches the data directory or the bucket.
    pub fn check(&self) -> Result<(), Failure> {
        Secrets::read(&self.config, &Registry::default())?;
        listeners::PORTS.into_iter().try_for_each(|port| listeners::resolve(&self.config, port).map(drop))
    }

    /// Returns once recovery is over. The ports come before anything is written, so a refused one leaves no trace.
    pub fn start(self) -> Result<Running, Failure> {
        let (config, metrics) = (self.config.clone(), Registry::default());
        directories::check_not_held(&self.data_dir)?;
        let mut secrets = Secrets::read(&config, &metrics)?;
        let acceptor = |port| secrets.tls.as_ref().filter(|_| config.tls.covers(port)).map(|it| it.acceptor.clone());
        let [kafka_tls, pulsar_tls, admin_tls] = listeners::PORTS.map(acceptor);
        let (kafka_listener, kafka_address) = listen(&config, Port::Kafka)?;
        let (pulsar_listener, pulsar_address) = listen(&config, Port::Pulsar)?;
        let (admin_listener, admin_address) = listen(&config, Port::Admin)?;
        directories::create_if_new(&self.data_dir, &self.remote)?;

        let helper_cores = self.resources.helper_cores.0.clone();
        let confine: ThreadHook = Arc::new(move || host::confine_thread(&helper_cores));
        let described = config.shown().into();
        let options = AdminOptions {
            settings: config.admin,
            requires_sign_in: config.auth.is_enabled,
            tls: admin_tls,
            metrics: metrics.clone(),
            stall: config.node.engine.stall.duration(),
            on_thread_start: confine.clone(),
        };
        let admin = Admin::start(admin_listener.into_std(), options).map_err(no_thread)?;
        tracing::debug!("recovering, with admin on {admin_address}");

        let node = self.start_engine(&secrets, &metrics, &confine)?;
        let first_users = first_user::settle(node.handle(), &config.auth, secrets.first_user.take())?;
        let _file_followers = secrets.follow(&confine)?;
        let options =
            firn_groups::Options { settings: config.groups, metrics: metrics.clone(), embedded: firn_kafka::EMBEDDED };
        let groups = block_on(Groups::start(node.handle(), options)).map_err(Failure::cannot_run)?;
        let subscriptions = block_on(Subscriptions::start(node.handle(), &config.subscriptions, &metrics))
            .map_err(Failure::cannot_run)?;
        let options = firn_front::Options { limits: config.limits, auth: config.auth, metrics: metrics.clone() };
        let shards = Shards::start(node.handle(), options);
        let options =
            firn_kafka::Options { settings: config.kafka, tls: kafka_tls, groups, described, metrics: metrics.clone() };
        let kafka = firn_kafka::serve(&shards, kafka_listener, options);
        let pulsar = match config.pulsar.advertised.address().cloned() {
            Some(Address { host, port }) => PulsarAddress::Advertised { host, port },
            None => PulsarAddress::Bound(pulsar_address),
        };
        let options = firn_pulsar::Options {
            settings: config.pulsar,
            tls: pulsar_tls,
            subscriptions: subscriptions.clone(),
            metrics,
        };
        let servers = [kafka, firn_pulsar::serve(&shards, pulsar_listener, options)];

        let handle = node.handle().clone();
        admin.enter(Phase::Serving(Services {
            handle,
            subscriptions: subscriptions.clone(),
            first_users,
            pulsar,
            is_pulsar_encrypted: config.tls.covers(Port::Pulsar),
            bucket: bucket::describe(&self.remote, self.s3.as_ref()),
            find_readers,
            find_positions: readers::find_positions,
        }));
        let filesystem = host::filesystem_name(&self.data_dir).unwrap_or_else(|_| "an unknown filesystem".to_owned());
        self.announce([kafka_address, pulsar_address, admin_address], &filesystem);
        Ok(Running { kafka_address, admin_address, filesystem, servers, subscriptions, node, admin, _file_followers })
    }

    fn start_engine(&self, secrets: &Secrets, metrics: &Registry, confine: &ThreadHook) -> Result<Node, Failure> {
        let Resources { cores, helper_cores, store_threads, memory } = self.resources.clone();
        let options = firn_store::Options {
            settings: self.config.store.clone(),
            threads: store_threads,
            on_thread_start: Some(confine.clone()),
            s3: self.s3.clone(),
            azure: None,
            is_bulk: firn_engine::is_segment_data,
            metrics: metrics.clone(),
        };
        let options = firn_engine::Options {
            store: firn_store::open(&self.remote, options).map_err(Failure::cannot_run)?,
            keys: secrets.key_ring.as_ref().map(|file| file.keys().clone()),
            remote: self.remote.to_string(),
            description: describe_node(&self.data_dir),
            data_dir: self.data_dir.clone(),
            settings: self.config.node.clone(),
            budget: Budget::per_shard(memory.bytes(), host::raise_open_file_limit(), cores.0.len()),
            metrics: metrics.clone(),
            on_prefix_lost: self.on_prefix_lost.clone(),
        };
        Node::start(options, &Placement { cores: cores.0, helper_cores: helper_cores.0 }).map_err(Failure::cannot_run)
    }

    fn announce(&self, [kafka, pulsar, admin]: [SocketAddr; 3], filesystem: &str) {
        let Self { data_dir, remote, resources: Resources { cores, memory, .. }, .. } = self;
        tracing::info!(
            "serving Kafka on {kafka} and Pulsar on {pulsar} and admin on {admin} with {} on {} {cores}, {memory} of \
             memory, data in {data_dir:?} on {filesystem}, and the bucket {remote}",
            counted(cores.0.len() as u64, "shard"),
            if cores.0.len() == 1 { "core" } else { "cores" },
        );
    }
}

impl Running {
    /// Answers what is under way, and checkpoints. Blocks for as long as the disk takes.
    pub fn stop(self) {
        self.admin.enter(Phase::Stopping);
        Server::stop_all(self.servers, REQUEST_PATIENCE);
        block_on(self.subscriptions.flush());
        self.node.stop();
    }

    /// Stops the shards where they are, for a node whose data is about to be deleted.
    pub fn abandon(self) {
        Server::stop_all(self.servers, Duration::ZERO);
    }
}

/// For whoever finds the node's prefix taken.
pub fn describe_node(data_dir: &Path) -> String {
    let host_name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    format!("{}:{}", host_name.trim(), data_dir.display())
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::{Read, Write};
    use std::net::TcpStream;
    use std::sync::mpsc;
    use std::time::Instant;

    use firn_io::ShardId;

    use super::*;
    use crate::config::{ConfigFlags, Variables};

    /// Only a failing test waits this long.
    const PATIENCE: Duration = Duration::from_secs(60);

    fn metrics(node: &Running) -> String {
        let (mut socket, mut page) = (TcpStream::connect(node.admin_address).unwrap(), String::new());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut page).unwrap();
        page
    }

    /// Not among the end-to-end tests, as nothing outside the process can hold up one shard alone.
    #[test]
    fn a_blocked_shard_is_counted_and_warned_of_while_it_is_blocked() {
        // Beside the test binary, as the temporary directory may be in memory.
        let place = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
        let (log, data_dir) = (place.path().join("log"), place.path().join("data").display().to_string());
        tracing_subscriber::fmt().with_writer(File::create(&log).unwrap()).init();
        let settings = [
            ("data.dir", data_dir.as_str()),
            ("kafka.listen", "127.0.0.1:0"),
            ("pulsar.listen", "127.0.0.1:0"),
            ("admin.listen", "127.0.0.1:0"),
            ("memory", "64MiB"),
            ("journal.file.bytes", "1MiB"),
            ("journal.checkpoint.bytes", "4MiB"),
            ("disk.reserve.bytes", "1MiB"),
            ("shard.stall.ms", "250"),
        ];
        let named = settings.map(|(key, text)| (key, key, Some(text.to_owned())));
        let config = Config::load(&ConfigFlags::default(), &Variables::default(), &named).unwrap();
        let running = Blueprint::of(config, Arc::new(drop)).unwrap().start().unwrap();

        let (release, released) = mpsc::channel::<()>();
        running.node.handle().send(ShardId(0), move |_| released.recv().unwrap_or_default());
        let deadline = Instant::now() + PATIENCE;
        while !fs::read_to_string(&log).unwrap().contains("shard 0 has not run for 250ms") {
            assert!(Instant::now() < deadline, "there is no warning");
            std::thread::sleep(Duration::from_millis(10));
        }
        let page = metrics(&running);
        let stalls = page.lines().find_map(|line| line.strip_prefix("firn_shard_stalls_total{shard=\"0\"} "));
        assert!(stalls.is_some_and(|count| count != "0"), "{page}");
        drop(release);
        running.stop();
    }
}
