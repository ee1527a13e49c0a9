//! The `sweep` command: runs a workload at rising rates, and finds the highest that the broker takes in its stride.

use std::fmt;
use std::num::NonZeroU64;

use firn_settings::Millis;
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::output::table::{FIGURE_NAMES, Table, figure, grouped, write_page};
use crate::run::{new_topic_name, record};
use crate::workload::RATE_MAX;
use crate::{Error, Kind, Progress, RunReport, Target, Workload};

/// Without a limit of the user's, a p99 may be this many times the median p99 of the rates that held.
const P99_GROWTH_MAX: f64 = 10.0;
/// A very quick broker grows that much from scheduling alone, far from any overload.
const P99_LIMIT_MS_MIN: f64 = 25.0;

/// Which rates to try.
#[derive(Clone, Debug, clap::Args)]
pub struct SweepOptions {
    /// The first rate, in records a second
    #[arg(long, default_value = "1000", value_name = "N")]
    pub from: NonZeroU64,
    /// The highest rate to try
    #[arg(long, default_value_t = RATE_MAX, value_name = "N", hide_default_value = true)]
    pub to: u64,
    /// Each rate is this many times the last
    #[arg(long, default_value_t = 2.0, value_name = "X")]
    pub factor: f64,
    /// How often to halve the gap between the last rate that held and the first that did not
    #[arg(long, default_value_t = 2, value_name = "N")]
    pub refine: u8,
    /// The highest p99 at which a rate holds [default: 10 times the median p99 of the rates that held, and at least 25ms]
    #[arg(long, value_name = "TIME")]
    pub p99_limit: Option<Millis>,
}

/// The result of `sweep`. `Display` gives the table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweepReport {
    pub name: String,
    /// By rising rate.
    pub steps: Vec<Step>,
    /// The highest rate that held. `None` if all did, or none.
    pub knee_records_per_second: Option<u64>,
    pub warnings: Vec<String>,
}

/// The last run at one rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub records_per_second: u64,
    pub outcome: Outcome,
    pub report: RunReport,
}

/// How the broker took a rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Held,
    NotSustained,
    TooSlow,
}

/// Runs `workload` once or twice at each rate, on one topic.
pub fn sweep(
    target: &Target,
    workload: &Workload,
    options: &SweepOptions,
    progress: Progress,
) -> Result<SweepReport, Error> {
    require(workload.producers.count > 0, "a sweep needs a workload with producers")?;
    require((1.01..=100.0).contains(&options.factor), "--factor must be from 1.01 to 100")?;
    require((options.from.get()..=RATE_MAX).contains(&options.to), "--to must be from --from to 1000000000")?;
    let mut each = workload.clone();
    each.topic.name.get_or_insert_with(new_topic_name);
    let mut steps: Vec<Step> = Vec::new();
    let knee = search(options, |rate| {
        (each.producers.rate, each.name) = (rate, format!("{} at {}/s", workload.name, grouped(rate)));
        let limit_ms = options
            .p99_limit
            .map_or_else(|| P99_LIMIT_MS_MIN.max(usual_p99_ms(&steps) * P99_GROWTH_MAX), |limit| limit.0 as f64);
        let attempt = || record(target, &each, progress).map(|run| Step::new(rate, run.report, limit_ms));
        // One pause of the broker or of the machine is not a knee.
        let step = attempt().and_then(|step| if step.outcome == Outcome::Held { Ok(step) } else { attempt() })?;
        let held = step.outcome == Outcome::Held;
        steps.push(step);
        Ok(held)
    })?;
    steps.sort_by_key(|step| step.records_per_second);
    let first_failure = steps.iter().find(|step| step.outcome != Outcome::Held);
    let warnings = first_failure.filter(|step| step.report.generator.bottleneck).map(|step| {
        format!(
            "The load generator was a bottleneck at {}/s, so the broker's knee may be higher.",
            grouped(step.records_per_second)
        )
    });
    Ok(SweepReport {
        name: workload.name.clone(),
        knee_records_per_second: knee,
        warnings: Vec::from_iter(warnings),
        steps,
    })
}

