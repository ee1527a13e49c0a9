//! Removes records from a batch, which keeps its range of offsets while it has any.

use crate::header::{self, HEADER_BYTES};
use crate::{Batch, Codec, Offset, Record, Records};

impl Batch {
    /// A copy with those of its `records` that `keeps` accepts, byte for byte. `None` if that is all of them.
    pub fn retain(&self, records: &Records, mut keeps: impl FnMut(&Record<'_>) -> bool) -> Option<Batch> {
        let (mut kept, mut front_bytes) = (None::<Vec<u8>>, 0);
        let (mut count, mut max_timestamp_ms) = (0, header::NO_TIMESTAMP);
        for (record, bytes) in records.with_bytes() {
            if !keeps(&record) {
                kept.get_or_insert_with(|| records.bytes()[..front_bytes].to_vec());
                continue;
            }
            count += 1;
            max_timestamp_ms = max_timestamp_ms.max(record.timestamp_ms);
            match &mut kept {
                Some(kept) => kept.extend_from_slice(bytes),
                None => front_bytes += bytes.len(),
            }
        }
        kept.map(|kept| if count == 0 { self.emptied() } else { self.refilled(&kept, count, max_timestamp_ms) })
    }

    /// A batch of no records, which tells a reader to go on from its end. As in Kafka, it has no codec.
    ///
    /// It spans only the last offset. Older Sarama goes on from the offset after an empty batch's first, and so would
    /// fetch a wider one for ever.
    pub fn emptied(&self) -> Batch {
        let mut bytes = self.received()[..HEADER_BYTES].to_vec();
        let attributes = self.header().attributes() & !(header::CODEC_MASK | header::LOG_APPEND_TIME);
        header::set(&mut bytes, header::ATTRIBUTES, attributes.to_be_bytes());
        header::set(&mut bytes, header::BASE_TIMESTAMP, header::NO_TIMESTAMP.to_be_bytes());
        header::set(&mut bytes, header::LAST_OFFSET_DELTA, 0i32.to_be_bytes());
        if let Some(stamp) = self.producer() {
            header::set(&mut bytes, header::FIRST_SEQUENCE, stamp.last_sequence.to_be_bytes());
        }
        let mut batch = Batch::unplaced(completed(bytes, 0, header::NO_TIMESTAMP).into());
        batch.place(Offset(self.end_offset().0 - 1), self.epoch());
        batch
    }

    fn refilled(&self, records: &[u8], count: i32, max_timestamp_ms: i64) -> Batch {
        let mut bytes = self.received()[..HEADER_BYTES].to_vec();
        match self.codec() {
            Codec::None => bytes.extend_from_slice(records),
            codec => codec.compress(records, None, &mut bytes).expect("compressing in memory does not fail"),
        }
        let is_stamped = self.header().has(header::LOG_APPEND_TIME);
        self.replaced_by(completed(bytes, count, if is_stamped { self.max_timestamp_ms() } else { max_timestamp_ms }))
    }
}

fn completed(mut bytes: Vec<u8>, count: i32, max_timestamp_ms: i64) -> Vec<u8> {
    header::set(&mut bytes, header::MAX_TIMESTAMP, max_timestamp_ms.to_be_bytes());
    header::set(&mut bytes, header::RECORD_COUNT, count.to_be_bytes());
    header::seal(&mut bytes);
    bytes
}
