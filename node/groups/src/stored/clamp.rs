//! Committed offsets after the log has lost its end.

use std::collections::BTreeMap;

use bytes::Bytes;
use firn_engine::Records;
use firn_records::{Offset, PartitionId};

use super::{Failure, MAIN, OFFSET, OffsetFields, split_offset_key};

/// Moves each offset of a table back to its partition's end if it is beyond that, and drops those of other partitions.
/// The leader epoch stays, as it tells a client whether an earlier loss has passed the offset by.
pub fn clamp_offsets(records: &mut Records, ends: &BTreeMap<PartitionId, Offset>) -> Result<(), String> {
    for (key, value) in std::mem::take(records) {
        let kept = clamp(&key, value, ends).map_err(|error| format!("record {key:?}: {error}"))?;
        records.extend(kept.map(|value| (key, value)));
    }
    Ok(())
}

fn clamp(key: &[u8], value: Bytes, ends: &BTreeMap<PartitionId, Offset>) -> Result<Option<Bytes>, Failure> {
    let [b'o', rest @ ..] = key else { return Ok(Some(value)) };
    let (partition, _) = split_offset_key(rest)?;
    let mut fields: OffsetFields = OFFSET.read(&value)?.get(MAIN)?;
    Ok(ends.get(&partition).map(|end| {
        fields.0 = fields.0.min(end.0 as i64);
        OFFSET.writer().required(MAIN, &fields).finish()
    }))
}
