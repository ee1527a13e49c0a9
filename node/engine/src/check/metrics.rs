//! How a check's outcome reaches an operator who did not ask for it: metrics, and a line in the log.

use firn_check::{CheckError, Kind, Tier};
use firn_io::wall_ms;
use firn_metrics::{Gauge, Registry};

use super::{CheckRun, Outcome};

const DEPTHS: [&str; 2] = ["shallow", "deep"];

/// Each depth has its own, so that a shallow check does not silence what a deep one has found.
pub(super) struct CheckMetrics([OfDepth; 2]);

struct OfDepth {
    findings: Vec<((Tier, Kind), Gauge)>,
    unchecked: Gauge,
    completed: Gauge,
}

impl CheckMetrics {
    pub fn new(registry: &Registry) -> Self {
        Self(DEPTHS.map(|depth| {
            let findings = |(tier, kind): (Tier, Kind)| {
                let labels = [("depth", depth), ("tier", tier.name()), ("kind", kind.name())];
                ((tier, kind), registry.gauge("firn_check_findings", "What the last whole check found.", &labels))
            };
            let gauge = |name, help| registry.gauge(name, help, &[("depth", depth)]);
            OfDepth {
                findings: Tier::ALL.into_iter().flat_map(|tier| Kind::ALL.map(|kind| findings((tier, kind)))).collect(),
                unchecked: gauge("firn_check_unchecked", "Things that the last whole check could not look at."),
                completed: gauge(
                    "firn_check_completed_timestamp_seconds",
                    "When a whole check last ended with nothing unchecked. 0 if none has since the start.",
                ),
            }
        }))
    }

    pub fn record(&self, run: &CheckRun, outcome: &Outcome) {
        log(run, outcome);
        if !run.scope.has_all_topics() || run.scope.tier.is_some() {
            return;
        }
        let gauges = &self.0[usize::from(run.scope.is_deep)];
        let Ok(report) = outcome else { return gauges.unchecked.set(1) };
        let (counts, is_complete) = (report.counts(), report.unchecked.is_empty());
        for (key, gauge) in &gauges.findings {
            let count = counts.get(key).map_or(0, |count| *count as i64);
            // What could not be looked at has not gone away.
            gauge.set(if is_complete { count } else { count.max(gauge.get()) });
        }
        gauges.unchecked.set(report.unchecked_count() as i64);
        if is_complete {
            gauges.completed.set(wall_ms() / 1000);
        }
    }
}

fn log(run: &CheckRun, outcome: &Outcome) {
    let (depth, partitions) = (DEPTHS[usize::from(run.scope.is_deep)], run.tally.partitions);
    let extent = format!("partitions: {partitions}, time: {:.1?}", run.elapsed);
    match outcome {
        Ok(report) if report.is_clean() => tracing::info!("a {depth} check found nothing wrong ({extent})"),
        Ok(report) => tracing::warn!(
            "a {depth} check is not clean (findings: {}, unchecked: {}, {extent}): `firn check --admin URL --last` \
             shows why",
            report.counts().values().sum::<u64>(),
            report.unchecked_count()
        ),
        Err(CheckError::Stopped(_)) => {}
        Err(error) => tracing::warn!("a {depth} check could not be made: {error}"),
    }
}
