//! Who has yet to read what a finding is about.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use firn_catalog::{decode_table, metadata_objects};
use firn_log::{Records, Table};
use firn_records::{Offset, PartitionId};
use firn_tier::get_metadata;
use futures_util::future::join_all;

use crate::{Checker, Finding, Kind, Reader, Report};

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

impl<S> Checker<S> {
    /// The bucket's copies of the keyed tables, but for those that cannot be read, which the check has reported.
    pub async fn tables_in_bucket(&self) -> BTreeMap<Table, Records> {
        let read = async |(name, table): (String, Table)| {
            let body = get_metadata(&*self.store, self.keys.as_ref(), &name).await.ok()??;
            Some((table, decode_table(&body).ok()?))
        };
        let mut tables = BTreeMap::<Table, Records>::new();
        for (table, mut records) in join_all(metadata_objects().map(read)).await.into_iter().flatten() {
            tables.entry(table).or_default().append(&mut records);
        }
        tables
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
