//! How many records fit in a batch, and how much room they take.

use firn_settings::Size;

use crate::Error;
use crate::error::require;
use crate::record::RECORD_BYTES_MIN;

/// A broker remembers this many batches of a producer and partition. More in flight could not be repeated safely.
pub const IN_FLIGHT_MAX: u8 = 5;
pub const BATCH_BYTES_MAX: u64 = 64 << 20;
/// At most this much is added to a value to make it a record, and to records to make them a stored batch.
const RECORD_OVERHEAD_BYTES: u64 = 24;
const BATCH_OVERHEAD_BYTES: u64 = 128;

/// The size of records and requests.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Shape {
    /// The size of a record's value
    #[arg(long, default_value_t = Self::default().record_bytes, value_name = "SIZE")]
    pub record_bytes: Size,
    /// The most that one batch holds
    #[arg(long, default_value_t = Self::default().batch_bytes, value_name = "SIZE")]
    pub batch_bytes: Size,
    /// Requests in flight to each broker, from 1 to 5
    #[arg(long, default_value_t = Self::default().in_flight, value_name = "N")]
    pub in_flight: u8,
}

impl Default for Shape {
    fn default() -> Self {
        Self { record_bytes: Size(1 << 10), batch_bytes: Size(256 << 10), in_flight: IN_FLIGHT_MAX }
    }
}

impl Shape {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let sizes = RECORD_BYTES_MIN as u64..=BATCH_BYTES_MAX;
        require(sizes.contains(&self.record_bytes.bytes()), "--record-bytes must be from 40 to 64MiB")?;
        require(self.batch_bytes.bytes() <= BATCH_BYTES_MAX, "--batch-bytes must be at most 64MiB")?;
        require((1..=IN_FLIGHT_MAX).contains(&self.in_flight), "--in-flight must be from 1 to 5")
    }

    /// How many records a full batch holds. A record larger than a batch travels alone.
    pub(crate) fn batch_records(&self) -> u64 {
        let room_bytes = self.batch_bytes.bytes().saturating_sub(BATCH_OVERHEAD_BYTES);
        (room_bytes / (self.record_bytes.bytes() + RECORD_OVERHEAD_BYTES)).max(1)
    }

    /// The most room that `records` records take in a log, if they are sent in full batches.
    pub(crate) fn stored_bytes_max(&self, records: u64) -> u64 {
        let batches = records.div_ceil(self.batch_records());
        records * (self.record_bytes.bytes() + RECORD_OVERHEAD_BYTES) + batches * BATCH_OVERHEAD_BYTES
    }
}

#[cfg(test)]
mod tests {
    use firn_records::{BatchBuilder, Codec};

    use super::*;

    #[test]
    fn a_full_batch_stays_within_its_limit() {
        for record_bytes in [40, 1 << 10, 100_000] {
            let shape = Shape { record_bytes: Size(record_bytes), ..Shape::default() };
            let mut builder = BatchBuilder::new(Codec::None);
            for index in 0..shape.batch_records() {
                builder.push(index as i64 * 1_000_000, None, Some(&vec![0; record_bytes as usize]), &[]);
            }
            let bound_bytes = shape.stored_bytes_max(shape.batch_records());
            assert!(builder.size_bytes() as u64 <= bound_bytes && bound_bytes <= shape.batch_bytes.bytes());
        }
    }
}
