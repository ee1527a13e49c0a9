//! The two clients, and one metered run of a producer.

use std::fmt::Display;
use std::process::Command;
use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::child::{self, Child};
use super::security::Security;
use super::{Rig, Server, Spent, wait};
use crate::Result;

/// For the writes that a server makes after its last acknowledgement.
const AFTERMATH: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Client {
    Loadgen,
    FranzGo,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Workload {
    /// That of the load generator's built-in.
    pub name: &'static str,
    pub partitions: i32,
    pub record_bytes: u64,
    pub connections: u32,
    /// Records a second, or 0 for flat out.
    pub rate: u32,
    pub is_one_at_a_time: bool,
    /// It is measured for this many times the usual length.
    pub stretch: u64,
}

impl Workload {
    pub const BULK: Self = Self {
        name: "bulk",
        partitions: 8,
        record_bytes: 1024,
        connections: 1,
        rate: 0,
        is_one_at_a_time: false,
        stretch: 1,
    };
    pub const SMALL: Self = Self {
        name: "small",
        partitions: 16,
        record_bytes: 100,
        connections: 32,
        is_one_at_a_time: true,
        ..Self::BULK
    };
    pub const STEADY: Self = Self { name: "steady", partitions: 16, rate: 5000, ..Self::BULK };
    pub const WIDE: Self = Self { name: "wide", partitions: 1000, ..Self::STEADY };
    pub const SHARED_BATCHED: Self = Self { name: "shared-batched", partitions: 1, ..Self::BULK };
    pub const SHARED_UNBATCHED: Self = Self { name: "shared-unbatched", ..Self::SHARED_BATCHED };

    /// Whether the workload of this name speaks Pulsar's protocol, and has consumers.
    pub fn is_shared(name: &str) -> bool {
        [Self::SHARED_BATCHED.name, Self::SHARED_UNBATCHED.name].contains(&name)
    }
}

/// One run of a producer against a server.
#[derive(Clone, Debug, Serialize)]
pub struct Run {
    #[serde(flatten)]
    pub seen: Seen,
    /// Of values alone, so that it means the same for every client and batch size.
    pub mb_per_second: f64,
    /// By the server's offsets, or by what consumers verified. Like the processor time, this includes the lead-in.
    pub appended_records: u64,
    pub cpu: Spent,
    pub peak_resident_mib: f64,
}

/// What a client reports of the measured part.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Seen {
    pub records_per_second: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub p999_ms: f64,
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl Run {
    /// Produces to a topic that exists.
    pub fn measure(rig: &Rig, server: &Server, client: Client, workload: Workload, topic: &str) -> Result<Self> {
        let mut broker = server.broker()?;
        let earlier_records = broker.records(topic, workload.partitions)?;
        rustix::fs::sync();
        let mut meter = server.meter()?;
        let seen = match client {
            Client::Loadgen => Loadgen::timed(rig, server, workload, topic, &[]).run()?.seen()?,
            Client::FranzGo => franz_go(rig, server, workload, topic)?,
        };
        wait::pause(AFTERMATH)?;
        meter.sync();
        let cpu = meter.stop()?;

        let appended_records = broker.records(topic, workload.partitions)? - earlier_records;
        let claimed_records = seen.records_per_second * rig.effort.measured().as_secs_f64() * workload.stretch as f64;
        if appended_records == 0 || (appended_records as f64) < claimed_records {
            return Err(
                format!("the client claims {claimed_records:.0} records, and {appended_records} arrived").into()
            );
        }
        let mb_per_second = seen.records_per_second * workload.record_bytes as f64 / 1e6;
        Ok(Self { seen, mb_per_second, appended_records, cpu, peak_resident_mib: server.peak_resident_mib()? })
    }

    /// The load generator succeeds only if every record came once, and the server then shows no backlog.
    pub fn measure_shared(rig: &Rig, server: &Server, workload: Workload, topic: &str) -> Result<Self> {
        rustix::fs::sync();
        let mut meter = server.meter()?;
        let report = Loadgen::timed(rig, server, workload, topic, &[]).run()?;
        wait::pause(AFTERMATH)?;
        meter.sync();
        let (cpu, seen) = (meter.stop()?, report.seen()?);
        let appended_records = report.group("workers")?.total_records;
        let mb_per_second = seen.records_per_second * workload.record_bytes as f64 / 1e6;
        Ok(Self { seen, mb_per_second, appended_records, cpu, peak_resident_mib: server.peak_resident_mib()? })
    }

    pub fn cpu_us_per_record(&self) -> f64 {
        self.cpu.server_seconds() * 1e6 / self.appended_records as f64
    }
}

impl Display for Run {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Seen { records_per_second, p50_ms, p99_ms, .. } = self.seen;
        let (mb_per_second, cpu_us, mib) = (self.mb_per_second, self.cpu_us_per_record(), self.peak_resident_mib);
        write!(formatter, "{records_per_second:.0}/s, {mb_per_second:.0} MB/s, {cpu_us:.2} µs a record, ")?;
        write!(formatter, "p50 {p50_ms:.2} ms, p99 {p99_ms:.2} ms, {mib:.0} MiB")?;
        if self.cpu.compiler_seconds > 0.0 {
            write!(formatter, ", {:.0}% compiling", self.cpu.compiler_share() * 100.0)?;
        }
        Ok(())
    }
}

