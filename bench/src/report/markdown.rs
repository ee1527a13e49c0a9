//! The tables.

use std::collections::BTreeSet;

use super::series::quantity;
use super::{Limit, Measure, Results, Row, Section, Series, Trial, Verdict, figure};
use crate::options::name_of;

const SECTIONS: [(Section, &str); 7] = [
    (Section::Producers, "Producers"),
    (Section::Subscriptions, "Shared subscriptions"),
    (Section::Footprint, "Memory, start-up and idling"),
    (Section::Reads, "Reads"),
    (Section::Growth, "Growth"),
    (Section::Checks, "Checks"),
    (Section::Soak, "Soak"),
];

/// Above this share of a core, other processes may have changed a run's result.
const DISTURBING_CORES: f64 = 0.05;
const COLD_JVM_PERCENT: f64 = 5.0;

impl Results {
    pub fn markdown(&self) -> String {
        let mut parts = Vec::new();
        for (section, title) in SECTIONS {
            let rows: Vec<&Row> = self.rows.iter().filter(|row| row.section == section).collect();
            let header = ["row", "compared with", "target", "measured", "spread", "ratio", "holds"];
            parts.extend(table(title, header, rows.iter().map(|row| cells(row))));
            parts.extend(list(
                rows.iter().filter(|row| !row.note.is_empty()).map(|row| format!("{}: {}", row.name, row.note)),
            ));
        }
        let header = [
            "workload",
            "client",
            "server",
            "records/s",
            "MB/s",
            "CPU a record, µs",
            "in kernel threads",
            "compiling",
            "p50, ms",
            "p99, ms",
            "p99.9, ms",
            "client's cores",
        ];
        parts.extend(table("Every server", header, self.trials.iter().map(trial_cells)));
        parts.extend(list(self.trials.iter().flat_map(remarks)));

        let mut machine: Vec<[String; 2]> =
            self.machine.iter().map(|(name, value)| [name.to_string(), value.clone()]).collect();
        for (name, series) in self.fio.iter().flat_map(|fio| [("write", &fio.write), ("read", &fio.read)]) {
            machine.push([format!("fio, sequential {name}"), format!("{series} ({})", series.spread())]);
        }
        parts.extend(table("Machine", ["what", "value"], machine.into_iter()));
        parts.extend(self.settings_of_kafka());
        parts.push(self.summary());
        parts.join("\n\n") + "\n"
    }

    fn settings_of_kafka(&self) -> Option<String> {
        let mut servers = self.kafka_settings.iter();
        let (first, common) = servers.next()?;
        let mut text =
            format!("### What is not Kafka's default\n\n{}:\n\n```text\n{}\n```", first.label(), common.join("\n"));
        for (server, settings) in servers {
            let own: Vec<&str> = settings.iter().filter(|line| !common.contains(line)).map(String::as_str).collect();
            text += &format!("\n\n{}: also `{}`.", server.label(), own.join("`, `"));
        }
        Some(text)
    }

    fn summary(&self) -> String {
        let count = |verdict| self.rows.iter().filter(|row| row.verdict == verdict).count();
        let (held, missed, failed) = (count(Verdict::Holds), count(Verdict::Misses), count(Verdict::Failed));
        let ending = if self.is_interrupted { "was interrupted after" } else { "took" };
        let (minutes, seconds) = (self.seconds / 60, self.seconds % 60);
        format!(
            "Targets held: {held}. Missed: {missed}. Rows that failed: {failed}. The run {ending} {minutes}:{seconds:02}."
        )
    }
}

fn cells(row: &Row) -> [String; 7] {
    let unit = row.measured.unit;
    let target = row.target.as_ref().map(|(limit, reason)| {
        let limit = match *limit {
            Limit::AtMost(value) => format!("≤ {}", quantity(value, unit)),
            Limit::Under(value) => format!("< {}", quantity(value, unit)),
            Limit::AtLeast(value) => format!("≥ {}", quantity(value, unit)),
        };
        if reason.is_empty() { limit } else { format!("{limit} ({reason})") }
    });
    let verdict = match row.verdict {
        Verdict::Holds => "yes",
        Verdict::Misses => "**no**",
        Verdict::Failed => "**failed**",
        Verdict::NotJudged => "",
    };
    [
        row.name.clone(),
        row.reference.as_ref().map(|(name, series)| format!("{name}: {series}")).unwrap_or_default(),
        target.unwrap_or_default(),
        if row.value.is_nan() { String::new() } else { quantity(row.value, unit) },
        row.measured.spread(),
        row.ratio().map(|ratio| format!("{}×", figure(ratio))).unwrap_or_default(),
        verdict.to_owned(),
    ]
}

