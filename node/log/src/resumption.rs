//! The first journal of a data directory whose records are all elsewhere.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use firn_format::FormatError;
use firn_io::Disk;
use firn_metrics::Registry;
use firn_records::{Offset, PartitionId};
use firn_settings::Size;

use crate::partition::State;
use crate::{
    Log, LogBudget, LogOptions, LogSettings, Records, Recovered, RecoveredPartition, RecoveryError, Roster,
    SegmentNumber, TOPICS_FOLDER, Table,
};

/// Gathers partitions that go on after records which are not on this disk.
pub struct Resumption {
    disk: Disk,
    root: PathBuf,
    roster: Roster,
    partitions: Vec<RecoveredPartition>,
}

impl Resumption {
    /// Comes before anything is written to a partition's directory.
    pub async fn begin(disk: &Disk, root: &Path) -> Result<Self, RecoveryError> {
        let roster = Roster::open(disk, root).await?;
        Ok(Self { disk: disk.clone(), root: root.to_owned(), roster, partitions: Vec::new() })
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
        self.partitions.push(RecoveredPartition { id, state });
        Ok(())
    }

    /// Writes a journal of the partitions and `tables`, in place of any other.
    pub async fn finish(self, tables: BTreeMap<Table, Records>) -> Result<(), RecoveryError> {
        let Self { disk, root, roster, partitions } = self;
        let settings = LogSettings { journal_file_bytes: Size(256 << 10), ..Default::default() };
        let budget = LogBudget {
            tail_cache_bytes: 0,
            unwritten_bytes: 0,
            read_ahead_bytes: 0,
            index_bytes: 0,
            producer_bytes: usize::MAX,
            open_files: 1,
        };
        let options =
            LogOptions { disk: disk.clone(), root: root.clone(), settings, budget, full_shards: Default::default() };
        let log = Log::open(options, Recovered { partitions, tables }, &Registry::default()).await?;
        roster.hand_over(&Roster { journals: vec![log.journal()] }, &disk, &root).await?;
        Ok(())
    }
}
