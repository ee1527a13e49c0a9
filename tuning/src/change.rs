//! Follows the advice, and takes it back.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::checks::{Deployment, inspect};
use crate::error::{TuneError, explain};
use crate::record::{Entry, RECORD, Record, survives_reboot};
use crate::report::{Change, Report, Status};
use crate::system::{System, value_in};
use crate::text::printable;

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Set,
    Restored,
    Removed,
    /// Not touched, for the reason given.
    Left,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub path: PathBuf,
    pub action: Action,
    /// The values, or the cause.
    pub detail: String,
    pub survives_reboot: bool,
}

impl Outcome {
    fn new(path: &Path, outcome: Result<(Action, String), String>) -> Self {
        let (action, detail) = outcome.unwrap_or_else(|cause| (Action::Failed, cause));
        Self { path: path.to_owned(), action, detail, survives_reboot: survives_reboot(path) }
    }
}

/// What [`apply`] or [`revert`] did.
#[derive(Clone, Debug, Serialize)]
pub struct Changes {
    pub changes: Vec<Outcome>,
    /// The host after an apply.
    #[serde(flatten)]
    pub report: Option<Report>,
}

impl Changes {
    /// Nothing failed, and nothing is left to do but to log in again.
    pub fn is_complete(&self) -> bool {
        let left = self.report.as_ref().map_or(0, |after| after.count(Status::Advised) + after.count(Status::Manual));
        left == 0 && self.changes.iter().all(|outcome| outcome.action != Action::Failed)
    }
}

/// Sets what is advised and can be set. Nothing is changed before its old value is durable.
pub fn apply(system: &System, deployment: &Deployment) -> Result<Changes, TuneError> {
    let mut record = Record::open(system)?;
    let wanted = inspect(system, deployment)?.rows.into_iter().flat_map(|row| row.changes);
    let planned: Vec<_> = wanted.map(|change| (read(system, &change.path), change)).collect();
    for (found, change) in &planned {
        if let Ok(found) = found {
            record.expect(&change.path, found.as_deref(), &change.value);
        }
    }
    record.save()?;

    let mut changes = Vec::new();
    for (found, Change { path, value }) in planned {
        let outcome = found.and_then(|found| {
            let written = write(system, &path, Some(&value));
            // The kernel may have rounded the value, and that too is for a revert to undo.
            if let Ok(Some(now)) = read(system, &path)
                && Some(&now) != found.as_ref()
            {
                record.expect(&path, found.as_deref(), &now);
            }
            written.map(|()| (Action::Set, describe(&path, found.as_deref(), Some(&value))))
        });
        changes.push(Outcome::new(&path, outcome));
    }
    record.entries.retain(|entry| read(system, &entry.path).as_ref() != Ok(&entry.original));
    record.save()?;
    Ok(Changes { changes, report: Some(inspect(system, deployment)?) })
}

/// Restores what [`apply`] changed. What fails stays in the record for another try.
pub fn revert(system: &System) -> Result<Changes, TuneError> {
    let mut record = Record::open(system)?;
    let lapsed = |entry: &Entry| Outcome::new(&entry.path, Ok((Action::Left, "a reboot has reset it".to_owned())));
    let mut changes: Vec<Outcome> = record.lapsed.iter().map(lapsed).collect();
    record.entries.retain(|entry| {
        let outcome = restore(system, entry);
        let has_failed = outcome.is_err();
        changes.push(Outcome::new(&entry.path, outcome));
        has_failed
    });
    record.save()?;
    Ok(Changes { changes, report: None })
}

fn restore(system: &System, Entry { path, original, applied }: &Entry) -> Result<(Action, String), String> {
    let reason = match read(system, path)? {
        found if found == *original => "it is already as it was",
        None => "it no longer exists",
        Some(found) if !applied.contains(&found) => "something else has changed it since",
        Some(found) => {
            write(system, path, original.as_deref())?;
            let action = if original.is_some() { Action::Restored } else { Action::Removed };
            return Ok((action, describe(path, Some(&found), original.as_deref())));
        }
    };
    Ok((Action::Left, reason.to_owned()))
}

fn read(system: &System, path: &Path) -> Result<Option<String>, String> {
    let text = system.read(path).map_err(|cause| format!("cannot read it: {}", explain(&cause)))?;
    Ok(if survives_reboot(path) { text } else { text.as_deref().map(value_in) })
}

/// Reads back, as the kernel can accept a value and keep another.
fn write(system: &System, path: &Path, value: Option<&str>) -> Result<(), String> {
    const EIO: i32 = 5;
    let written = match value {
        Some(value) if !survives_reboot(path) => system.set(path, value),
        text => system.store(path, text),
    };
    written.map_err(|cause| match cause.raw_os_error() {
        Some(EIO) if path.starts_with("/proc/irq") => format!("{cause}; the kernel manages this interrupt itself"),
        _ => explain(&cause),
    })?;
    match read(system, path)? {
        now if now.as_deref() == value => Ok(()),
        now => Err(format!("it reads {:?} after writing {:?}", now.unwrap_or_default(), value.unwrap_or_default())),
    }
}

fn describe(path: &Path, before: Option<&str>, after: Option<&str>) -> String {
    match (before, after) {
        (_, None) => "`--apply` had created it".to_owned(),
        (Some(before), Some(after)) if !survives_reboot(path) => format!("{before} -> {after}"),
        (_, Some(text)) => text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("; "),
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(report) = &self.report {
            writeln!(out, "{report}")?;
        }
        for Outcome { path, action, detail, survives_reboot } in &self.changes {
            let label = match action {
                Action::Set => "set",
                Action::Restored => "restored",
                Action::Removed => "removed",
                Action::Left => "left",
                Action::Failed => "FAILED",
            };
            let lasts = match (action, survives_reboot) {
                (Action::Set, false) => " (until the next reboot)",
                (Action::Set, true) => " (from the next login on)",
                _ => "",
            };
            writeln!(out, "{}", printable(&format!("{label:9}{}: {detail}{lasts}", path.display())))?;
        }
        let set = || self.changes.iter().filter(|outcome| outcome.action == Action::Set);
        if set().next().is_some() {
            writeln!(out, "\nThe old values are in {RECORD}; `firn tune --revert` restores them.")?;
        }
        if set().any(|outcome| !outcome.survives_reboot) {
            writeln!(out, "Nothing under /sys or /proc survives a reboot: run `firn tune --apply` at each boot.")?;
        }
        if self.changes.is_empty() {
            writeln!(out, "There was nothing to {}.", if self.report.is_some() { "set" } else { "revert" })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_reads_back_as_another_is_a_failure() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join("choice"), "").unwrap();
        let outcome = write(&System::at(root.path()).unwrap(), Path::new("/choice"), Some("none [bfq]"));
        assert_eq!(outcome.unwrap_err(), r#"it reads "bfq" after writing "none [bfq]""#);
    }
}
