//! Cursors after the log has lost its end.

use std::collections::BTreeMap;

use firn_engine::{Records, edit_attached};
use firn_records::{Offset, PartitionId};

use crate::stored;

/// Has each cursor among the records that are attached to partitions forget all from its partition's end on, so that it
/// gets the messages which take those offsets. The records of other partitions are dropped.
pub fn clamp_cursors(records: &mut Records, ends: &BTreeMap<PartitionId, Offset>) -> Result<(), String> {
    edit_attached(records, |partition, records| {
        let loaded = stored::load(records).map_err(|error| format!("partition {partition}: {error}"))?;
        let Some(end) = ends.get(&partition) else {
            records.clear();
            return Ok(());
        };
        for (name, (mut cursor, _)) in loaded.subscriptions {
            cursor.clamp(end.0);
            for (key, value) in stored::changes(&name, &mut cursor) {
                match value {
                    Some(value) => records.insert(key.into(), value),
                    None => records.remove(&key[..]),
                };
            }
        }
        Ok(())
    })
}
