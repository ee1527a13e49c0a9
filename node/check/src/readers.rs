//! Who has yet to read what a finding is about.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use firn_log::{Records, Table};
use firn_records::{Offset, PartitionId};

use crate::{Finding, Kind, Reader, Report};

const READERS_MAX: usize = 100;

/// Returns a table's records whose keys start with the given bytes.
pub type Lookup<'a> = &'a dyn Fn(Table, &[u8]) -> Records;

/// Those who have yet to read some of these offsets. It comes from the crates that know how consumers are stored.
pub type FindReaders = fn(Lookup, PartitionId, &Range<Offset>) -> Vec<Reader>;

impl Finding {
    /// The records that are at stake. Nobody reads an orphan's.
    pub fn stake(&self) -> Option<(PartitionId, Range<Offset>)> {
        self.partition.zip(self.offsets.clone()).filter(|_| self.kind != Kind::Orphan)
    }

    /// Keeps the first by name, if they are very many.
    pub fn add_readers(&mut self, readers: Vec<Reader>) {
        self.readers.extend(readers);
        self.readers.sort();
        self.readers.truncate(READERS_MAX);
        self.readers.shrink_to_fit();
    }
}

impl Report {
    pub fn name_readers(&mut self, tables: &BTreeMap<Table, Records>, find: FindReaders) {
        let lookup = |table, prefix: &[u8]| {
            let from = (Bound::Included(prefix), Bound::Unbounded);
            let later = tables.get(&table).into_iter().flat_map(|records| records.range::<[u8], _>(from));
            later.take_while(|(key, _)| key.starts_with(prefix)).map(|(key, it)| (key.clone(), it.clone())).collect()
        };
        for finding in &mut self.findings {
            if let Some((partition, offsets)) = finding.stake() {
                finding.add_readers(find(&lookup, partition, &offsets));
            }
        }
    }
}
