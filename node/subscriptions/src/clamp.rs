//! Cursors after the log has lost its end.

use std::collections::BTreeMap;

use firn_engine::{Records, edit_attached};
use firn_format::FormatError;
use firn_records::{Offset, PartitionId};

use crate::stored;

/// Has each cursor among the records that are attached to partitions forget all from its partition's end on, so that it
/// gets the messages which take those offsets. The records of other partitions are dropped.
pub fn clamp_cursors(records: &mut Records, ends: &BTreeMap<PartitionId, Offset>) -> Result<(), String> {
    edit_attached(records, |partition, records| {
        clamp(records, ends.get(&partition).copied()).map_err(|error| format!("partition {partition}: {error}"))
    })
}

fn clamp(records: &mut Records, end: Option<Offset>) -> Result<(), FormatError> {
    let loaded = stored::load(records)?;
    let Some(end) = end else {
        records.clear();
        return Ok(());
    };
    for (name, (mut cursor, _)) in loaded.subscriptions {
        cursor.clamp(end.0);
        stored::apply(records, stored::changes(&name, &mut cursor));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cursor::Cursor;

    #[test]
    fn what_lay_beyond_the_end_is_neither_acknowledged_nor_counted() {
        let (mut cursor, mut records) = (Cursor::at(0), Records::new());
        [0..7, 8..150, 151..70_000, 70_001..80_000].into_iter().for_each(|range| _ = cursor.acknowledge(range));
        [7, 150, 70_000, 90_000].into_iter().for_each(|offset| cursor.count_redelivery(offset..offset + 1));
        stored::apply(&mut records, stored::changes("pool", &mut cursor));

        clamp(&mut records, Some(Offset(100))).unwrap();
        let (cursor, _) = &stored::load(&records).unwrap().subscriptions["pool"];
        assert_eq!((cursor.frontier, cursor.floor(), cursor.backlog(100)), (100, 7, 1));
        assert_eq!([7, 150, 70_000, 90_000].map(|offset| cursor.redeliveries(offset)), [1, 0, 0, 0]);
        assert_eq!(records.len(), 3, "the frontier, a page of holes and one of counts");
        clamp(&mut records, None).unwrap();
        assert!(records.is_empty());
    }
}
