//! Where in the partition each row reads, so that its bytes come from one place.
//!
//! ```text
//! 0                      first local offset                                            end
//! | cold ......... (repeated) | margin | ...... | local | margin | fills the tail cache |
//! ```
//!
//! A margin takes what the last fetch of a range brings from beyond it. The repeated range ends the remote part, so
//! that prefetch finds nothing further to push it out of the chunk cache with.

use std::ops::Range;

use super::TiersOptions;
use super::counters::Caches;

/// The plan of a run, in records.
#[derive(Debug)]
pub struct Layout {
    pub total_records: u64,
    pub local_retention_bytes: u64,
    /// Eviction is bound to reach this offset.
    pub evicted_before_min: u64,
    /// Offload is bound to reach this offset: all but the open segment.
    pub offloaded_before_min: u64,
    pub local: Range<u64>,
    margin_records: u64,
    repeated_records: u64,
}

impl Layout {
    pub fn new(options: &TiersOptions, caches: Option<Caches>) -> Self {
        // A record takes more room than its value, so this many records surely fill `bytes`.
        let records_filling = |bytes: u64| bytes.div_ceil(options.shape.record_bytes.bytes());
        let batch_records = options.shape.batch_records();
        let margin_records = records_filling(options.fetch_bytes.bytes()) + batch_records;
        let segment_records = records_filling(options.segment_bytes.bytes());

        let tail_bytes = caches.map_or(0, |caches| caches.tail_bytes);
        let newer_records = margin_records + records_filling(tail_bytes + tail_bytes / 8);
        let local_records = records_filling(options.local_bytes.bytes());
        let local_retention_bytes = options.shape.stored_bytes_max(local_records + newer_records + batch_records);

        // Size retention keeps at least its limit, and less than a segment more.
        let evicted_before_min = records_filling(options.remote_bytes.bytes()) + margin_records;
        let total_records = evicted_before_min + segment_records + records_filling(local_retention_bytes);
        let local_end = total_records - newer_records;

        let cacheable_bytes = caches.map_or(u64::MAX, |caches| caches.chunk_bytes / 4);
        Self {
            total_records,
            local_retention_bytes,
            evicted_before_min,
            offloaded_before_min: total_records - segment_records,
            local: local_end - local_records..local_end,
            margin_records,
            repeated_records: records_filling(options.repeated_bytes.bytes().min(cacheable_bytes)).max(1),
        }
    }

    pub fn cold(&self, first_local_offset: u64) -> Range<u64> {
        0..first_local_offset - self.margin_records
    }

    pub fn repeated(&self, first_local_offset: u64) -> Range<u64> {
        let end = self.cold(first_local_offset).end;
        end.saturating_sub(self.repeated_records)..end
    }
}

#[cfg(test)]
mod tests {
    use firn_settings::Size;

    use super::*;
    use crate::Shape;

    #[test]
    fn each_range_lies_wholly_where_its_row_says() {
        let caches = Caches { tail_bytes: 48 << 20, chunk_bytes: 16 << 20 };
        for (record_bytes, batch_bytes) in [(40, 0), (40, 1 << 18), (1 << 10, 1 << 18), (1 << 20, 1 << 18)] {
            let shape = Shape { record_bytes: Size(record_bytes), batch_bytes: Size(batch_bytes), in_flight: 1 };
            let options = TiersOptions { shape, ..TiersOptions::default() };
            let layout = Layout::new(&options, Some(caches));
            let value_bytes = |range: Range<u64>| (range.end - range.start) * record_bytes as u64;
            let fetch_bytes = options.fetch_bytes.bytes();

            assert!(value_bytes(layout.local.end..layout.total_records) > caches.tail_bytes + fetch_bytes);
            assert!(shape.stored_bytes_max(layout.total_records - layout.local.start) <= layout.local_retention_bytes);

            let boundary = layout.evicted_before_min;
            let kept_bytes_max = layout.local_retention_bytes + options.segment_bytes.bytes();
            assert!(value_bytes(boundary..layout.total_records) >= kept_bytes_max);
            assert!(value_bytes(layout.cold(boundary)) >= options.remote_bytes.bytes());
            assert!(value_bytes(layout.cold(boundary).end..boundary) > fetch_bytes);
            assert!(value_bytes(layout.repeated(boundary)) < caches.chunk_bytes / 2);
        }
    }
}
