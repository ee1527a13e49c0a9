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
        listeners::PORTS.into_iter().try_for_each(|port| listeners::check(&self.config, port))
    }

    /// Returns once recovery is over. The ports come before anything is written, so a refused one leaves no trace.
    pub fn start(self) -> Result<Running, Failure> {
        let Self { data_dir, remote, s3, resources, config, on_prefix_lost } = self;
        let (Resources { cores, helper_cores, store_threads, memory }, metrics) = (resources, Registry::default());
        directories::check_not_held(&data_dir)?;
        let mut secrets = Secrets::read(&config, &metrics)?;
        let acceptor = |port| secrets.tls.as_ref().filter(|_| config.tls.covers(port)).map(|it| it.acceptor.clone());
        let [kafka_tls, pulsar_tls, admin_tls] = listeners::PORTS.map(acceptor);
        listeners::PORTS.into_iter().try_for_each(|port| listeners::check(&config, port))?;
        let (kafka_listener, kafka_address) = listen(&config, Port::Kafka)?;
        let (pulsar_listener, pulsar_address) = listen(&config, Port::Pulsar)?;
        let (admin_listener, admin_address) = listen(&config, Port::Admin)?;
        directories::create_if_new(&data_dir, &remote)?;

        let placement = Placement { cores: cores.0.clone(), helper_cores: helper_cores.0.clone() };
        let confine: ThreadHook = Arc::new(move || host::confine_thread(&helper_cores.0));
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

        let bucket = bucket::describe(&remote, s3.as_ref());
        let options = firn_store::Options {
            settings: config.store,
            threads: store_threads,
            on_thread_start: Some(confine.clone()),
            s3,
            azure: None,
            is_bulk: firn_engine::is_segment_data,
            metrics: metrics.clone(),
        };
        let options = firn_engine::Options {
            store: firn_store::open(&remote, options).map_err(Failure::cannot_run)?,
            keys: secrets.key_ring.as_ref().map(|file| file.keys().clone()),
            remote: remote.to_string(),
            description: describe_node(&data_dir),
            data_dir: data_dir.clone(),
            settings: config.node,
            budget: Budget::per_shard(memory.bytes(), host::raise_open_file_limit(), cores.0.len()),
            metrics: metrics.clone(),
            on_prefix_lost,
        };
        let node = Node::start(options, &placement).map_err(Failure::cannot_run)?;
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

        let filesystem = host::filesystem_name(&data_dir).unwrap_or_else(|_| "an unknown filesystem".to_owned());
        let handle = node.handle().clone();
        admin.enter(Phase::Serving(Services {
            handle,
            subscriptions: subscriptions.clone(),
            first_users,
            pulsar,
            is_pulsar_encrypted: config.tls.covers(Port::Pulsar),
            bucket,
            find_readers,
            find_positions: readers::find_positions,
        }));
        tracing::info!(
            "serving Kafka on {kafka_address} and Pulsar on {pulsar_address} and admin on {admin_address} with {} on \
             {} {cores}, {memory} of memory, data in {data_dir:?} on {filesystem}, and the bucket {remote}",
            if cores.0.len() == 1 { "1 shard".to_owned() } else { format!("{} shards", cores.0.len()) },
            if cores.0.len() == 1 { "core" } else { "cores" },
        );
        Ok(Running { kafka_address, admin_address, filesystem, servers, subscriptions, node, admin, _file_followers })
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
