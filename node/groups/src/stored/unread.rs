//! Which groups have yet to read some offsets, from their stored records alone.

use std::ops::Range;

use bytes::Bytes;
use firn_catalog::{SLOTS, groups_table};
use firn_engine::{Records, Table};
use firn_records::{Offset, PartitionId};

use super::{MAIN, OFFSET, OffsetFields, offset_prefix};

/// `lookup` returns a table's records whose keys start with the given bytes. A group that has committed nothing for the
/// partition is not known to read it.
pub fn yet_to_read(
    lookup: &dyn Fn(Table, &[u8]) -> Records,
    partition: PartitionId,
    offsets: &Range<Offset>,
) -> Vec<(String, u64)> {
    let prefix = offset_prefix(partition);
    let is_behind = |offset: i64| u64::try_from(offset).is_ok_and(|offset| offset < offsets.end.0);
    let records = (0..SLOTS).flat_map(|slot| lookup(groups_table(slot), &prefix));
    let behind = records.filter_map(|(key, value)| Some((key, committed_offset(&value).filter(|it| is_behind(*it))?)));
    behind.map(|(key, offset)| (String::from_utf8_lossy(&key[prefix.len()..]).into_owned(), offset as u64)).collect()
}

fn committed_offset(value: &Bytes) -> Option<i64> {
    let (offset, ..): OffsetFields = OFFSET.read(value).ok()?.get(MAIN).ok()?;
    Some(offset)
}
