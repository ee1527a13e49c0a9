//! Which tables and plots the HTML report of each command shows.

use super::page::Page;
use super::plot::{Line, Plot, Scale};
use super::table::{Table, grouped};
use crate::{Comparison, Group, Latency, Outcome, RunReport, SeriesPoint, Step, SweepReport};

const LATENCY_AXIS: (Scale, &str) = (Scale::Log, "latency, ms");
const THROUGHPUT_AXIS: (Scale, &str) = (Scale::Linear, "MB/s");

impl RunReport {
    /// A page of tables and plots that needs no other file.
    pub fn html(&self) -> String {
        let mut page = Page::new(&self.name);
        page.notes(&[self.setting()]);
        page.warnings(&self.warnings);
        page.table(&self.table());
        page.notes(&self.notes());
        let groups: Vec<_> = self.groups.iter().map(|group| (group.name.clone(), Some(group))).collect();
        page.heading("All groups");
        page.plots([percentiles(&groups), throughput(&groups, self.warmup_seconds)]);
        page.heading("Latency in each second");
        page.plots(self.groups.iter().map(|group| {
            let lines = vec![
                series("p50", Some(group), |point| point.p50_ms),
                series("p99", Some(group), |point| point.p99_ms),
                series("max", Some(group), |point| point.max_ms),
            ];
            over_time(format!("{}: {}", group.name, group.span.name()), LATENCY_AXIS, lines, self.warmup_seconds)
        }));
        list_workload(&mut page, "Workload", self);
        page.finish()
    }
}

impl SweepReport {
    /// A page of tables and plots that needs no other file.
    pub fn html(&self) -> String {
        let mut page = Page::new(&format!("Sweep of {}", self.name));
        page.notes(&[self.conclusion()]);
        page.warnings(&self.warnings);
        page.table(&self.table());
        let Some(first) = self.steps.first() else { return page.finish() };
        for Group { name, span, .. } in &first.report.groups {
            let line = |label: &str, value: &dyn Fn(&Group) -> Option<f64>| {
                let point = |step: &Step| Some((step.records_per_second as f64, value(step.report.group(name)?)?));
                Line { name: label.to_owned(), points: self.steps.iter().filter_map(point).collect() }
            };
            let latency = |label, ms: fn(Latency) -> f64| line(label, &|group| group.latency.map(ms));
            let latencies = vec![
                latency("p50", |all| all.p50_ms),
                latency("p99", |all| all.p99_ms),
                latency("p99.9", |all| all.p99_9_ms),
            ];
            let mut rates = vec![line("reached", &|group| Some(group.records_per_second))];
            rates.push(line("offered", &|group| group.target_records_per_second));
            let label = |step: &Step| format!("{}/s", grouped(step.records_per_second));
            let groups: Vec<_> = self.notable_steps().map(|step| (label(step), step.report.group(name))).collect();
            page.heading(&format!("{name}: {}", span.name()));
            page.plots([
                self.by_rate("Latency by rate", LATENCY_AXIS, latencies),
                self.by_rate("Throughput by rate", (Scale::Log, "records/s"), rates),
                percentiles(&groups),
                p99_over_time(&groups, first.report.warmup_seconds),
            ]);
        }
        list_workload(&mut page, "Workload of the first step", &first.report);
        page.finish()
    }

    /// The first and last, and those on either side of the knee. More lines could not be told apart.
    fn notable_steps(&self) -> impl Iterator<Item = &Step> {
        let failed = self.steps.iter().take_while(|step| step.outcome == Outcome::Held).count();
        let notable = [0, failed / 2, failed.saturating_sub(1), failed, self.steps.len() - 1];
        self.steps.iter().enumerate().filter(move |(index, _)| notable.contains(index)).map(|(_, step)| step)
    }

