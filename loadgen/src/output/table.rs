//! Cells of text, which the terminal and the HTML report both show.

use std::fmt;

use crate::{Group, Kind, RunReport};

/// What [`Group::figures`] are.
pub const FIGURE_NAMES: [&str; 6] = ["records/s", "MB/s", "p50 ms", "p99 ms", "p99.9 ms", "max ms"];

/// The first row holds the headings.
pub struct Table {
    pub rows: Vec<Vec<String>>,
    /// How many columns, from the left, hold words rather than numbers.
    pub word_columns: usize,
}

impl Table {
    pub fn new(headings: &[&str], word_columns: usize) -> Self {
        Self { rows: vec![headings.iter().map(|heading| (*heading).to_owned()).collect()], word_columns }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.rows[0].len()).map(width).collect();
        for row in &self.rows {
            let pad = |(column, (cell, &width)): (usize, (&String, &usize))| match column < self.word_columns {
                true => format!("{cell:width$}"),
                false => format!("{cell:>width$}"),
            };
            let cells: Vec<_> = row.iter().zip(&widths).enumerate().map(pad).collect();
            writeln!(f, "{}", printable(cells.join("  ").trim_end()))?;
        }
        Ok(())
    }
}

/// Keeps a name from a file from steering the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// At least three significant digits, down to a thousandth; a dash for none.
pub fn figure(value: impl Into<Option<f64>>) -> String {
    match value.into() {
        None => "-".to_owned(),
        Some(value) if value >= 100.0 => grouped(value.round() as u64),
        Some(value) if value >= 10.0 => format!("{value:.1}"),
        Some(value) if value >= 1.0 => format!("{value:.2}"),
        Some(value) => format!("{value:.3}"),
    }
}

/// With commas between thousands.
pub fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

/// The ending of a noun that follows `count`.
pub fn plural(count: u64) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// A table for the terminal, with what goes above and below it.
pub fn write_page(
    f: &mut fmt::Formatter<'_>,
    heading: &str,
    table: &Table,
    notes: &[String],
    warnings: &[String],
) -> fmt::Result {
    writeln!(f, "{}\n\n{table}", printable(heading))?;
    notes.iter().try_for_each(|note| writeln!(f, "{}", printable(note)))?;
    warnings.iter().try_for_each(|warning| writeln!(f, "Warning: {}", printable(warning)))
}

impl Group {
    pub(crate) fn figures(&self) -> [Option<f64>; FIGURE_NAMES.len()] {
        let latencies = self.latency.map(|each| [each.p50_ms, each.p99_ms, each.p99_9_ms, each.max_ms].map(Some));
        let [p50, p99, p99_9, max] = latencies.unwrap_or_default();
        [Some(self.records_per_second), Some(self.mb_per_second), p50, p99, p99_9, max]
    }
}

impl RunReport {
    pub(crate) fn setting(&self) -> String {
        let Self { topic, partitions, bootstrap, warmup_seconds, seconds, .. } = self;
        let partitions = format!("{} partition{}", grouped(*partitions as u64), plural(*partitions as u64));
        format!("{partitions} of {topic} at {bootstrap}; {seconds:.1} s measured after {warmup_seconds} s of warm-up")
    }

    pub(crate) fn table(&self) -> Table {
        let headings = [&["", "latency of", "count"], &FIGURE_NAMES[..], &["samples"]].concat();
        let mut table = Table::new(&headings, 2);
        for group in &self.groups {
            let mut row = vec![group.name.clone(), group.span.name().to_owned(), grouped(group.count)];
            row.extend(group.figures().map(figure));
            row.push(grouped(group.latency.map_or(0, |latency| latency.samples)));
            table.rows.push(row);
        }
        table
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        let amount = |records: u64, bytes: u64| {
            format!("{} record{} ({} MB)", grouped(records), plural(records), figure(bytes as f64 / 1e6))
        };
        let moved = self.groups.iter().map(|group| {
            let (measured, total) =
                (amount(group.records, group.bytes), amount(group.total_records, group.total_bytes));
            let verb = if group.kind == Kind::Produce { "wrote" } else { "verified" };
            format!("{} {verb} {measured} in the measured part, and {total} in all.", group.name)
        });
        let (cpu_seconds, percent) = (self.generator.cpu_seconds, self.generator.busiest_thread_share * 100.0);
        let cost = format!(
            "The load generator took {cpu_seconds:.2} s of processor time; its busiest thread, {percent:.0}% of a core."
        );
        moved.chain([cost]).collect()
    }
}

impl fmt::Display for RunReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_page(f, &format!("{}: {}", self.name, self.setting()), &self.table(), &self.notes(), &self.warnings)
    }
}
