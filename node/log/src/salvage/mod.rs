//! Lets a node start whose journals are damaged, with all that can still be proved.
//!
//! What the damaged journals and their partitions' files still say is [gathered](remains), and
//! [restated](rebuild) in one new journal. A new roster then puts that in their place. No segment file is changed, so
//! until that rename everything is as it was found.

mod files;
mod journals;
mod rebuild;
mod remains;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use firn_io::{Disk, DiskError, Mode};
use firn_records::{Epoch, Offset, PartitionId};

use self::journals::Journals;
use self::remains::Remains;
use crate::error::{Damage, RecoveryError};
use crate::journal::{Entry, Roster, write_restatement};
use crate::keyed::{self, Records, Table, Tables};
use crate::segment::SegmentNumber;
use crate::{JOURNAL_FOLDER, TOPICS_FOLDER};

/// Ends the name of a journal file or roster that a salvage has replaced. Nothing reads or removes such a file.
pub const SET_ASIDE_ENDING: &str = "damaged";

/// Offsets of a partition that become a gap.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Loss {
    pub id: PartitionId,
    pub offsets: Range<Offset>,
    /// Otherwise it is not known whether the lost commits held records after the last one that is left. As many offsets
    /// as they had bytes are passed over, so that none is handed out twice.
    pub is_certain: bool,
}

/// What the bucket has of a partition.
#[derive(Clone, Debug)]
pub struct Offloaded {
    pub offsets: Range<Offset>,
    pub next_number: SegmentNumber,
}

/// A plan. Its caller adds what the catalog and the bucket know, and then [applies](Self::apply) it.
pub struct Salvage {
    disk: Disk,
    root: PathBuf,
    journals: Journals,
}

/// Reads only. `None` if the roster and all journals are sound. It holds in memory those records of the damaged
/// journals that no synced segment has.
pub async fn plan_salvage(disk: &Disk, root: &Path) -> Result<Option<Salvage>, RecoveryError> {
    let mut journals = Journals::read(disk, root).await?;
    if journals.damage.is_empty() {
        return Ok(None);
    }
    for (id, folder) in files::partition_folders(disk, root).await? {
        if journals.may_have_lost(id) {
            journals.remains_of(id).folder.get_or_insert(folder);
        }
    }
    for (id, remains) in &mut journals.partitions {
        if let Some(folder) = &remains.folder {
            files::gather(disk, &root.join(TOPICS_FOLDER).join(folder), *id, remains).await?;
        }
    }
    Ok(Some(Salvage { disk: disk.clone(), root: root.to_owned(), journals }))
}

impl Salvage {
    pub fn damage(&self) -> &[Damage] {
        &self.journals.damage
    }

    /// Whether commits are gone that no later checkpoint makes up for. They may have changed keyed records.
    pub fn has_lost_commits(&self) -> bool {
        self.journals.lost_bytes > 0
    }

    /// Whether entries may be gone: with lost commits, or with a journal of which only the lost roster knew.
    pub fn may_lack_entries(&self) -> bool {
        self.has_lost_commits() || self.journals.is_roster_lost
    }

    /// Whether a table that lives on one shard may lack changes.
    pub fn is_in_doubt(&self, table: Table) -> bool {
        (self.has_lost_commits() && self.journals.tables.contains_key(&table))
            || (self.may_lack_entries() && !self.journals.sound_tables.contains_key(&table))
    }

    /// The table as the next start would find it.
    pub fn records(&self, table: Table) -> Records {
        let part = |tables: &Tables| tables.get(&table).cloned().unwrap_or_default();
        part(&self.journals.sound_tables).into_iter().chain(part(&self.journals.tables)).collect()
    }

    /// Sets or removes a record that no sound journal has.
    pub fn put(&mut self, table: Table, key: Bytes, value: Option<Bytes>) {
        keyed::apply(&mut self.journals.tables, table, key, value);
    }

    /// Takes a record from another copy, unless a journal has had the last word on its key. Says whether it did.
    pub fn offer(&mut self, table: Table, key: Bytes, value: Bytes) -> bool {
        let is_taken = !self.journals.settled.contains(&(table, key.clone()));
        if is_taken {
            self.put(table, key, Some(value));
        }
        is_taken
    }

