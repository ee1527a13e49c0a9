//! The journal's folder. What the journals hold is read only on a stopped node, as they are being written otherwise.

use std::path::Path;

use firn_io::Entry;
use firn_log::{Damage, JOURNAL_FOLDER, JournalId, RecoveryError, Roster};

use super::finding;
use crate::{CheckError, Checker, Kind, Part, Subject};

pub(crate) async fn report_damage(checker: &Checker<impl Subject>, damage: &Damage) -> Result<(), CheckError> {
    let kind = if checker.disk.modified_ms(&damage.path).await?.is_some() { Kind::Damaged } else { Kind::Missing };
    checker.found(finding(kind, Part::Journal, &damage.path, damage.detail()));
    Ok(())
}

pub(super) async fn check_journals(checker: &Checker<impl Subject>, data_dir: &Path) -> Result<(), CheckError> {
    let roster = match Roster::read(&checker.disk, data_dir).await {
        Ok(roster) => roster.unwrap_or_default(),
        Err(RecoveryError::Damaged(damage)) => return report_damage(checker, &damage).await,
        Err(RecoveryError::Disk(error)) => return Err(error.into()),
    };
    let (directory, roster_path) = (data_dir.join(JOURNAL_FOLDER), Roster::path(data_dir));
    let entries = checker.disk.list(&directory).await?;
    for entry in &entries {
        let path = directory.join(&entry.name);
        match JournalId::of_file(&entry.name).filter(|_| !entry.is_directory) {
            Some(id) if roster.journals.iter().any(|(listed, _)| *listed == id) => {}
            // The files of the journals that a start has replaced are young for as long as its roster is.
            Some(id) if checker.are_stale([&path, &roster_path]).await? && checker.are_stale([&path]).await? => {
                checker.found(finding(Kind::Orphan, Part::Journal, &path, format!("the roster has no journal {id}")));
            }
            None if path != roster_path && path != roster_path.with_added_extension("new") => {
                checker.foreign_file(&path);
            }
            _ => {}
        }
    }
    for (id, _) in roster.journals {
        // A listing can miss a file that is renamed meanwhile, but not the same one twice.
        if let Some(generation) = first_hole(id, &entries)
            && first_hole(id, &checker.disk.list(&directory).await?) == Some(generation)
        {
            let detail = "it is not there, and the node may need it at its next start".into();
            checker.found(finding(Kind::Missing, Part::Journal, &id.path(&directory, generation), detail));
        }
    }
    Ok(())
}

fn first_hole(id: JournalId, entries: &[Entry]) -> Option<u64> {
    let present = Vec::from_iter(entries.iter().filter_map(|entry| id.generation_of(&entry.name)));
    let hole = present.array_windows().find(|[before, after]| after.saturating_sub(*before) > 1);
    hole.map(|[before, _]| before + 1).or(present.is_empty().then_some(0))
}
