//! The command line, and how much work each mode does.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use serde::Serialize;

use crate::rig::{Client, Contender};

/// Runs firn side by side with Kafka, Pulsar and the bare device. Exits with 1 if a row misses its target or fails.
#[derive(Parser)]
pub struct Options {
    /// Fewer, shorter and smaller runs, which show little of the spread
    #[arg(long)]
    pub quick: bool,
    /// The rows to measure [default: all but busy-check and soak]
    #[arg(long, value_name = "ROW,...", value_delimiter = ',')]
    pub only: Vec<Part>,
    /// The servers of the first seven rows [default: all, and with --quick all but kafka-sync]
    #[arg(long, value_name = "SERVER,...", value_delimiter = ',')]
    pub servers: Vec<Contender>,
    /// The clients of the first four rows
    #[arg(long, value_name = "CLIENT,...", value_delimiter = ',', default_value = "loadgen,franz-go")]
    pub clients: Vec<Client>,
    /// How often each measurement is taken [default: 3, and with --quick 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    pub repetitions: Option<u8>,
    /// How long each run of a producer is measured; `bulk` then needs more disk [default: 2.5, and with --quick 1.5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=20))]
    pub seconds: Option<u8>,
    /// The firn binary [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    pub firn: Option<PathBuf>,
    /// The firn-loadgen binary [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    pub loadgen: Option<PathBuf>,
    /// The binary of bench/franz-go [default: firn-bench-franz-go beside this program]
    #[arg(long, value_name = "PATH")]
    pub franz_go: Option<PathBuf>,
    /// Where the throwaway data goes, and so which disk is measured
    #[arg(long, value_name = "DIR", default_value = "/var/tmp")]
    pub data_dir: PathBuf,
    /// Where the tables, plots and results.json go
    #[arg(long, value_name = "DIR", default_value = "bench-results")]
    pub output: PathBuf,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub enum Part {
    Bulk,
    Small,
    Steady,
    Wide,
    StartUp,
    SharedBatched,
    SharedUnbatched,
    Cold,
    FirstRecord,
    Encrypted,
    Stalls,
    Crowd,
    DeepCheck,
    Isolation,
    Local,
    Tls,
    Idle,
    Shards,
    Partitions,
    Segments,
    BusyCheck,
    Soak,
}

/// The name of a choice, as the command line spells it.
pub fn name_of(choice: impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

#[derive(Clone, Copy, Serialize)]
pub struct Effort {
    pub repetitions: usize,
    /// Of each run of a client: load that is not measured, and then load that is.
    pub lead_in_ms: u64,
    pub measured_ms: u64,
    /// The longest that Kafka is warmed before the first row, and then on each workload.
    pub first_warming_seconds: u64,
    pub warming_seconds: u64,
    pub cold_mib: u64,
    pub local_mib: u64,
    /// The smaller of the two histories that are compared. The other is ten times as long.
    pub remote_segments: u64,
    pub busy_seconds: u64,
    /// How often the node of the soak is started, and how long it then runs.
    pub soak_lives: u64,
    pub soak_life_seconds: u64,
}

impl Effort {
    const FULL: Self = Self {
        repetitions: 3,
        lead_in_ms: 500,
        measured_ms: 2500,
        first_warming_seconds: 30,
        warming_seconds: 18,
        cold_mib: 1536,
        local_mib: 2048,
        remote_segments: 10_000,
        busy_seconds: 600,
        soak_lives: 5,
        soak_life_seconds: 360,
    };
    const QUICK: Self = Self {
        repetitions: 1,
        lead_in_ms: 500,
        measured_ms: 1500,
        first_warming_seconds: 16,
        warming_seconds: 4,
        cold_mib: 768,
        local_mib: 768,
        remote_segments: 200,
        busy_seconds: 20,
        soak_lives: 3,
        soak_life_seconds: 24,
    };

    pub fn measured(&self) -> Duration {
        Duration::from_millis(self.measured_ms)
    }
}

impl Options {
    pub fn effort(&self) -> Effort {
        let effort = if self.quick { Effort::QUICK } else { Effort::FULL };
        Effort {
            repetitions: self.repetitions.map_or(effort.repetitions, usize::from),
            measured_ms: self.seconds.map_or(effort.measured_ms, |seconds| 1000 * u64::from(seconds)),
            ..effort
        }
    }

    pub fn wants(&self, part: Part) -> bool {
        (self.only.is_empty() && !matches!(part, Part::BusyCheck | Part::Soak)) || self.only.contains(&part)
    }

    pub fn contenders(&self) -> Vec<Contender> {
        let is_wanted = |contender: &Contender| match self.servers.as_slice() {
            [] => !self.quick || *contender != Contender::KafkaSync,
            chosen => chosen.contains(contender),
        };
        Contender::value_variants().iter().copied().filter(is_wanted).collect()
    }
}