fn trial_cells(trial: &Trial) -> [String; 12] {
    let cell = |series: Series| match series.samples.len() {
        0 => "failed".to_owned(),
        _ => quantity(series.median(), ""),
    };
    let with_spread = |measure| match trial.series(measure) {
        series if series.samples.len() > 1 => format!("{} ({})", figure(series.median()), series.spread()),
        series => cell(series),
    };
    let percent =
        |share: Series| if share.median() > 0.0 { format!("{:.0}%", share.median() * 100.0) } else { String::new() };
    let spent = || trial.runs.iter().map(|run| run.cpu);
    [
        trial.workload.to_owned(),
        name_of(trial.client),
        trial.server.label().to_owned(),
        with_spread(Measure::RECORD_RATE),
        cell(trial.series(Measure::BYTE_RATE)),
        with_spread(Measure::CPU),
        percent(Series::of("", spent().map(|cpu| cpu.kernel_seconds / cpu.server_seconds()))),
        percent(Series::of("", spent().map(|cpu| cpu.compiler_share()))),
        cell(trial.series(Measure::P50)),
        with_spread(Measure::P99),
        cell(trial.series(Measure::P999)),
        cell(Series::of("", spent().map(|cpu| cpu.client_seconds / cpu.wall_seconds))),
    ]
}

/// What a reader should know before trusting a trial's figures.
fn remarks(trial: &Trial) -> Vec<String> {
    let mut remarks: BTreeSet<String> = trial.failure.iter().cloned().collect();
    // A client words its warnings anew for each run, so those of one run stand for all.
    let warned = trial.runs.iter().filter(|run| !run.seen.warnings.is_empty());
    if let Some(run) = warned.clone().next() {
        remarks.insert(format!("in {} of {} runs: {}", warned.count(), trial.runs.len(), run.seen.warnings.join(" ")));
    }
    let bystanders = Series::of("", trial.runs.iter().map(|run| run.cpu.bystander_seconds / run.cpu.wall_seconds));
    if bystanders.highest() > DISTURBING_CORES {
        remarks.insert(format!("other processes used {} cores during a run", figure(bystanders.highest())));
    }
    let compiling = Series::of("%", trial.runs.iter().map(|run| 100.0 * run.cpu.compiler_share()));
    if compiling.median() > COLD_JVM_PERCENT {
        remarks.insert(format!("the JVM still spent {compiling} of its CPU on compiling, which flatters firn"));
    }
    let name = format!("{}, {}, {}", trial.workload, name_of(trial.client), trial.server.label());
    remarks.into_iter().map(|remark| format!("{name}: {remark}")).collect()
}

fn table<const N: usize>(title: &str, header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Option<String> {
    let line = |cells: [String; N]| format!("| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    let body: Vec<String> = rows.map(line).collect();
    let head = format!("### {title}\n\n{}\n{}|", line(header.map(str::to_owned)), "|---".repeat(N));
    (!body.is_empty()).then(|| format!("{head}\n{}", body.join("\n")))
}

fn list(items: impl Iterator<Item = String>) -> Option<String> {
    let lines: Vec<String> = items.map(|item| format!("- {item}")).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_shows_its_target_its_spread_and_that_it_misses() {
        let row = Row::new(Section::Reads, "a|b", Series::of("ms", [3.0, 4.0, 9.0]))
            .beside("Kafka", Series::of("ms", [5.0]))
            .target(Limit::AtMost(2.5), "half");
        let rows = vec![row, Row::failed(Section::Growth, "shards", "it broke")];
        let text = Results { rows, ..Results::default() }.markdown();
        assert!(
            text.contains("| a\\|b | Kafka: 5.00 ms | ≤ 2.50 ms (half) | 4.00 ms | 3.00 to 9.00 | 0.800× | **no** |")
        );
        assert!(text.contains("| **failed** |\n\n- shards: it broke"), "{text}");
        assert!(text.contains("Targets held: 0. Missed: 1. Rows that failed: 1."));
    }
}
