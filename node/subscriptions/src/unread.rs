//! Which subscriptions have yet to acknowledge some offsets, from their stored records alone.

use std::ops::Range;

use firn_engine::{Records, Table, attached_records};
use firn_records::{Offset, PartitionId};

use crate::cursor::Cursor;
use crate::stored;

/// `lookup` returns a table's records whose keys start with the given bytes.
pub fn yet_to_read(
    lookup: &dyn Fn(Table, &[u8]) -> Records,
    partition: PartitionId,
    offsets: &Range<Offset>,
) -> Vec<(String, u64)> {
    let subscriptions = stored::load(&attached_records(lookup, partition)).unwrap_or_default().subscriptions;
    let offsets = offsets.start.0..offsets.end.0;
    let is_behind = |cursor: &Cursor| !offsets.is_empty() && cursor.unacked_in(&offsets) > 0;
    subscriptions.into_iter().filter(|(_, it)| is_behind(&it.0)).map(|(name, it)| (name, it.0.floor())).collect()
}
