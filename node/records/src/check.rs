//! What a batch from a producer must pass before it is appended.

use bytes::Bytes;

use crate::header::{self, HEADER_BYTES, Header};
use crate::{Batch, BatchError, Codec, record};

/// How deeply [`Batch::check`] looks.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Checks {
    /// Whether to decompress every compressed batch and check its records, or to trust its header.
    pub compressed: bool,
    pub max_decompressed_bytes: usize,
}

impl Default for Checks {
    fn default() -> Checks {
        Checks { compressed: false, max_decompressed_bytes: 64 << 20 }
    }
}

impl Batch {
    /// Checks that `bytes` are exactly one batch that a producer may send. The batch starts at offset 0 until placed.
    ///
    /// Copies only to mend the header: a max timestamp that is missing or found wrong, or a claim to carry the log
    /// append time, which is the broker's alone to make.
    pub fn check(bytes: Bytes, checks: Checks) -> Result<Batch, BatchError> {
        let header = Header::of_whole_batch(&bytes)?;
        header::verify_crc(&bytes)?;
        check_header(header)?;

        let claimed_ms = header.max_timestamp_ms();
        let claims_append_time = header.has(header::LOG_APPEND_TIME);
        let payload = &bytes[HEADER_BYTES..];
        let max_timestamp_ms = match header.codec()? {
            Codec::None => record::walk(header, payload)?,
            codec if distrusts(header, checks) => {
                record::walk(header, &codec.decompress(payload, checks.max_decompressed_bytes)?)?
            }
            _ => claimed_ms,
        };
        if max_timestamp_ms == claimed_ms && !claims_append_time {
            return Ok(Batch::unplaced(bytes));
        }

        let mut mended = bytes.to_vec();
        header::set(&mut mended, header::ATTRIBUTES, (header.attributes() & !header::LOG_APPEND_TIME).to_be_bytes());
        header::set(&mut mended, header::MAX_TIMESTAMP, max_timestamp_ms.to_be_bytes());
        header::seal(&mut mended);
        Ok(Batch::unplaced(mended.into()))
    }

    /// Whether [`Batch::check`] would decompress `bytes`, which can take long however few they are.
    pub fn check_decompresses(bytes: &[u8], checks: Checks) -> bool {
        Header::of_whole_batch(bytes)
            .is_ok_and(|header| header.codec().is_ok_and(|codec| codec != Codec::None) && distrusts(header, checks))
    }
}

/// Whether the records of a compressed batch must be looked at.
fn distrusts(header: Header<'_>, checks: Checks) -> bool {
    // Sarama leaves the max timestamp out, and retention and look-ups by time rest on it.
    checks.compressed || header.has(header::LOG_APPEND_TIME) || header.max_timestamp_ms() == header::NO_TIMESTAMP
}

fn check_header(header: Header<'_>) -> Result<(), BatchError> {
    let (count, last_offset_delta) = (header.record_count(), header.last_offset_delta());
    if count < 1 || count - 1 != last_offset_delta {
        return Err(BatchError::Count { count, last_offset_delta });
    }
    if header.has(header::CONTROL) {
        return Err(BatchError::Control);
    }
    if header.has(header::TRANSACTIONAL) {
        return Err(BatchError::Transactional);
    }
    // Without a producer id the other two mean nothing, and clients differ in what they put there.
    let (id, epoch, first_sequence) = (header.producer_id(), header.producer_epoch(), header.first_sequence());
    if id >= 0 && (epoch < 0 || first_sequence < 0) {
        return Err(BatchError::Producer { id, epoch, first_sequence });
    }
    if header.has(header::LOG_APPEND_TIME) && header.max_timestamp_ms() == header::NO_TIMESTAMP {
        return Err(BatchError::Timestamp);
    }
    Ok(())
}
