//! A data directory, and the nodes that are started on it.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use firn_sim_bucket::SimBucket;
use tempfile::TempDir;

use super::{Child, Client, PATIENCE, eventually, firn, require, scratch};

/// A small footprint, upkeep that does not keep a test waiting, and local copies that stay however full the disk is.
const SETTINGS: [&str; 7] = [
    "shard.stall.ms=1h",
    "disk.eviction.threshold=1",
    "journal.file.bytes=1MiB",
    "journal.checkpoint.bytes=4MiB",
    "disk.reserve.bytes=1MiB",
    "offload.part.bytes=5MiB",
    "log.retention.check.interval.ms=20",
];

pub struct Home {
    pub directory: TempDir,
    flags: BTreeMap<&'static str, String>,
    environment: Vec<(&'static str, String)>,
}

impl Home {
    /// With the default bucket, a folder in the data directory.
    pub fn new() -> Self {
        let ports = ["--kafka-listen", "--pulsar-listen", "--admin-listen"].map(|flag| (flag, "127.0.0.1:0"));
        let flags = ports.into_iter().chain([("--memory", "128MiB")]);
        let flags = flags.map(|(flag, value)| (flag, value.to_owned())).collect();
        Self { directory: scratch(), flags, environment: Vec::new() }
    }

    pub fn on(bucket: &SimBucket, prefix: &str) -> Self {
        let mut home = Self::beside(bucket);
        home.flag("--remote", bucket.url(prefix));
        home
    }

    /// With access to the bucket, but no flag that names it.
    pub fn beside(bucket: &SimBucket) -> Self {
        Self { environment: bucket.environment(), ..Self::new() }
    }

    pub fn data_dir(&self) -> PathBuf {
        self.directory.path().join("firn-data")
    }

    /// Holds for every later start.
    pub fn flag(&mut self, flag: &'static str, value: impl ToString) -> &mut Self {
        self.flags.insert(flag, value.to_string());
        self
    }

    /// Sets a variable for every later start, or with `None` removes it.
    pub fn variable(&mut self, name: &'static str, value: Option<&str>) -> &mut Self {
        self.environment.retain(|(known, _)| *known != name);
        self.environment.extend(value.map(|value| (name, value.to_owned())));
        self
    }

    /// As many as the machine has cores for.
    pub fn shards(&mut self, count: usize) -> &mut Self {
        let cores: Vec<String> = firn_io::host::allowed_cores().iter().take(count).map(usize::to_string).collect();
        self.flag("--cores", cores.join(","))
    }

    pub fn command(&self, settings: &[&str]) -> Command {
        let mut command = firn("serve");
        command.current_dir(&self.directory).envs(self.environment.iter().cloned());
        command.args(self.flags.iter().flat_map(|(flag, value)| [*flag, value]));
        command.args(SETTINGS.iter().chain(settings).flat_map(|setting| ["--set", setting]));
        command
    }

    pub fn spawn(&self) -> Child {
        Child::spawn(&mut self.command(&[]))
    }

    #[track_caller]
    pub fn start(&self) -> Node {
        self.start_with(&[])
    }

    #[track_caller]
    pub fn start_with(&self, settings: &[&str]) -> Node {
        let mut child = Child::spawn(&mut self.command(settings));
        let (kafka, pulsar) = (child.word_after("Kafka on "), child.word_after("Pulsar on "));
        Node { kafka, pulsar, admin: child.word_after("and admin on "), admin_headers: String::new(), child }
    }
}

/// A node that serves. Dropping it is `kill -9`.
pub struct Node {
    pub child: Child,
    pub kafka: String,
    pub pulsar: String,
    pub admin: String,
    /// Whole lines, sent with each request for metrics.
    pub admin_headers: String,
}

impl Node {
    pub fn client(&self) -> Client {
        Client::connect(&self.kafka)
    }

    /// Waits until this many Kafka connections have been closed for the reason.
    #[track_caller]
    pub fn await_closes(&self, reason: &str, count: u64) {
        let series = format!("firn_kafka_closes_total{{reason=\"{reason}\"}}");
        eventually(|| require(self.metric(&series) == count, &series));
    }

    /// The value of one series, such as `name{label="value"}`.
    pub fn metric(&self, series: &str) -> u64 {
        let (_, page) = http(&self.admin, &format!("GET /metrics HTTP/1.1\r\n{}\r\n", self.admin_headers));
        let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("{series} is not in\n{page}")).parse().unwrap()
    }
}

/// The status and the body.
pub fn get(address: &str, path: &str) -> (u16, String) {
    http(address, &format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
}

pub fn http(address: &str, request: &str) -> (u16, String) {
    let (head, body) = head_and_body(address, request);
    (head.split(' ').nth(1).unwrap().parse().unwrap(), String::from_utf8(body).unwrap())
}

pub fn head_and_body(address: &str, request: &str) -> (String, Vec<u8>) {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    // A server that refuses a request in mid-stream resets the connection after its reply.
    let mut reply = Vec::new();
    let _ = socket.write_all(request.as_bytes());
    let _ = socket.read_to_end(&mut reply);
    let end = reply.windows(4).position(|bytes| bytes == b"\r\n\r\n").expect("an HTTP reply");
    (String::from_utf8_lossy(&reply[..end]).into_owned(), reply[end + 4..].to_vec())
}
