//! What a batch from a producer must pass before it is appended.

use bytes::Bytes;

use crate::header::{self, HEADER_BYTES, Header};
use crate::{Batch, BatchError, Codec, record};

/// What [`Batch::check`] asks of a batch, and how deeply it looks.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Checks {
    /// Whether to decompress every compressed batch and check its records, or to trust its header.
    pub compressed: bool,
    pub max_decompressed_bytes: usize,
    pub needs_keys: bool,
    pub min_timestamp_ms: i64,
    pub max_timestamp_ms: i64,
    /// What a batch of another codec is turned into.
    pub recoding: Option<Recoding>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Recoding {
    pub codec: Codec,
    pub level: i32,
}

impl Default for Checks {
    fn default() -> Checks {
        Checks::DEFAULT
    }
}

impl Checks {
    pub const DEFAULT: Checks = Checks {
        compressed: false,
        max_decompressed_bytes: 64 << 20,
        needs_keys: false,
        min_timestamp_ms: i64::MIN,
        max_timestamp_ms: i64::MAX,
        recoding: None,
    };

    fn surveys(&self) -> bool {
        self.needs_keys || self.min_timestamp_ms > i64::MIN
    }

    fn recoding_of(&self, codec: Codec) -> Option<Recoding> {
        self.recoding.filter(|recoding| recoding.codec != codec)
    }
}

impl Batch {
    /// Checks that `bytes` are exactly one batch that a producer may send. The batch starts at offset 0 until placed.
    ///
    /// Copies only to recode, or to mend the header: a max timestamp that is missing or found wrong, or a claim to
    /// carry the log append time, which is the broker's alone to make.
    pub fn check(bytes: Bytes, checks: Checks) -> Result<Batch, BatchError> {
        let header = Header::of_whole_batch(&bytes)?;
        header::verify_crc(&bytes)?;
        check_header(header)?;

        let (codec, payload) = (header.codec()?, &bytes[HEADER_BYTES..]);
        let decompressed;
        let records = match codec {
            Codec::None => Some(payload),
            _ if distrusts(header, codec, checks) => {
                decompressed = codec.decompress(payload, checks.max_decompressed_bytes)?;
                Some(&decompressed[..])
            }
            _ => None,
        };
        let claimed_ms = header.max_timestamp_ms();
        let max_timestamp_ms = records.map_or(Ok(claimed_ms), |records| check_records(header, records, checks))?;
        if max_timestamp_ms > checks.max_timestamp_ms {
            return Err(BatchError::TimestampOutOfRange(max_timestamp_ms));
        }

        let mut attributes = header.attributes() & !header::LOG_APPEND_TIME;
        let mut mended = match checks.recoding_of(codec).zip(records) {
            Some((Recoding { codec, level }, records)) => {
                let mut recoded = bytes[..HEADER_BYTES].to_vec();
                codec.compress(records, Some(level), &mut recoded).expect("compressing in memory does not fail");
                attributes = attributes & !header::CODEC_MASK | codec as u16;
                recoded
            }
            None if (max_timestamp_ms, attributes) == (claimed_ms, header.attributes()) => {
                return Ok(Batch::unplaced(bytes));
            }
            None => bytes.to_vec(),
        };
        header::set(&mut mended, header::ATTRIBUTES, attributes.to_be_bytes());
        header::set(&mut mended, header::MAX_TIMESTAMP, max_timestamp_ms.to_be_bytes());
        header::seal(&mut mended);
        Ok(Batch::unplaced(mended.into_boxed_slice().into()))
    }

    /// Whether [`Batch::check`] would decompress `bytes`, which can take long however few they are.
    pub fn check_decompresses(bytes: &[u8], checks: Checks) -> bool {
        let decompresses = |header, codec| codec != Codec::None && distrusts(header, codec, checks);
        Header::of_whole_batch(bytes).is_ok_and(|header| header.codec().is_ok_and(|codec| decompresses(header, codec)))
    }

    /// Whether [`Batch::check`] would turn `bytes` into another codec.
    pub fn check_recodes(bytes: &[u8], checks: Checks) -> bool {
        let codec = || Header::of_whole_batch(bytes).and_then(Header::codec);
        checks.recoding.is_some_and(|recoding| codec().is_ok_and(|codec| codec != recoding.codec))
    }

    /// A copy in which every record has this time as its timestamp, marked as the time of the append.
    pub fn with_append_time(&self, time_ms: i64) -> Batch {
        let (mut bytes, attributes) = (self.received().to_vec(), self.header().attributes());
        header::set(&mut bytes, header::ATTRIBUTES, (attributes | header::LOG_APPEND_TIME).to_be_bytes());
        header::set(&mut bytes, header::MAX_TIMESTAMP, time_ms.to_be_bytes());
        header::seal(&mut bytes);
        self.replaced_by(bytes)
    }
}

/// Whether the records of a compressed batch must be looked at.
fn distrusts(header: Header<'_>, codec: Codec, checks: Checks) -> bool {
    // Sarama leaves the max timestamp out, and retention and look-ups by time rest on it.
    let is_odd = header.has(header::LOG_APPEND_TIME) || header.max_timestamp_ms() == header::NO_TIMESTAMP;
    is_odd || checks.compressed || checks.surveys() || checks.recoding_of(codec).is_some()
}

/// Returns their highest timestamp.
fn check_records(header: Header<'_>, records: &[u8], checks: Checks) -> Result<i64, BatchError> {
    let max_timestamp_ms = record::walk(header, records)?;
    match checks.surveys().then(|| record::survey(header, records)) {
        Some((false, _)) if checks.needs_keys => Err(BatchError::MissingKey),
        Some((_, lowest_ms)) if lowest_ms < checks.min_timestamp_ms => Err(BatchError::TimestampOutOfRange(lowest_ms)),
        _ => Ok(max_timestamp_ms),
    }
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
