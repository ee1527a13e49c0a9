//! Keyed records: metadata that is as durable as records are, and is repeated by every checkpoint.

use std::collections::BTreeMap;
use std::ops::Bound;

use bytes::Bytes;

use crate::journal::Entry;
use crate::log::Log;

/// A set of keyed records that lives on one shard. Its number is stored, and is the only thing that places it.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Table(pub u64);

/// The live records of one table.
pub type Records = BTreeMap<Bytes, Bytes>;

pub(crate) type Tables = BTreeMap<Table, Records>;

pub(crate) fn apply(tables: &mut Tables, table: Table, key: Bytes, value: Option<Bytes>) {
    let records = tables.entry(table).or_default();
    match value {
        Some(value) => records.insert(key, value),
        None => records.remove(&key),
    };
}

impl Log {
    /// Sets or removes a record. [`Log::settle`] waits until that is durable.
    pub fn put(&self, table: Table, key: Bytes, value: Option<Bytes>) {
        self.journal.append(&Entry::Keyed { table, key: key.clone(), value: value.clone() });
        apply(&mut self.tables.borrow_mut(), table, key, value);
    }

    /// Whether the table has ever had a record.
    pub fn has_table(&self, table: Table) -> bool {
        self.tables.borrow().contains_key(&table)
    }

    /// The records of a table whose keys start with `prefix`, as they stand.
    pub fn records_under(&self, table: Table, prefix: &[u8]) -> Records {
        let tables = self.tables.borrow();
        let from = (Bound::Included(prefix), Bound::Unbounded);
        let later = tables.get(&table).into_iter().flat_map(|records| records.range::<[u8], _>(from));
        later.take_while(|(key, _)| key.starts_with(prefix)).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// A table as it stands, with the changes that are not durable yet.
    pub fn records(&self, table: Table) -> Records {
        self.tables.borrow().get(&table).cloned().unwrap_or_default()
    }
}