/// The highest rate that `holds`, if there is one and a higher one does not.
fn search(options: &SweepOptions, mut holds: impl FnMut(u64) -> Result<bool, Error>) -> Result<Option<u64>, Error> {
    let (mut highest_held, mut high) = (None, options.from.get());
    while holds(high)? {
        if high >= options.to {
            return Ok(None);
        }
        (highest_held, high) =
            (Some(high), ((high as f64 * options.factor).round() as u64).clamp(high + 1, options.to));
    }
    let Some(mut low) = highest_held else { return Ok(None) };
    for _ in 0..options.refine {
        match low.midpoint(high) {
            middle if middle == low => break,
            middle if holds(middle)? => low = middle,
            middle => high = middle,
        }
    }
    Ok(Some(low))
}

fn usual_p99_ms(steps: &[Step]) -> f64 {
    let mut held: Vec<_> =
        steps.iter().filter(|step| step.outcome == Outcome::Held).map(|step| p99_ms(&step.report)).collect();
    held.sort_by(f64::total_cmp);
    held.get(held.len() / 2).copied().unwrap_or(f64::INFINITY)
}

/// The worst of the producers and those who follow them.
fn p99_ms(report: &RunReport) -> f64 {
    let groups = report.groups.iter().filter(|group| matches!(group.kind, Kind::Produce | Kind::Tail));
    groups.filter_map(|group| group.latency).map(|latency| latency.p99_ms).fold(0.0, f64::max)
}

impl Step {
    fn new(records_per_second: u64, report: RunReport, p99_limit_ms: f64) -> Self {
        let outcome = match report.groups[0].sustained {
            Some(false) => Outcome::NotSustained,
            _ if p99_ms(&report) > p99_limit_ms => Outcome::TooSlow,
            _ => Outcome::Held,
        };
        Self { records_per_second, outcome, report }
    }
}

impl SweepReport {
    pub(crate) fn conclusion(&self) -> String {
        match (self.knee_records_per_second, self.steps.last().map(|step| step.outcome)) {
            (Some(knee), _) => format!("The knee is at {} records/s.", grouped(knee)),
            (None, Some(Outcome::Held)) => "Every rate held, so the knee is above --to.".to_owned(),
            (None, _) => "The first rate did not hold, so the knee is below --from.".to_owned(),
        }
    }

    pub(crate) fn table(&self) -> Table {
        let headings = [&["outcome", "latency of", "offered/s"], &FIGURE_NAMES[..], &["generator"]].concat();
        let mut table = Table::new(&headings, 2);
        for Step { records_per_second, outcome, report } in &self.steps {
            let outcome = match outcome {
                Outcome::Held if Some(*records_per_second) == self.knee_records_per_second => "held: the knee",
                Outcome::Held => "held",
                Outcome::NotSustained => "not sustained",
                Outcome::TooSlow => "p99 too high",
            };
            let mark = if report.generator.bottleneck { "bottleneck, " } else { "" };
            for group in report.groups.iter().filter(|group| matches!(group.kind, Kind::Produce | Kind::Tail)) {
                let mut row = vec![outcome.to_owned(), group.span.name().to_owned(), grouped(*records_per_second)];
                row.extend(group.figures().map(figure));
                row.push(format!("{mark}{:.0}%", report.generator.busiest_thread_share * 100.0));
                table.rows.push(row);
            }
        }
        table
    }
}

impl fmt::Display for SweepReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_page(f, &format!("Sweep of {}", self.name), &self.table(), &[self.conclusion()], &self.warnings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tried(capacity: u64, to: u64) -> (Option<u64>, Vec<u64>) {
        let options = SweepOptions { from: NonZeroU64::new(100).unwrap(), to, factor: 2.0, refine: 2, p99_limit: None };
        let mut rates = Vec::new();
        let knee = search(&options, |rate| {
            rates.push(rate);
            Ok(rate <= capacity)
        });
        (knee.unwrap(), rates)
    }

    #[test]
    fn the_search_rises_and_then_closes_in_on_the_knee() {
        assert_eq!(tried(550, RATE_MAX), (Some(500), vec![100, 200, 400, 800, 600, 500]));
    }

    #[test]
    fn a_knee_outside_the_range_is_not_claimed() {
        assert_eq!(tried(550, 300), (None, vec![100, 200, 300]));
        assert_eq!(tried(50, 300), (None, vec![100]));
    }
}
