//! The layout of the fixed header of a record batch. Every number in it is big-endian.

use crate::{BatchError, Codec};

// Where each field starts.
pub const BASE_OFFSET: usize = 0;
pub const LENGTH: usize = 8;
pub const EPOCH: usize = 12;
pub const MAGIC: usize = 16;
pub const CRC: usize = 17;
pub const ATTRIBUTES: usize = 21;
pub const LAST_OFFSET_DELTA: usize = 23;
pub const BASE_TIMESTAMP: usize = 27;
pub const MAX_TIMESTAMP: usize = 35;
pub const PRODUCER_ID: usize = 43;
pub const PRODUCER_EPOCH: usize = 51;
pub const FIRST_SEQUENCE: usize = 53;
pub const RECORD_COUNT: usize = 57;
pub const HEADER_BYTES: usize = 61;

/// The length field counts the bytes that follow it.
pub const UNCOUNTED_BYTES: usize = EPOCH;

// The bits of the attributes.
pub const CODEC_MASK: u16 = 0b111;
pub const LOG_APPEND_TIME: u16 = 1 << 3;
pub const TRANSACTIONAL: u16 = 1 << 4;
pub const CONTROL: u16 = 1 << 5;

pub const CURRENT_MAGIC: i8 = 2;
pub const NO_TIMESTAMP: i64 = -1;

/// Reads the fields of a header.
#[derive(Clone, Copy)]
pub struct Header<'a>(&'a [u8; HEADER_BYTES]);

macro_rules! fields {
    ($($name:ident: $type:ty = $start:ident;)*) => {$(
        #[inline]
        pub fn $name(self) -> $type {
            <$type>::from_be_bytes(field(self.0, $start))
        }
    )*};
}

impl<'a> Header<'a> {
    /// The header of bytes that have passed [`Header::of_whole_batch`].
    #[inline]
    pub fn of(batch: &'a [u8]) -> Header<'a> {
        Header(batch.first_chunk().expect("a batch is at least as long as its header"))
    }

    /// The header of `bytes`, if they are exactly one batch of the current format.
    pub fn of_whole_batch(bytes: &'a [u8]) -> Result<Header<'a>, BatchError> {
        match bytes.len() - first_batch_size_bytes(bytes)? {
            0 => Ok(Header::of(bytes)),
            extra_bytes => Err(BatchError::TrailingBytes { extra_bytes }),
        }
    }

    fields! {
        base_offset: i64 = BASE_OFFSET;
        epoch: i32 = EPOCH;
        crc: u32 = CRC;
        attributes: u16 = ATTRIBUTES;
        last_offset_delta: i32 = LAST_OFFSET_DELTA;
        base_timestamp_ms: i64 = BASE_TIMESTAMP;
        max_timestamp_ms: i64 = MAX_TIMESTAMP;
        producer_id: i64 = PRODUCER_ID;
        producer_epoch: i16 = PRODUCER_EPOCH;
        first_sequence: i32 = FIRST_SEQUENCE;
        record_count: i32 = RECORD_COUNT;
    }

    #[inline]
    pub fn has(self, attribute: u16) -> bool {
        self.attributes() & attribute != 0
    }

    pub fn codec(self) -> Result<Codec, BatchError> {
        let id = (self.attributes() & CODEC_MASK) as u8;
        Codec::from_id(id).ok_or(BatchError::UnknownCodec(id))
    }
}

/// The size of the batch that `bytes` start with, which is at least a header and at most all of `bytes`.
pub fn first_batch_size_bytes(bytes: &[u8]) -> Result<usize, BatchError> {
    let truncated = |needed_bytes| BatchError::Truncated { needed_bytes, found_bytes: bytes.len() };
    // Older formats keep their magic byte in the same place, and may be shorter than this format's header.
    match *bytes.get(MAGIC).ok_or_else(|| truncated(HEADER_BYTES))? as i8 {
        CURRENT_MAGIC => {}
        magic @ (0 | 1) => return Err(BatchError::OldFormat(magic)),
        magic => return Err(BatchError::Magic(magic)),
    }
    let length = i32::from_be_bytes(field(bytes, LENGTH));
    if length < (HEADER_BYTES - UNCOUNTED_BYTES) as i32 {
        return Err(BatchError::Length(length));
    }
    let size_bytes = length as usize + UNCOUNTED_BYTES;
    if size_bytes > bytes.len() { Err(truncated(size_bytes)) } else { Ok(size_bytes) }
}

/// The CRC leaves out the base offset and the epoch, so placing a batch does not change it.
fn compute_crc(batch: &[u8]) -> u32 {
    firn_checksum::crc32c(&batch[ATTRIBUTES..])
}

pub fn verify_crc(batch: &[u8]) -> Result<(), BatchError> {
    let (stored, computed) = (Header::of(batch).crc(), compute_crc(batch));
    if stored == computed { Ok(()) } else { Err(BatchError::Crc { stored, computed }) }
}

/// Stores the length and the CRC of a batch whose other bytes are final.
pub fn seal(batch: &mut [u8]) {
    let length = i32::try_from(batch.len() - UNCOUNTED_BYTES).expect("a batch is smaller than 2 GiB");
    set(batch, LENGTH, length.to_be_bytes());
    let crc = compute_crc(batch);
    set(batch, CRC, crc.to_be_bytes());
}

#[inline]
pub fn set<const N: usize>(batch: &mut [u8], start: usize, value: [u8; N]) {
    batch[start..start + N].copy_from_slice(&value);
}

#[inline]
pub fn field<const N: usize>(batch: &[u8], start: usize) -> [u8; N] {
    *batch[start..].first_chunk().expect("the field lies inside the header")
}
