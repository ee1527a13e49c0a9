//! What lies in a partition's folder besides its segments.

use std::collections::BTreeMap;
use std::path::PathBuf;

use firn_io::Entry;
use firn_log::owner_of;

use super::Audit;
use crate::{CheckError, Kind, Part, Subject};

pub(super) const STATE_FILE: &str = "remote.state";
pub(crate) const PAGES_FOLDER: &str = "remote-pages";

/// Whether firn writes such a thing into a partition's folder.
pub(super) fn is_ours(entry: &Entry) -> bool {
    let is_file = || entry.name.strip_suffix(".new").unwrap_or(&entry.name) == STATE_FILE;
    entry.name == PAGES_FOLDER || !entry.is_directory && (is_file() || owner_of(&entry.name).is_some())
}

impl<S: Subject> Audit<'_, S> {
    pub(super) async fn check_files(&self) -> Result<(), CheckError> {
        let mut unknown = BTreeMap::<_, Vec<PathBuf>>::new();
        for entry in self.checker.disk.list(&self.local.directory).await? {
            let path = self.local.directory.join(&entry.name);
            if !is_ours(&entry) {
                self.checker.foreign_file(&path);
            } else if let Some(owner) = owner_of(&entry.name).filter(|owner| !self.local.owners.contains(owner)) {
                unknown.entry(owner).or_default().push(path);
            }
        }
        if unknown.is_empty() {
            return Ok(());
        }
        let Some(later) = self.fresh().await? else { return Ok(()) };
        for (owner, paths) in unknown {
            // What came and went between the two views is gone by now.
            if later.owners.contains(&owner) || !self.checker.are_stale(&paths).await? {
                continue;
            }
            let log = paths.iter().find(|path| path.extension().is_some_and(|ending| ending == "log"));
            let (part, path) = log.map_or((Part::Index, &paths[0]), |log| (Part::Segment, log));
            let detail = "the journal knows no such segment".into();
            self.checker.found(self.finding(Kind::Orphan, part, path, None, detail));
        }
        Ok(())
    }
}
