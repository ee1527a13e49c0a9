//! firn, Kafka or Pulsar as a child process, with a data directory and ports of its own.

use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use rustix::process::Signal;
use serde::Serialize;
use tempfile::TempDir;

use super::child::{self, Child};
use super::security::Security;
use super::{Broker, Bucket, MIB, Meter, Metrics, Rig, cpu, wait};
use crate::Result;

pub(super) const PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/peer");

/// `peer` hurries Kafka's housekeeping and turns tiering on, for tests. These are Kafka's own defaults.
const KAFKA_DEFAULTS: [&str; 4] = [
    "remote.log.storage.system.enable=false",
    "remote.log.manager.task.interval.ms=30000",
    "log.retention.check.interval.ms=300000",
    "group.initial.rebalance.delay.ms=3000",
];
/// The broker is not fenced for having been stopped between its runs, and a deleted topic's files go at once.
const KAFKA_SETTINGS: [&str; 2] = ["broker.session.timeout.ms=3600000", "log.segment.delete.delay.ms=250"];

/// A server that is measured side by side with the others.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    /// Kafka with its defaults, which do not sync
    Kafka,
    /// Kafka with log.flush.interval.messages=1
    KafkaSync,
    /// Pulsar standalone, for the rows of shared subscriptions
    Pulsar,
    /// firn with its defaults
    Firn,
    /// firn with --memory 256MiB
    #[value(name = "firn-256")]
    #[serde(rename = "firn-256")]
    Firn256,
}

impl Contender {
    pub fn is_kafka(self) -> bool {
        matches!(self, Self::Kafka | Self::KafkaSync)
    }

    pub fn is_jvm(self) -> bool {
        self.is_kafka() || self == Self::Pulsar
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Kafka => "Kafka",
            Self::KafkaSync => "Kafka, syncing",
            Self::Pulsar => "Pulsar",
            Self::Firn => "firn",
            Self::Firn256 => "firn, 256 MiB",
        }
    }

    pub fn start(self, rig: &Rig) -> Result<Server> {
        match self {
            Self::Kafka => Server::kafka(rig, &[]),
            Self::KafkaSync => Server::kafka(rig, &["log.flush.interval.messages=1"]),
            Self::Pulsar => Server::pulsar(rig),
            Self::Firn => Server::firn(rig, &[], None),
            Self::Firn256 => Server::firn(rig, &["--memory", "256MiB"], None),
        }
    }
}

pub struct Server {
    // Dropped before its directory.
    child: Child,
    directory: TempDir,
    is_jvm: bool,
    pub address: SocketAddr,
    /// Empty for Kafka.
    pub pulsar_url: String,
    /// From exec to the acknowledgement of a first record, of the latest start.
    pub start_up: Duration,
    /// If its Kafka port needs TLS and sign-in.
    pub(super) security: Option<Security>,
    /// What a restart runs, less the flags that it is given.
    place: Vec<String>,
    environment: Vec<(&'static str, String)>,
}

impl Server {
    pub fn firn(rig: &Rig, flags: &[&str], bucket: Option<&Bucket>) -> Result<Self> {
        Self::firn_with(rig, flags, bucket, None)
    }

    /// firn with sign-in, and TLS on its Kafka port. [`Self::metrics`] does not sign in.
    pub fn secured_firn(rig: &Rig) -> Result<Self> {
        Self::firn_with(rig, &[], None, Some(Security::new(rig)?))
    }

    fn firn_with(rig: &Rig, flags: &[&str], bucket: Option<&Bucket>, security: Option<Security>) -> Result<Self> {
        let (directory, address) = (rig.directory()?, free_ports()?);
        let pulsar_address = next_port(next_port(address));
        let mut place = vec![
            format!("--data-dir={}", directory.path().join("data").display()),
            format!("--kafka-listen={address}"),
            format!("--admin-listen={}", next_port(address)),
            format!("--pulsar-listen={pulsar_address}"),
        ];
        place.extend(bucket.map(|bucket| format!("--remote={}", bucket.url())));
        place.extend(security.iter().flat_map(Security::node_flags));
        let environment = bucket.map(Bucket::environment).unwrap_or_default();
        let started = Instant::now();
        let child = Child::spawn("firn", firn_command(rig, &place, &environment).args(flags))?;
        let (pulsar_url, start_up) = (format!("pulsar://{pulsar_address}"), Duration::ZERO);
        let mut server =
            Self { child, directory, is_jvm: false, address, pulsar_url, start_up, security, place, environment };
        server.await_first_record(started)?;
        Ok(server)
    }