fn franz_go(rig: &Rig, server: &Server, workload: Workload, topic: &str) -> Result<Seen> {
    let mut command = child::command(&rig.franz_go, &[]);
    command.args([
        format!("-bootstrap={}", server.address),
        format!("-topic={topic}"),
        format!("-partitions={}", workload.partitions),
        format!("-connections={}", workload.connections),
        format!("-record-bytes={}", workload.record_bytes),
        format!("-rate={}", workload.rate),
        format!("-one-at-a-time={}", workload.is_one_at_a_time),
        format!("-warm-up={}ms", rig.effort.lead_in_ms),
        format!("-duration={}ms", rig.effort.measured_ms * workload.stretch),
    ]);
    Ok(serde_json::from_str(&Child::output("franz-go", &mut command)?)?)
}

/// A call of `firn-loadgen run`.
pub struct Loadgen(Command);

impl Loadgen {
    /// A built-in workload on a topic that exists, confined to `cores` unless that is empty.
    pub fn new(rig: &Rig, server: &Server, built_in: &str, topic: &str, cores: &[usize]) -> Self {
        let mut command = child::command(&rig.loadgen, cores);
        let bootstrap =
            if Workload::is_shared(built_in) { server.pulsar_url.clone() } else { server.address.to_string() };
        command.args(["run", built_in, "--json", "--quiet", "--bootstrap", &bootstrap]);
        command.args(server.security.iter().flat_map(Security::loadgen_flags));
        Self(command).set("topic.name", topic)
    }

    /// A producer, for the usual lead-in and length.
    pub fn timed(rig: &Rig, server: &Server, workload: Workload, topic: &str, cores: &[usize]) -> Self {
        Self::new(rig, server, workload.name, topic, cores)
            .set("producers.count", workload.connections)
            .set("producers.record_bytes", workload.record_bytes)
            .set("producers.rate", workload.rate)
            .set("warmup", format!("{}ms", rig.effort.lead_in_ms))
            .set("duration", format!("{}ms", rig.effort.measured_ms * workload.stretch))
    }

    /// Writes `records` of 1 KiB as fast as they go.
    pub fn fill(rig: &Rig, server: &Server, topic: &str, records: u64) -> Self {
        // The built-in's own duration would cut a slow node's log short.
        Self::new(rig, server, "bulk", topic, &[]).set("warmup", "0s").set("duration", "1h").set("records", records)
    }

    pub fn set(mut self, key: &str, value: impl Display) -> Self {
        self.0.arg("--set").arg(format!("{key}={value}"));
        self
    }

    pub fn run(mut self) -> Result<Report> {
        let json = Child::output("firn-loadgen", &mut self.0)?;
        Ok(serde_json::from_str(&json).map_err(|error| format!("cannot read firn-loadgen's report: {error}"))?)
    }
}

/// The part of the load generator's JSON that is used.
#[derive(Deserialize)]
pub struct Report {
    groups: Vec<Group>,
    pub generator: Generator,
    warnings: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub struct Group {
    name: String,
    records_per_second: f64,
    pub mb_per_second: f64,
    total_records: u64,
    pub total_bytes: u64,
    latency: Option<Latency>,
}

#[derive(Clone, Copy, Deserialize)]
struct Latency {
    p50_ms: f64,
    p99_ms: f64,
    p99_9_ms: f64,
}

#[derive(Deserialize)]
pub struct Generator {
    pub busiest_thread_share: f64,
    pub send_delay_p99_ms: Option<f64>,
}

impl Report {
    pub fn group(&self, name: &str) -> Result<&Group> {
        Ok(self.groups.iter().find(|group| group.name == name).ok_or_else(|| format!("the report lacks {name}"))?)
    }

    pub fn seen(&self) -> Result<Seen> {
        let &Group { records_per_second, latency, .. } = self.group("producers")?;
        let Latency { p50_ms, p99_ms, p99_9_ms } = latency.ok_or("no record was acknowledged")?;
        Ok(Seen { records_per_second, p50_ms, p99_ms, p999_ms: p99_9_ms, warnings: self.warnings.clone() })
    }
}
