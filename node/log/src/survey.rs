//! What a start would find in a data directory, learnt without changing anything.

use std::collections::BTreeMap;
use std::path::Path;

use firn_io::{Disk, DiskError};
use firn_records::{Offset, PartitionId};

use crate::journal::{Entry, Reader};
use crate::partition::State;
use crate::recovery::{Shape, lacking, read_shape};
use crate::{Damage, JOURNAL_FOLDER, JournalId, LocalView, Partition, Records, RecoveryError, Roster, Table};

/// A damaged journal adds its damage and nothing else, as what it says may be out of date.
#[derive(Debug, Default)]
pub struct Survey {
    pub partitions: Vec<LocalView>,
    pub tables: BTreeMap<Table, Records>,
    /// Why a start would be refused: at most once for each journal, or once for the roster.
    pub damage: Vec<Damage>,
}

/// Reads the roster and journals of the data directory `root`, whose node is stopped.
pub async fn survey(disk: &Disk, root: &Path) -> Result<Survey, DiskError> {
    let mut survey = Survey::default();
    let roster = survey.unless_damaged(Roster::read(disk, root).await)?.flatten().unwrap_or_default();
    for journal in roster.journals {
        let Some(shape) = survey.unless_damaged(read(disk, root, journal).await)? else { continue };
        for (id, mut state) in shape.states {
            state.durable_offset = state.next_offset;
            survey.partitions.push(Partition::new(id, root, state).view());
        }
        for (table, mut records) in shape.tables {
            survey.tables.entry(table).or_default().append(&mut records);
        }
    }
    survey.partitions.sort_by_key(|view| view.id);
    Ok(survey)
}

impl Survey {
    fn unless_damaged<T>(&mut self, outcome: Result<T, RecoveryError>) -> Result<Option<T>, DiskError> {
        match outcome {
            Ok(value) => return Ok(Some(value)),
            Err(RecoveryError::Damaged(damage)) => self.damage.push(damage),
            Err(RecoveryError::Disk(error)) => return Err(error),
        }
        Ok(None)
    }
}

/// Both passes of a replay, the second following offsets alone.
async fn read(disk: &Disk, root: &Path, (id, file_bytes): (JournalId, u64)) -> Result<Shape, RecoveryError> {
    let directory = root.join(JOURNAL_FOLDER);
    let open = || Reader::open(disk, &directory, id, file_bytes);
    let shape = read_shape(&mut open().await?).await?;
    let unplaced = |(id, state): (&PartitionId, &State)| {
        (state.placed_offset() != state.next_offset).then(|| (*id, state.placed_offset()))
    };
    let mut placed: BTreeMap<PartitionId, Offset> = shape.states.iter().filter_map(unplaced).collect();
    let mut reader = open().await?;
    while let Some((first, offset)) = placed.first_key_value() {
        let Some(entry) = reader.next().await? else {
            return Err(lacking(&directory, id, &shape.states[first], *offset).into());
        };
        if let Entry::Append { partition, follows, frame } = entry
            && placed.get(&partition) == Some(&follows)
        {
            match frame.batch.end_offset() {
                end if end == shape.states[&partition].next_offset => placed.remove(&partition),
                end => placed.insert(partition, end),
            };
        }
    }
    Ok(shape)
}