    fn kafka(rig: &Rig, settings: &[&str]) -> Result<Self> {
        fetch_peer("Kafka")?;
        let (directory, address) = (rig.directory()?, free_ports()?);
        let mut command = child::command(PEER, &[]);
        command.arg("kafka").arg(directory.path()).arg(address.port().to_string());
        let mut child = Child::spawn("Kafka", command.args(KAFKA_DEFAULTS).args(KAFKA_SETTINGS).args(settings))?;
        // Formatting the directory takes a JVM of its own first, which is not held against Kafka.
        let started = wait::until("Kafka's directory to be formatted", 5, || {
            child.check_running()?;
            Ok((child.program()? == "java").then(Instant::now))
        })?;
        let (place, environment, start_up, pulsar_url) = Default::default();
        let mut server =
            Self { child, directory, is_jvm: true, address, pulsar_url, start_up, security: None, place, environment };
        server.await_first_record(started)?;
        Ok(server)
    }

    fn pulsar(rig: &Rig) -> Result<Self> {
        fetch_peer("Pulsar")?;
        let (directory, address, started) = (rig.directory()?, free_ports()?, Instant::now());
        let mut command = child::command(PEER, &[]);
        let mut child =
            Child::spawn("Pulsar", command.arg("pulsar").arg(directory.path()).arg(address.port().to_string()))?;
        wait::until("Pulsar to listen", 100, || child.check_running().map(|()| TcpStream::connect(address).ok()))?;
        // It listens well before it has made its default namespace.
        let pulsar_url = format!("pulsar://{address}");
        wait::until("Pulsar to take a message", 250, || {
            child.check_running()?;
            let mut produce = child::command(&rig.loadgen, &[]);
            produce.args(["produce", "--topic", "first", "--records", "1", "--bootstrap", &pulsar_url]);
            Ok(Child::output("firn-loadgen", &mut produce).ok())
        })?;
        let (place, environment) = Default::default();
        Ok(Self {
            child,
            directory,
            is_jvm: true,
            address,
            pulsar_url,
            start_up: started.elapsed(),
            security: None,
            place,
            environment,
        })
    }

    /// Stops firn cleanly, and starts it on the same data with empty caches and these flags.
    pub fn restart(&mut self, rig: &Rig, flags: &[&str]) -> Result<()> {
        self.child.signal(Signal::TERM)?;
        self.child.finish()?;
        self.start_again(rig, flags)
    }

    /// Ends firn by SIGKILL, or else by a signal that must stop it cleanly. Returns its peak resident MiB.
    pub fn stop(&mut self, signal: Signal) -> Result<f64> {
        self.child.check_running()?;
        let mut peak_mib = self.peak_resident_mib()?;
        if signal == Signal::KILL {
            self.child.kill();
            return Ok(peak_mib);
        }
        self.child.signal(signal)?;
        // Stopping takes memory too, and the figure goes with the process.
        wait::until("firn to stop", 2, || {
            let Ok(mib) = self.peak_resident_mib() else { return Ok(Some(())) };
            peak_mib = peak_mib.max(mib);
            Ok(None)
        })?;
        self.child.finish().map(|()| peak_mib)
    }

    /// Kills firn, deletes its data directory, and starts it on one made from `bucket`. Returns the restore's time and
    /// its number of requests.
    pub fn restore(&mut self, rig: &Rig, bucket: &Bucket) -> Result<(Duration, u64)> {
        self.child.kill();
        let data = self.directory.path().join("data");
        fs::remove_dir_all(&data)?;
        rustix::fs::sync();
        let mut command = child::command(&rig.firn, &[]);
        command.args(["restore", "--remote", &bucket.url(), "--data-dir"]).arg(data).envs(bucket.environment());
        bucket.reset_usage();
        let started = Instant::now();
        Child::output("firn restore", &mut command)?;
        let took = (started.elapsed(), bucket.requests_and_bytes().0);
        self.start_again(rig, &[]).map(|()| took)
    }

    pub fn start_again(&mut self, rig: &Rig, flags: &[&str]) -> Result<()> {
        rustix::fs::sync();
        let started = Instant::now();
        self.child = Child::spawn("firn", firn_command(rig, &self.place, &self.environment).args(flags))?;
        self.await_first_record(started)
    }

    fn await_first_record(&mut self, started: Instant) -> Result<()> {
        let mut broker = wait::until("the server to listen", 2, || {
            self.child.check_running()?;
            Ok(self.broker().ok())
        })?;
        let appended = broker.create_topic("first", 1, &[]).and_then(|()| broker.append("first", 1));
        self.start_up = started.elapsed();
        self.child.check_running().and(appended)
    }

    pub fn broker(&self) -> Result<Broker> {
        Broker::connect(self.address, self.security.as_ref())
    }

    pub fn metrics(&self) -> Result<Metrics> {
        Metrics::scrape(self.admin_address())
    }