    /// Whether lost commits may have held entries of the partition.
    pub fn may_have_lost(&self, id: PartitionId) -> bool {
        self.journals.may_have_lost(id)
    }

    /// The partitions that it restates, each with its folder if that is known.
    pub fn partitions(&self) -> BTreeMap<PartitionId, Option<String>> {
        self.journals.partitions.iter().map(|(id, remains)| (*id, remains.folder.clone())).collect()
    }

    /// The partitions of the sound journals, which stay as they are, with their folders.
    pub fn sound_partitions(&self) -> &BTreeMap<PartitionId, String> {
        &self.journals.sound_partitions
    }

    /// Says that a partition exists, also if no trace of it is left here.
    pub fn confirm(&mut self, id: PartitionId, folder: String, offloaded: Option<Offloaded>) {
        if self.journals.may_have_lost(id) {
            let remains = self.journals.remains_of(id);
            remains.folder.get_or_insert(folder);
            remains.offloaded = offloaded;
        }
    }

    /// Says that the bucket may have more of a partition than is known, so that its start must not move.
    pub fn keep_start(&mut self, id: PartitionId) {
        if let Some(remains) = self.journals.partitions.get_mut(&id) {
            remains.keeps_start = true;
        }
    }

    /// Leaves out a partition of a deleted topic. Its files stay.
    pub fn forget(&mut self, id: PartitionId) {
        self.journals.partitions.remove(&id);
    }

    pub fn losses(&self) -> Vec<Loss> {
        self.journals
            .partitions
            .iter()
            .flat_map(|(id, remains)| rebuild::rebuild(*id, remains, Epoch(0)).losses)
            .collect()
    }

    /// After it the node starts. It can be interrupted, and planned and applied again. `epoch` is the
    /// node's, for the gaps. Returns the files that were set aside.
    pub async fn apply(self, epoch: Epoch) -> Result<Vec<PathBuf>, DiskError> {
        let Self { disk, root, journals } = self;
        let directory = root.join(JOURNAL_FOLDER);
        disk.create_directory(&directory).await?;
        for remains in journals.partitions.values() {
            sync_relied_on(&disk, remains).await?;
        }
        let partitions =
            journals.partitions.iter().flat_map(|(id, remains)| rebuild::rebuild(*id, remains, epoch).entries);
        let keyed = journals.tables.iter().flat_map(|(&table, records)| {
            records.iter().map(move |(key, value)| Entry::Keyed { table, key: key.clone(), value: Some(value.clone()) })
        });
        let mut roster = Roster { journals: journals.sound.clone() };
        roster.journals.push(write_restatement(&disk, &directory, partitions.chain(keyed)).await?);

        let mut set_aside = Vec::new();
        if let Some((path, bytes)) = &journals.damaged_roster {
            set_aside.push(path.with_added_extension(SET_ASIDE_ENDING));
            disk.write_whole(&set_aside[0], bytes).await?;
        }
        roster.write(&disk, &root).await?;
        let replaced = BTreeSet::from_iter(journals.replaced.iter().map(ToString::to_string));
        for entry in disk.list(&directory).await? {
            if entry.name.ends_with(".journal")
                && entry.name.split_once('-').is_some_and(|(id, _)| replaced.contains(id))
            {
                let path = directory.join(entry.name);
                let aside = path.with_added_extension(SET_ASIDE_ENDING);
                disk.rename(&path, &aside).await?;
                set_aside.push(aside);
            }
        }
        disk.sync_directory(&directory).await?;
        Ok(set_aside)
    }
}

/// A killed process may have left them in the device's cache alone.
async fn sync_relied_on(disk: &Disk, remains: &Remains) -> Result<(), DiskError> {
    let Some(path) = &remains.last_path else { return Ok(()) };
    disk.open(path, Mode::Read).await?.sync().await?;
    disk.sync_directory(path.parent().expect("a file has a directory")).await
}
