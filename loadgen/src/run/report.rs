//! What a run of a workload measured. docs/loadgen.md explains each field.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::meter::Second;
use crate::report::{Latency, Span, ms_at};
use crate::workload::{Kind, Workload};

/// Points of the percentile curve for each further nine.
const CURVE_POINTS_PER_DECADE: u32 = 20;

/// The result of `run`. `Display` gives the table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunReport {
    pub name: String,
    pub topic: String,
    pub partitions: usize,
    pub bootstrap: String,
    pub workload: Workload,
    pub started_unix_ms: u64,
    pub warmup_seconds: f64,
    /// The length of the measured part.
    pub seconds: f64,
    /// The producers first, if there are any.
    pub groups: Vec<Group>,
    pub generator: Generator,
    pub warnings: Vec<String>,
}

impl RunReport {
    /// The group of this name: `producers`, or one of the workload's readers.
    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }
}

/// The producers, or one group of readers. Figures are of the measured part, except totals and the series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub kind: Kind,
    pub count: u64,
    pub span: Span,
    pub records: u64,
    /// Of whole record batches.
    pub bytes: u64,
    pub seconds: f64,
    /// With the warm-up.
    pub total_records: u64,
    pub total_bytes: u64,
    pub records_per_second: f64,
    pub mb_per_second: f64,
    pub target_records_per_second: Option<f64>,
    pub target_mb_per_second: Option<f64>,
    /// `None` if no rate was asked for.
    pub sustained: Option<bool>,
    pub retries: u64,
    pub latency: Option<Latency>,
    pub curve: Vec<CurvePoint>,
    pub series: Vec<SeriesPoint>,
}

/// The latency at one percentile.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CurvePoint {
    pub percentile: f64,
    pub ms: f64,
}

impl CurvePoint {
    /// Evenly spaced on a logarithmic tail axis, as far as the samples reach, and then the maximum.
    pub(crate) fn curve(latencies_ns: &Histogram<u64>) -> Vec<Self> {
        let one_in = (0..).map(|step| 10_f64.powf(f64::from(step) / f64::from(CURVE_POINTS_PER_DECADE)));
        let reached = one_in.take_while(|one_in| *one_in <= latencies_ns.len() as f64);
        let percentiles =
            reached.map(|one_in| 100.0 - 100.0 / one_in).chain((!latencies_ns.is_empty()).then_some(100.0));
        percentiles.map(|percentile| Self { percentile, ms: ms_at(latencies_ns, percentile) }).collect()
    }
}

/// What was completed in one second, counted from the start of the warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeriesPoint {
    pub second: u64,
    pub records: u64,
    pub bytes: u64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub max_ms: Option<f64>,
}

impl SeriesPoint {
    pub(crate) fn new(second: u64, counted: &Second) -> Self {
        let latencies_ns = counted.latencies_ns();
        let ms = |percentile| (!latencies_ns.is_empty()).then(|| ms_at(&latencies_ns, percentile));
        Self {
            second,
            records: counted.records,
            bytes: counted.bytes,
            p50_ms: ms(50.0),
            p99_ms: ms(99.0),
            max_ms: ms(100.0),
        }
    }
}

/// What the load generator itself cost, warm-up included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Generator {
    pub cpu_seconds: f64,
    /// Of one core, from 0 to 1.
    pub busiest_thread_share: f64,
    /// How late paced sends left, not counting any wait for the broker.
    pub send_delay_p99_ms: Option<f64>,
    pub bottleneck: bool,
}
