//! Holds the data directory against what the journals say it has.

mod files;
mod folders;
mod journal;
mod offsets;
mod segments;

use std::ops::Range;
use std::path::Path;

use firn_log::LocalView;
use firn_records::Offset;

pub(crate) use self::files::PAGES_FOLDER;
pub(crate) use self::folders::{check_local_folders, our_files, partition_folders};
pub(crate) use self::journal::report_damage;
use crate::{CheckError, Checker, Finding, Kind, Part, Subject, Tier, View};

/// The check of one partition.
struct Audit<'a, S> {
    checker: &'a Checker<S>,
    view: &'a View,
    local: &'a LocalView,
}

/// Also for the remote tier alone, which cannot be held against a `remote.state` that is damaged.
pub(crate) async fn check_state(checker: &Checker<impl Subject>, view: &View) -> Result<(), CheckError> {
    let Some(local) = &view.local else { return Ok(()) };
    Audit { checker, view, local }.check_state().await
}

pub(crate) async fn check_local(checker: &Checker<impl Subject>, view: &View) -> Result<(), CheckError> {
    let Some(local) = &view.local else { return Ok(()) };
    let audit = Audit { checker, view, local };
    audit.check_offsets().await?;
    audit.check_files().await?;
    audit.check_segments().await
}

impl<S: Subject> Audit<'_, S> {
    /// `None` if the partition is gone.
    async fn fresh(&self) -> Result<Option<LocalView>, CheckError> {
        Ok(self.checker.subject.view(self.view.id).await?.and_then(|view| view.local))
    }

    fn finding(&self, kind: Kind, part: Part, path: &Path, offsets: Option<Range<Offset>>, detail: String) -> Finding {
        let (topic, partition) = (Some(self.view.topic.name.clone()), Some(self.view.id));
        Finding { topic, partition, offsets, ..finding(kind, part, path, detail) }
    }
}

/// One on the disk that is about no topic.
fn finding(kind: Kind, part: Part, path: &Path, detail: String) -> Finding {
    let (tier, place, readers) = (Tier::Local, path.display().to_string(), Vec::new());
    Finding { kind, part, tier, topic: None, partition: None, offsets: None, place, detail, readers }
}

impl<S: Subject> Checker<S> {
    fn foreign_file(&self, path: &Path) {
        self.foreign(Tier::Local, path.display().to_string());
    }

    /// Whether some of these files are still there, and none has been written within the grace period.
    async fn are_stale(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<bool, CheckError> {
        let mut newest_ms = None;
        for path in paths {
            newest_ms = newest_ms.max(self.disk.modified_ms(path.as_ref()).await?);
        }
        Ok(newest_ms.is_some_and(|newest_ms| self.scope.is_past_grace(newest_ms)))
    }
}
