//! `journal/roster` names the journals that count.
//!
//! Every start replays those, checkpoints into new ones, and then replaces the roster. That one rename hands the whole
//! log over, whatever the two core counts are, and a crash before it leaves the old journals as they were.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_io::{Disk, DiskError, align_down};

use super::JournalId;
use crate::error::{Damage, RecoveryError};
use crate::{JOURNAL_FOLDER, TOPICS_FOLDER};

const FILE_NAME: &str = "roster";
const JOURNALS: Tag = Tag(1);
const FORMAT: Format = Format { name: "journal roster", magic: *b"FIRNROST", version: 1, tags: &[JOURNALS] };

#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// Each journal, with the size of its files.
    pub journals: Vec<(JournalId, u64)>,
}

impl Roster {
    /// Where the data directory `root` has it.
    pub fn path(root: &Path) -> PathBuf {
        root.join(JOURNAL_FOLDER).join(FILE_NAME)
    }

    /// Changes nothing. `None` for a directory that is new.
    pub async fn read(disk: &Disk, root: &Path) -> Result<Option<Self>, RecoveryError> {
        let path = Self::path(root);
        let Some(bytes) = disk.read_whole(&path).await? else {
            let is_new = !disk.list(root).await?.iter().any(|entry| entry.name == TOPICS_FOLDER);
            return if is_new { Ok(None) } else { Err(Damage::new(&path, "it is missing").into()) };
        };
        Ok(Some(Self::decode(&bytes).map_err(|error| Damage::new(&path, error))?))
    }

    /// Reads the roster of the data directory `root`, empty for a new one, and clears away what is not on it.
    pub async fn open(disk: &Disk, root: &Path) -> Result<Self, RecoveryError> {
        let directory = root.join(JOURNAL_FOLDER);
        let roster = match Self::read(disk, root).await? {
            Some(roster) => roster,
            None => {
                // An empty roster first, so that a missing one always means damage from now on.
                disk.create_directory(&directory).await?;
                Self::default().write(disk, root).await?;
                Self::default()
            }
        };
        // A killed process may have renamed it into place without syncing that.
        disk.sync_directory(&directory).await?;
        disk.create_directory(&root.join(TOPICS_FOLDER)).await?;
        for entry in disk.list(&directory).await? {
            if JournalId::of_file(&entry.name).is_some() && !roster.holds(&entry.name) {
                disk.remove(&directory.join(entry.name)).await?;
            }
        }
        Ok(roster)
    }

    pub(crate) fn decode(bytes: &Bytes) -> Result<Self, FormatError> {
        let journals: Vec<(u64, u64)> = FORMAT.read(bytes)?.get(JOURNALS)?;
        if journals.iter().any(|&(_, file_bytes)| file_bytes == 0 || file_bytes != align_down(file_bytes)) {
            return Err(FormatError::Damaged { format: FORMAT.name, reason: "a file's size is not in whole blocks" });
        }
        Ok(Self { journals: journals.into_iter().map(|(id, file_bytes)| (JournalId(id), file_bytes)).collect() })
    }

    fn holds(&self, file_name: &str) -> bool {
        self.journals.iter().any(|(id, _)| id.generation_of(file_name).is_some())
    }

    pub(crate) async fn write(&self, disk: &Disk, root: &Path) -> Result<(), DiskError> {
        let journals: Vec<(u64, u64)> = self.journals.iter().map(|(id, file_bytes)| (id.0, *file_bytes)).collect();
        let bytes = FORMAT.writer().required(JOURNALS, &journals).finish();
        disk.write_whole(&Self::path(root), &bytes).await
    }

    /// Puts `next` in its place, and returns the files of its own journals for [`crate::Log::start`] to reuse.
    pub async fn hand_over(self, next: &Roster, disk: &Disk, root: &Path) -> Result<Vec<PathBuf>, DiskError> {
        next.write(disk, root).await?;
        let directory = root.join(JOURNAL_FOLDER);
        let entries = disk.list(&directory).await?.into_iter();
        Ok(entries.filter(|entry| self.holds(&entry.name)).map(|entry| directory.join(entry.name)).collect())
    }
}