    fn by_rate(&self, title: &str, y: (Scale, &'static str), lines: Vec<Line>) -> Plot {
        let shaded = self.knee_records_per_second.map(|knee| (knee as f64..f64::MAX, "beyond the knee"));
        Plot { title: title.to_owned(), x: (Scale::Log, "offered records/s"), y, lines, shaded }
    }
}

impl Comparison {
    /// A page of tables and plots that needs no other file.
    pub fn html(&self) -> String {
        let mut page = Page::new(&self.labels.join(" against "));
        let runs = || self.labels.iter().zip(&self.runs);
        page.notes(&runs().map(|(label, run)| format!("{label}: {}, {}", run.name, run.setting())).collect::<Vec<_>>());
        page.warnings(&self.warnings);
        page.notes(&[self.explanation()]);
        let shared_warmup_seconds = self.runs.iter().map(|run| run.warmup_seconds).reduce(f64::min).unwrap_or(0.0);
        for name in self.group_names() {
            let groups: Vec<_> = runs().map(|(label, run)| (label.clone(), run.group(name))).collect();
            page.heading(name);
            let mut table = self.table();
            table.rows.retain(|row| row[0].is_empty() || row[0] == name);
            table.rows.iter_mut().for_each(|row| drop(row.remove(0)));
            page.table(&Table { word_columns: 1, ..table });
            page.plots([
                percentiles(&groups),
                p99_over_time(&groups, shared_warmup_seconds),
                throughput(&groups, shared_warmup_seconds),
            ]);
        }
        runs().for_each(|(label, run)| list_workload(&mut page, &format!("Workload of {label}"), run));
        page.finish()
    }
}

/// Groups with the names of their lines. One that is absent keeps its place, and so the others keep their colours.
type Groups<'a> = [(String, Option<&'a Group>)];

fn percentiles(groups: &Groups) -> Plot {
    let line = |(name, group): &(String, Option<&Group>)| {
        // The maximum is the slowest one of all the samples.
        let samples = group.and_then(|group| group.latency).map_or(1.0, |latency| latency.samples as f64);
        let curve = group.iter().flat_map(|group| &group.curve);
        Line {
            name: name.clone(),
            points: curve.map(|point| (samples.min(100.0 / (100.0 - point.percentile)), point.ms)).collect(),
        }
    };
    let (title, lines) = ("Latency by percentile".to_owned(), groups.iter().map(line).collect());
    Plot { title, x: (Scale::Tail, "percentile"), y: LATENCY_AXIS, lines, shaded: None }
}

fn throughput(groups: &Groups, warmup_seconds: f64) -> Plot {
    let line = |(name, group): &(String, Option<&Group>)| {
        let mut line = series(name, *group, |point| Some(point.bytes as f64 / 1e6));
        // A last second that is cut short would look like a collapse.
        let end_seconds = warmup_seconds + group.map_or(0.0, |group| group.seconds);
        line.points.pop_if(|(middle, _)| *middle > 1.0 && *middle + 0.4 > end_seconds);
        line
    };
    over_time(
        "Throughput in each second".to_owned(),
        THROUGHPUT_AXIS,
        groups.iter().map(line).collect(),
        warmup_seconds,
    )
}

fn p99_over_time(groups: &Groups, warmup_seconds: f64) -> Plot {
    let lines = groups.iter().map(|(name, group)| series(name, *group, |point| point.p99_ms)).collect();
    over_time("p99 in each second".to_owned(), LATENCY_AXIS, lines, warmup_seconds)
}

/// Each point stands in the middle of its second.
fn series(name: &str, group: Option<&Group>, value: fn(&SeriesPoint) -> Option<f64>) -> Line {
    let mut seconds = group.map_or(&[][..], |group| &group.series);
    // The few records that end just after the last whole second say nothing, unless they were slow.
    if let [.., before, last] = seconds
        && last.records < before.records / 10
        && last.max_ms <= before.max_ms
    {
        seconds = &seconds[..seconds.len() - 1];
    }
    Line {
        name: name.to_owned(),
        points: seconds.iter().filter_map(|point| Some((point.second as f64 + 0.5, value(point)?))).collect(),
    }
}

fn over_time(title: String, y: (Scale, &'static str), lines: Vec<Line>, warmup_seconds: f64) -> Plot {
    let shaded = (warmup_seconds > 0.0).then_some((0.0..warmup_seconds, "warm-up"));
    Plot { title, x: (Scale::Linear, "seconds"), y, lines, shaded }
}

fn list_workload(page: &mut Page, summary: &str, report: &RunReport) {
    page.listing(summary, &report.workload.to_toml().unwrap_or_else(|error| error.to_string()));
}
