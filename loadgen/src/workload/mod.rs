//! What a run does: a topic, its producers and its readers. docs/loadgen.md explains each key.

mod check;
mod source;
mod text;

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use firn_records::Codec;
use firn_settings::{Millis, Size};
use serde::{Deserialize, Serialize};

pub(crate) use self::check::RATE_MAX;
pub use self::text::Text;
use crate::consumer::DEFAULT_FETCH_BYTES;
use crate::{Shape, Start};

/// The name of the producers in a report, which no group of readers may take.
pub const PRODUCERS_NAME: &str = "producers";
const RANDOM_FETCH_BYTES: Size = Size(16 << 10);
/// As in Pulsar's own clients.
const DEFAULT_PERMITS: u32 = 1000;
const DEFAULT_ACK_INTERVAL: Millis = Millis(100);

/// A description of a run, as in a TOML file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    pub name: String,
    pub warmup: Text<Millis>,
    pub duration: Option<Text<Millis>>,
    pub records: Option<NonZeroU64>,
    pub topic: Topic,
    pub producers: Producers,
    pub readers: BTreeMap<String, Readers>,
}

/// The topic of a workload. Partitions and settings matter only if it has to be created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Topic {
    pub name: Option<String>,
    pub partitions: i32,
    #[serde(deserialize_with = "text::flattened")]
    pub settings: BTreeMap<String, String>,
}

impl Default for Topic {
    fn default() -> Self {
        Self { name: None, partitions: 1, settings: BTreeMap::new() }
    }
}

/// The producers of a workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Producers {
    pub count: u64,
    pub threads: u64,
    /// Records a second, of all together; 0 is flat out.
    pub rate: u64,
    pub record_bytes: Text<Size>,
    pub batch_bytes: Text<Size>,
    /// 0 leaves it to `batch_bytes`.
    pub batch_records: u64,
    pub linger: Text<Millis>,
    pub in_flight: u16,
    pub acks: Text<Acks>,
    pub idempotent: bool,
    pub compression: Compression,
    pub values: Values,
    pub keys: Keys,
    pub key_count: u64,
}

impl Default for Producers {
    fn default() -> Self {
        Shape::default().into()
    }
}

impl Producers {
    /// How many records of `shape` one request holds.
    pub(crate) fn request_records(&self, shape: &Shape) -> u64 {
        match self.batch_records {
            0 => shape.batch_records(),
            records => shape.batch_records().min(records),
        }
    }
}

impl From<Shape> for Producers {
    fn from(shape: Shape) -> Self {
        Self {
            count: 1,
            threads: 1,
            rate: 0,
            record_bytes: Text(shape.record_bytes),
            batch_bytes: Text(shape.batch_bytes),
            batch_records: 0,
            linger: Text(Millis(0)),
            in_flight: shape.in_flight.into(),
            acks: Text(Acks::All),
            idempotent: true,
            compression: Compression::None,
            values: Values::Incompressible,
            keys: Keys::None,
            key_count: 10_000,
        }
    }
}

/// Who acknowledges a request. The numbers are Kafka's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    All = -1,
    None = 0,
    Leader = 1,
}

impl FromStr for Acks {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "all" | "-1" => Ok(Self::All),
            "0" => Ok(Self::None),
            "1" => Ok(Self::Leader),
            _ => Err("expected all, 1 or 0"),
        }
    }
}

impl fmt::Display for Acks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::All { f.write_str("all") } else { (*self as i16).fmt(f) }
    }
}

/// How batches are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl From<Compression> for Codec {
    fn from(compression: Compression) -> Self {
        match compression {
            Compression::None => Self::None,
            Compression::Gzip => Self::Gzip,
            Compression::Snappy => Self::Snappy,
            Compression::Lz4 => Self::Lz4,
            Compression::Zstd => Self::Zstd,
        }
    }
}

/// Whether values shrink under compression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Values {
    Incompressible,
    Compressible,
}

/// How keys are drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Keys {
    None,
    Uniform,
    Zipfian,
}

/// What a group of clients does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Produce,
    Tail,
    CatchUp,
    Random,
}

