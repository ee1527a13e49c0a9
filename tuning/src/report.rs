//! What an inspection finds.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use crate::text::printable;

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// `--apply` sets it.
    Advised,
    /// Advised, and only an operator can set it.
    Manual,
    /// Configured for new logins, but not in force for this process.
    Pending,
    /// Worth knowing, with nothing to change.
    Note,
    NotApplicable,
}

/// A value for a kernel file, or the whole text of an ordinary one.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub path: PathBuf,
    pub value: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub id: String,
    pub status: Status,
    pub found: String,
    pub advised: Option<String>,
    pub why: String,
    #[serde(skip)]
    pub(crate) changes: Vec<Change>,
}

impl Row {
    /// A row that is as advised, until [`Self::needing`] or [`Self::manual_if`] says otherwise.
    pub(crate) fn new(id: impl Into<String>, found: impl Into<String>, advised: impl Into<String>, why: &str) -> Self {
        Self { status: Status::Ok, advised: Some(advised.into()), ..Self::note(id, found, why) }
    }

    pub(crate) fn note(id: impl Into<String>, found: impl Into<String>, why: &str) -> Self {
        let (id, found, why) = (id.into(), found.into(), why.to_owned());
        Self { id, status: Status::Note, found, advised: None, why, changes: Vec::new() }
    }

    pub(crate) fn not_applicable(id: impl Into<String>, why: &str) -> Self {
        Self { status: Status::NotApplicable, ..Self::note(id, "not applicable", why) }
    }

    pub(crate) fn needing(mut self, changes: impl IntoIterator<Item = (PathBuf, String)>) -> Self {
        self.changes.extend(changes.into_iter().map(|(path, value)| Change { path, value }));
        if self.changes.is_empty() { self } else { Self { status: Status::Advised, ..self } }
    }

    pub(crate) fn manual_if(self, is_wrong: bool) -> Self {
        if is_wrong { Self { status: Status::Manual, ..self } } else { self }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub data_dir: String,
    /// The shards' cores.
    pub cores: String,
    pub rows: Vec<Row>,
}

impl Report {
    pub fn has_advice(&self) -> bool {
        self.count(Status::Advised) + self.count(Status::Manual) + self.count(Status::Pending) > 0
    }

    pub(crate) fn count(&self, status: Status) -> usize {
        self.rows.iter().filter(|row| row.status == status).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "For data in {} and shards on cores {}:\n", printable(&self.data_dir), self.cores)?;
        for row in &self.rows {
            let label = match row.status {
                Status::Ok => "ok",
                Status::Advised => "ADVISED",
                Status::Manual => "MANUAL",
                Status::Pending => "PENDING",
                Status::Note => "note",
                Status::NotApplicable => "n/a",
            };
            let advised = row.advised.as_ref().map_or(String::new(), |advised| format!("  (advised: {advised})"));
            writeln!(out, "{}", printable(&format!("{label:9}{}: {}{advised}", row.id, row.found)))?;
            writeln!(out, "{:9}  {}", "", printable(&row.why))?;
        }
        let kinds = [
            (Status::Advised, "to set with `firn tune --apply`"),
            (Status::Manual, "to set by hand"),
            (Status::Pending, "waiting for a new login"),
        ];
        let left = kinds.into_iter().filter(|&(status, _)| self.count(status) > 0);
        let left: Vec<String> = left.map(|(status, what)| format!("{} {what}", self.count(status))).collect();
        if left.is_empty() { writeln!(out, "\nNothing is advised.") } else { writeln!(out, "\n{}.", left.join(", ")) }
    }
}
