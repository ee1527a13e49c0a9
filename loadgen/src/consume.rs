//! The `consume` command.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use firn_settings::{Millis, Size};

use crate::client::{Cluster, Landmark};
use crate::consumer::{Consumer, DEFAULT_FETCH_BYTES, Reading, check_fetch_bytes};
use crate::error::require;
use crate::meter::{Clock, Meter, Tally};
use crate::output::table::plural;
use crate::report::{Row, Span};
use crate::signals::Signals;
use crate::{Error, Progress, Report, Target, pulsar};

/// Where in each partition to begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    Offset(u64),
}

impl FromStr for Start {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            offset => offset.parse().map(Self::Offset).map_err(|_| "expected earliest, latest or an offset"),
        }
    }
}

impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Earliest => f.write_str("earliest"),
            Self::Latest => f.write_str("latest"),
            Self::Offset(offset) => offset.fmt(f),
        }
    }
}

/// What to read. With neither `records` nor `duration`, the run ends where the topic ended when it began.
#[derive(Clone, Debug, clap::Args)]
pub struct ConsumeOptions {
    /// The topic, which holds only records of firn-loadgen
    #[arg(long)]
    pub topic: String,
    /// earliest, an offset, or latest, which measures from when each record was due
    #[arg(long, default_value = "earliest", value_name = "START")]
    pub from: Start,
    /// Wait for this many records, and fail if they do not come [default: read to the present end]
    #[arg(long, value_name = "N")]
    pub records: Option<NonZeroU64>,
    /// Keep reading for this long
    #[arg(long, value_name = "TIME", conflicts_with = "records")]
    pub duration: Option<Millis>,
    /// The most that one fetch asks of one partition
    #[arg(long, default_value_t = DEFAULT_FETCH_BYTES, value_name = "SIZE")]
    pub fetch_bytes: Size,
}

/// Reads and verifies every partition of a topic.
pub fn consume(target: &Target, options: &ConsumeOptions, progress: Progress) -> Result<Report, Error> {
    let ConsumeOptions { ref topic, from, records, duration, fetch_bytes } = *options;
    check_fetch_bytes(fetch_bytes)?;
    let follows = records.is_some() || duration.is_some();
    require(follows || from != Start::Latest, "--from latest needs --records or --duration")?;
    if target.is_pulsar() {
        let tally = pulsar::consume(target, options, || progress.step("Consuming", records.map(NonZeroU64::get)))?;
        return Ok(report(options, Span::DueToRead, &tally));
    }

    let mut cluster = Cluster::connect(target)?;
    if !cluster.has_topic(topic)? {
        return Err(Error::CannotRun(format!("there is no topic {topic:?}; `firn-loadgen produce` creates one")));
    }
    let (firsts, ends) = (cluster.offsets(topic, Landmark::Start)?, cluster.offsets(topic, Landmark::End)?);
    let mut ranges = Vec::new();
    for (partition, (first, end)) in firsts.into_iter().zip(ends).enumerate() {
        let start = match from {
            Start::Earliest => first,
            Start::Latest => end,
            Start::Offset(offset) => offset,
        };
        let complaint = format!("partition {partition} can be read from offsets {first} to {end}, not from {start}");
        require((first..=end).contains(&start), &complaint)?;
        ranges.push((partition, start..if follows { u64::MAX } else { end }));
    }

    let records = records.map(NonZeroU64::get);
    let expected = if follows { records } else { Some(ranges.iter().map(|(_, range)| range.end - range.start).sum()) };
    let span = if from == Start::Latest { Span::DueToRead } else { Span::Fetch };
    let bar = progress.step("Consuming", expected);
    let mut meter = Meter::new(Clock::starting_now());
    let deadline = duration.map(|duration| meter.clock.start + duration.duration());
    let reading = Reading { records, deadline, ..Reading::new(topic, ranges, fetch_bytes, span) };
    Consumer::new(reading, &mut meter, &Signals::default()).run(&mut cluster, &bar)?;
    Ok(report(options, span, &meter.measured))
}

fn report(options: &ConsumeOptions, span: Span, tally: &Tally) -> Report {
    let row = match options.from {
        Start::Latest => Row::new("tail", "tail reads", span, tally),
        _ => Row::new("read", "reads (source unknown)", span, tally),
    };
    let note = format!("Read and verified {} record{} in {:.2} s.", row.records, plural(row.records), row.seconds);
    Report { topic: options.topic.clone(), rows: vec![row], notes: vec![note] }
}
