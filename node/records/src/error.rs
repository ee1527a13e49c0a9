//! Why bytes are not an acceptable batch.

use crate::Codec;

/// Why bytes are not an acceptable batch.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum BatchError {
    #[error("the record batch is cut off: it needs {needed_bytes} bytes and has {found_bytes}")]
    Truncated { needed_bytes: usize, found_bytes: usize },
    #[error("the record batch gives its length as {0} bytes, which cannot hold its header")]
    Length(i32),
    #[error("exactly one record batch is expected, but {extra_bytes} bytes follow the first")]
    TrailingBytes { extra_bytes: usize },
    #[error("message format version {0} is not supported; send version 2 record batches")]
    OldFormat(i8),
    #[error("the record batch has the unknown magic byte {0}")]
    Magic(i8),
    #[error("the record batch is corrupt: it carries CRC {stored:#010x}, and its bytes give {computed:#010x}")]
    Crc { stored: u32, computed: u32 },
    #[error("the record batch names the unknown compression codec {0}")]
    UnknownCodec(u8),
    #[error("the record batch's count of {count} does not fit its last offset delta of {last_offset_delta}")]
    Count { count: i32, last_offset_delta: i32 },
    #[error("the record batch has the negative base offset {0}")]
    BaseOffset(i64),
    #[error("producer {id} sent epoch {epoch} and sequence {first_sequence}; neither may be negative")]
    Producer { id: i64, epoch: i16, first_sequence: i32 },
    #[error("clients may not write control batches")]
    Control,
    #[error("transactions are not supported; produce without a transactional id")]
    Transactional,
    #[error("the record batch is marked as carrying its log append time, and carries none")]
    Timestamp,
    #[error("the batch has the timestamp {0}, which is further from the node's clock than the topic allows")]
    TimestampOutOfRange(i64),
    #[error("a record has no key, which a compacted topic needs")]
    MissingKey,
    #[error("record {index} of the batch is malformed")]
    MalformedRecord { index: u32 },
    #[error("record {index} of the batch has the offset delta {offset_delta}, which is out of order")]
    OffsetDelta { index: u32, offset_delta: i32 },
    #[error("the batch holds more than the {count} records that it declares")]
    ExtraRecords { count: u32 },
    #[error("the batch's {codec} data cannot be decompressed: {reason}")]
    Decompression { codec: Codec, reason: Box<str> },
    #[error("the record batch decompresses to more than the limit of {limit_bytes} bytes")]
    TooLarge { limit_bytes: usize },
}
