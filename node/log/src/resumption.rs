//! The first journal of a data directory whose records are all elsewhere.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use firn_format::FormatError;
use firn_io::{Disk, DiskError};
use firn_records::{Offset, PartitionId};

use crate::journal::{Entry, write_restatement};
use crate::partition::State;
use crate::{JOURNAL_FOLDER, Records, RecoveryError, Roster, SegmentNumber, TOPICS_FOLDER, Table};

/// Gathers partitions that go on after records which are not on this disk.
pub struct Resumption {
    disk: Disk,
    root: PathBuf,
    states: Vec<Entry>,
}

impl Resumption {
    /// Comes before anything is written to a partition's directory.
    pub async fn begin(disk: &Disk, root: &Path) -> Result<Self, RecoveryError> {
        Roster::open(disk, root).await?;
        Ok(Self { disk: disk.clone(), root: root.to_owned(), states: Vec::new() })
    }

    pub fn directory_of(&self, folder: &str) -> PathBuf {
        self.root.join(TOPICS_FOLDER).join(folder)
    }

    /// `producers` is their state at the end of `offsets`. What they sent after that may have been lost.
    pub fn add(
        &mut self,
        id: PartitionId,
        folder: String,
        offsets: Range<Offset>,
        next_number: SegmentNumber,
        producers: Vec<u8>,
    ) -> Result<(), FormatError> {
        let state = State::resumed(folder, offsets, next_number, producers)?;
        self.states.push(Entry::State { partition: id, state: state.encode() });
        Ok(())
    }

    /// Writes a journal of the partitions and `tables`, in place of any other.
    pub async fn finish(self, tables: BTreeMap<Table, Records>) -> Result<(), DiskError> {
        let Self { disk, root, states } = self;
        let keyed = tables.into_iter().flat_map(|(table, records)| {
            records.into_iter().map(move |(key, value)| Entry::Keyed { table, key, value: Some(value) })
        });
        let journal = write_restatement(&disk, &root.join(JOURNAL_FOLDER), states.into_iter().chain(keyed)).await?;
        Roster { journals: vec![journal] }.write(&disk, &root).await
    }
}