    pub fn admin_address(&self) -> SocketAddr {
        next_port(self.address)
    }

    /// Of firn.
    pub fn pulsar_address(&self) -> SocketAddr {
        next_port(self.admin_address())
    }

    pub fn meter(&self) -> Result<Meter> {
        Meter::start(self.child.id())
    }

    /// Since the process started.
    pub fn peak_resident_mib(&self) -> Result<f64> {
        cpu::mebibytes(&format!("/proc/{}/status", self.child.id()), "VmHWM")
    }

    /// Sockets included. Fails if the server has ended.
    pub fn open_files(&mut self) -> Result<usize> {
        self.child.check_running()?;
        Ok(fs::read_dir(format!("/proc/{}/fd", self.child.id()))?.count())
    }

    /// What its data directory takes of the disk.
    pub fn disk_mib(&self) -> Result<f64> {
        Ok(allocated_bytes(&self.directory.path().join("data"))? as f64 / MIB as f64)
    }

    /// Takes the server off the processors while others are measured.
    pub fn suspend(&mut self) -> Result<()> {
        self.child.signal(Signal::STOP)
    }

    /// Also lets the timers that fell due meanwhile run out.
    pub fn resume(&mut self) -> Result<()> {
        self.child.signal(Signal::CONT)?;
        wait::pause(Duration::from_millis(if self.is_jvm { 150 } else { 50 }))
    }

    /// Deletes a topic, and waits until its files are gone.
    pub fn delete_topic(&self, topic: &str) -> Result<()> {
        self.broker()?.delete_topic(topic)?;
        let (prefix, data) = (format!("{topic}-"), self.directory.path().join("data"));
        // Kafka keeps its partitions in the data directory itself.
        let folder = Some(data.join("topics")).filter(|topics| topics.is_dir()).unwrap_or(data);
        wait::until(&format!("the files of {topic} to go"), 25, || {
            let mut entries = fs::read_dir(&folder)?.flatten();
            Ok((!entries.any(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))).then_some(()))
        })
    }

    /// Kafka's JVM options, and all that its configuration file sets to something else than Kafka's default.
    pub fn kafka_settings(&self) -> Result<Vec<String>> {
        let file = fs::read_to_string(self.directory.path().join("server.properties"))?;
        let file = file.replace(&*self.directory.path().to_string_lossy(), "DIR");
        let file = file.replace(&format!(":{}", self.address.port()), ":PORT");
        let file = file.replace(&format!(":{}", self.address.port() + 1), ":PORT+1");
        // Of two lines with one key, Kafka takes the later.
        let settings: BTreeMap<&str, &str> = file.lines().filter_map(|line| line.split_once('=')).collect();
        let settings = settings.iter().map(|(key, value)| format!("{key}={value}"));
        let arguments = fs::read_to_string(format!("/proc/{}/cmdline", self.child.id()))?;
        let options = arguments.split('\0').filter(|word| word.starts_with("-X") || word.starts_with("-D"));
        Ok(options.map(str::to_owned).chain(settings.filter(|line| !KAFKA_DEFAULTS.contains(&line.as_str()))).collect())
    }
}

/// The first time, this downloads it for as long as that takes.
fn fetch_peer(name: &str) -> Result<()> {
    let status = Command::new(PEER).args(["classpath", &name.to_lowercase()]).stdout(Stdio::null()).status()?;
    if status.success() {
        Ok(())
    } else {
        Err(format!("cannot fetch {name}, which needs Java 17 or later and Maven").into())
    }
}

fn firn_command(rig: &Rig, place: &[String], environment: &[(&str, String)]) -> Command {
    let mut command = child::command(&rig.firn, &[]);
    command.arg("serve").args(place).envs(environment.iter().cloned());
    // Local copies stay, however full the disk of this machine is.
    command.args(["--set", "disk.eviction.threshold=1"]);
    command
}

/// Leaves out what is deleted while it counts.
fn allocated_bytes(folder: &Path) -> Result<u64> {
    let bytes_of = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => allocated_bytes(&entry.path()).unwrap_or(0),
        metadata => metadata.map_or(0, |metadata| metadata.blocks() * 512),
    };
    Ok(fs::read_dir(folder)?.flatten().map(bytes_of).sum())
}

/// The first of three free ports in a row, below those that the kernel hands to clients.
fn free_ports() -> Result<SocketAddr> {
    let mut candidates = (0..100).map(|_| SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(20_000..30_000))));
    let is_free = |&first: &SocketAddr| {
        [first, next_port(first), next_port(next_port(first))].iter().all(|address| TcpListener::bind(address).is_ok())
    };
    Ok(candidates.find(is_free).ok_or("found no three free ports on loopback")?)
}

fn next_port(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip(), address.port() + 1)
}
