//! The `compare` command: sets the reports of runs side by side, with each figure's ratio to the first run's.

use std::collections::BTreeSet;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::output::table::{FIGURE_NAMES, Table, figure, write_page};
use crate::{Error, RunReport, Workload};

/// The result of `compare`. `Display` gives the table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub labels: Vec<String>,
    pub rows: Vec<ComparedRow>,
    pub warnings: Vec<String>,
    pub runs: Vec<RunReport>,
}

/// One figure of one group, in each run that has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ComparedRow {
    pub group: String,
    pub figure: String,
    pub values: Vec<Option<f64>>,
    /// Each value over the first.
    pub ratios: Vec<Option<f64>>,
}

impl Comparison {
    /// Compares runs, each with its label.
    pub fn new(runs: impl IntoIterator<Item = (String, RunReport)>) -> Self {
        let (labels, runs): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
        let mut comparison = Self { labels, rows: Vec::new(), warnings: Vec::new(), runs };
        comparison.rows =
            comparison.group_names().into_iter().flat_map(|name| rows_of(name, &comparison.runs)).collect();
        let load = |run: &RunReport| {
            let Workload { producers, readers, .. } = run.workload.clone();
            (run.partitions, producers, readers)
        };
        for (label, run) in comparison.labels.iter().zip(&comparison.runs) {
            if load(run) != load(&comparison.runs[0]) {
                let first = &comparison.labels[0];
                comparison.warnings.push(format!("{label} had other partitions, producers or readers than {first}."));
            }
            comparison.warnings.extend(run.warnings.iter().map(|warning| format!("{label}: {warning}")));
        }
        comparison
    }

    /// Compares the JSON reports of runs. A label is the file's stem, or its directory for a `report.json`.
    pub(crate) fn of_files(paths: &[PathBuf]) -> Result<Self, Error> {
        let short = |path: &PathBuf| {
            let directory = path.parent().and_then(Path::file_name).filter(|_| path.ends_with("report.json"));
            directory.or(path.file_stem()).unwrap_or_default().to_string_lossy().into_owned()
        };
        let are_distinct = paths.iter().map(short).collect::<BTreeSet<_>>().len() == paths.len();
        let label = |path: &PathBuf| if are_distinct { short(path) } else { path.display().to_string() };
        let runs: Result<Vec<_>, Error> = paths.iter().map(|path| Ok((label(path), read(path)?))).collect();
        Ok(Self::new(runs?))
    }

    /// In the order in which they first appear.
    pub(crate) fn group_names(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        self.runs
            .iter()
            .flat_map(|run| &run.groups)
            .map(|group| group.name.as_str())
            .filter(|name| seen.insert(*name))
            .collect()
    }

    pub(crate) fn explanation(&self) -> String {
        format!("Each ratio is to {}.", self.labels.first().map_or("the first run", String::as_str))
    }

    pub(crate) fn table(&self) -> Table {
        let mut headings = vec!["", ""];
        for (index, label) in self.labels.iter().enumerate() {
            headings.push(label);
            headings.extend((index > 0).then_some("ratio"));
        }
        let mut table = Table::new(&headings, 2);
        for compared in &self.rows {
            let mut row = vec![compared.group.clone(), compared.figure.clone()];
            for (index, (value, ratio)) in compared.values.iter().zip(&compared.ratios).enumerate() {
                row.push(figure(*value));
                row.extend((index > 0).then(|| figure(*ratio) + if ratio.is_some() { "x" } else { "" }));
            }
            table.rows.push(row);
        }
        table
    }
}

fn rows_of(group: &str, runs: &[RunReport]) -> Vec<ComparedRow> {
    let row = |(index, name): (usize, &str)| {
        let values: Vec<_> = runs.iter().map(|run| run.group(group)?.figures()[index]).collect();
        let ratios = values.iter().map(|value| Some((*value)? / values[0].filter(|first| *first > 0.0)?)).collect();
        ComparedRow { group: group.to_owned(), figure: name.to_owned(), values, ratios }
    };
    FIGURE_NAMES.into_iter().enumerate().map(row).collect()
}

fn read(path: &Path) -> Result<RunReport, Error> {
    let text = fs::read_to_string(path).map_err(|error| Error::CannotRun(format!("cannot read {path:?}: {error}")))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| Error::CannotRun(format!("{path:?} is not the JSON report of `firn-loadgen run`: {error}")))
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_page(f, &self.explanation(), &self.table(), &[], &self.warnings)
    }
}
