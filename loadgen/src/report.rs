//! The report of `produce`, `consume` and `tiers`, and the latencies that every report holds.

use std::fmt;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::meter::Tally;

/// What a latency sample spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Span {
    /// From when a record was due until it was acknowledged.
    DueToAck,
    /// From when a record was made until it was acknowledged. With no rate there is no due time.
    SendToAck,
    /// From when a record was due, or made if there is no rate, until the socket took it. For `acks=0`.
    DueToSend,
    /// From when a record was due until a reader had it.
    DueToRead,
    /// From sending a fetch until the last byte of a reply that holds records.
    Fetch,
    /// From when a jump to an offset was due until the last byte of the first reply that holds records.
    FirstRecord,
}

impl Span {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::DueToAck => "due to ack",
            Self::SendToAck => "send to ack",
            Self::DueToRead => "due to read",
            Self::DueToSend => "due to send",
            Self::FirstRecord => "first record",
            Self::Fetch => "one fetch",
        }
    }
}

/// A summary of latencies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub samples: u64,
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub p99_9_ms: f64,
    pub p99_99_ms: f64,
    pub max_ms: f64,
}

impl Latency {
    pub(crate) fn of(latencies_ns: &Histogram<u64>) -> Option<Self> {
        let ms = |percentile| ms_at(latencies_ns, percentile);
        (!latencies_ns.is_empty()).then(|| Self {
            samples: latencies_ns.len(),
            mean_ms: latencies_ns.mean().round() / 1e6,
            p50_ms: ms(50.0),
            p90_ms: ms(90.0),
            p99_ms: ms(99.0),
            p99_9_ms: ms(99.9),
            p99_99_ms: ms(99.99),
            max_ms: ms(100.0),
        })
    }
}

pub fn ms_at(latencies_ns: &Histogram<u64>, percentile: f64) -> f64 {
    latencies_ns.value_at_percentile(percentile) as f64 / 1e6
}

/// One measurement.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// A name for programs. It claims no more than the label does.
    pub id: &'static str,
    pub label: String,
    pub span: Span,
    pub samples: u64,
    /// `None` without samples.
    pub latency: Option<Latency>,
    pub records: u64,
    /// Of whole record batches.
    pub bytes: u64,
    pub seconds: f64,
    /// In millions of bytes.
    pub mb_per_second: f64,
    /// How often the client had to reconnect or ask again.
    pub retries: u64,
    /// The part of `bytes`, from 0 to 1, that the broker's own counters put where the run meant it to be.
    pub verified_share: Option<f64>,
}

impl Row {
    pub(crate) fn new(id: &'static str, label: impl Into<String>, span: Span, tally: &Tally) -> Self {
        let seconds = tally.elapsed.as_secs_f64();
        Self {
            id,
            label: label.into(),
            span,
            samples: tally.latencies_ns.len(),
            latency: Latency::of(&tally.latencies_ns),
            records: tally.records,
            bytes: tally.bytes,
            seconds,
            mb_per_second: if seconds > 0.0 { tally.bytes as f64 / 1e6 / seconds } else { 0.0 },
            retries: tally.retries,
            verified_share: None,
        }
    }

    /// At a set rate, or as fast as the broker took them.
    pub(crate) fn of_appends(is_paced: bool, tally: &Tally) -> Self {
        match is_paced {
            true => Self::new("append", "appends, paced", Span::DueToAck, tally),
            false => Self::new("fill", "appends, flat out", Span::SendToAck, tally),
        }
    }
}

/// The result of `produce`, `consume` or `tiers`. `Display` gives the table.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub topic: String,
    pub rows: Vec<Row>,
    /// What a reader of the table needs to know.
    pub notes: Vec<String>,
}

impl Report {
    /// False if the broker's counters contradict what any row was meant to measure. That row has been relabelled.
    pub fn passed(&self) -> bool {
        self.rows.iter().all(|row| row.verified_share.is_none_or(|share| share >= 1.0))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.rows.iter().map(|row| row.label.len()).max().unwrap_or(0);
        write!(f, "{:width$}  {:11}", "", "latency of")?;
        for heading in ["p50 ms", "p99 ms", "p99.9 ms", "max ms", "MB/s", "samples"] {
            write!(f, " {heading:>8}")?;
        }
        if self.rows.iter().any(|row| row.verified_share.is_some()) {
            write!(f, " verified")?;
        }
        for row in &self.rows {
            write!(f, "\n{:width$}  {:11}", row.label, row.span.name())?;
            match row.latency {
                Some(Latency { p50_ms, p99_ms, p99_9_ms, max_ms, .. }) => {
                    write!(f, " {p50_ms:8.2} {p99_ms:8.2} {p99_9_ms:8.2} {max_ms:8.2}")?;
                }
                None => write!(f, "{}", "        -".repeat(4))?,
            }
            write!(f, " {:8.1} {:8}", row.mb_per_second, row.samples)?;
            if let Some(share) = row.verified_share {
                // Rounded down, so that 100% means every byte.
                write!(f, " {:7.1}%", (share * 1000.0).floor() / 10.0)?;
            }
        }
        writeln!(f)?;
        for note in &self.notes {
            write!(f, "\n{note}")?;
        }
        for row in self.rows.iter().filter(|row| row.retries > 0) {
            write!(f, "\nRetries during {}: {}.", row.label, row.retries)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_table_shows_percentiles_and_never_rounds_a_share_up() {
        let mut tally = Tally { bytes: 50_000_000, elapsed: Duration::from_secs(2), ..Tally::default() };
        for (ms, count) in [(1, 900), (2, 95), (3, 4), (4, 1)] {
            tally.sample(Duration::from_millis(ms), count * 10 + 1);
        }
        let row = Row { verified_share: Some(0.99999), ..Row::new("reads", "reads", Span::Fetch, &tally) };
        let report = Report { topic: "t".to_owned(), rows: vec![row], notes: Vec::new() };
        let table = report.to_string();
        let cells: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().skip(3).collect();
        assert_eq!(cells, ["1.00", "2.00", "4.00", "4.00", "25.0", "10004", "99.9%"]);
        assert!(!report.passed());
    }

    #[test]
    fn a_row_without_samples_claims_no_latency() {
        assert_eq!(Row::new("reads", "reads", Span::Fetch, &Tally::default()).latency, None);
    }
}