/// The type of a Pulsar subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sharing {
    Exclusive,
    Failover,
    Shared,
    KeyShared,
}

/// One group of readers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Readers {
    /// `None` takes the kind from the group's name.
    pub kind: Option<Kind>,
    pub count: u64,
    pub topic: Option<String>,
    pub fetch_bytes: Option<Text<Size>>,
    pub from: Option<Text<Start>>,
    pub to: Option<u64>,
    pub bytes: Option<Text<Size>>,
    pub mb_per_second: Option<f64>,
    pub repeat: Option<bool>,
    pub reads: Option<NonZeroU64>,
    pub rate: Option<u64>,
    pub subscription: Option<Sharing>,
    pub permits: Option<u32>,
    pub ack_interval: Option<Text<Millis>>,
}

impl Default for Readers {
    fn default() -> Self {
        Self {
            kind: None,
            count: 1,
            topic: None,
            fetch_bytes: None,
            from: None,
            to: None,
            bytes: None,
            mb_per_second: None,
            repeat: None,
            reads: None,
            rate: None,
            subscription: None,
            permits: None,
            ack_interval: None,
        }
    }
}

impl Readers {
    fn kind(&self, name: &str) -> Option<Kind> {
        let named = match name {
            "tail" => Some(Kind::Tail),
            "catch-up" => Some(Kind::CatchUp),
            "random" => Some(Kind::Random),
            _ => None,
        };
        self.kind.or(named).filter(|kind| *kind != Kind::Produce)
    }

    pub(crate) fn fetch_bytes(&self, kind: Kind) -> Size {
        let default = if kind == Kind::Random { RANDOM_FETCH_BYTES } else { DEFAULT_FETCH_BYTES };
        self.fetch_bytes.map_or(default, |bytes| *bytes)
    }

    /// No offset below this is read.
    pub(crate) fn first_offset(&self) -> u64 {
        if let Some(Start::Offset(offset)) = self.from.as_deref() { *offset } else { 0 }
    }

    pub(crate) fn sharing(&self) -> Sharing {
        self.subscription.unwrap_or(Sharing::Shared)
    }

    pub(crate) fn permits(&self) -> u32 {
        self.permits.unwrap_or(DEFAULT_PERMITS)
    }

    pub(crate) fn ack_interval(&self) -> std::time::Duration {
        self.ack_interval.map_or(DEFAULT_ACK_INTERVAL, |interval| *interval).duration()
    }

    /// `None` is flat out.
    pub(crate) fn mb_per_second(&self) -> Option<f64> {
        self.mb_per_second.filter(|rate| *rate > 0.0)
    }

    /// `None` is flat out.
    pub(crate) fn jumps_per_second(&self) -> Option<NonZeroU64> {
        self.rate.and_then(NonZeroU64::new)
    }
}

impl Workload {
    /// The groups that have readers.
    pub(crate) fn reader_groups(&self) -> impl Iterator<Item = (&str, Kind, &Readers)> {
        let present = self.readers.iter().filter(|(_, readers)| readers.count > 0);
        present.filter_map(|(name, readers)| Some((name.as_str(), readers.kind(name)?, readers)))
    }

    /// The limit on the measured part's length, if it has one.
    pub(crate) fn time_limit(&self) -> Option<std::time::Duration> {
        const DEFAULT: Millis = Millis(10_000);
        let ends_by_itself = |(_, kind, readers): (_, Kind, &Readers)| match kind {
            Kind::CatchUp => readers.repeat != Some(true),
            _ => readers.reads.is_some(),
        };
        let ends = self.records.is_some() || (self.producers.count == 0 && self.reader_groups().all(ends_by_itself));
        self.duration.map(|duration| *duration).or((!ends).then_some(DEFAULT)).map(Millis::duration)
    }

    /// The text of a file that describes this workload.
    pub fn to_toml(&self) -> Result<String, crate::Error> {
        toml::to_string(self)
            .map_err(|error| crate::Error::CannotRun(format!("cannot write the workload as TOML: {error}")))
    }
}
