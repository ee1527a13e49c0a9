//! Why bytes are not an acceptable command or message.

use crate::{Compression, MAX_BATCH_MESSAGES};

/// Why bytes cannot be decoded.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum DecodeError {
    #[error("the {0} is cut off")]
    Truncated(&'static str),
    #[error("a protobuf field is malformed: {0}")]
    Field(&'static str),
    #[error("the command gives no type")]
    NoType,
    #[error("the command of type {0} has no body")]
    NoBody(u32),
    #[error("the {name} command is malformed: {reason}")]
    Command { name: &'static str, reason: Box<str> },
    #[error("the message's metadata is malformed: {0}")]
    Metadata(Box<str>),
    #[error("there are more than {limit} {what}")]
    TooMany { what: &'static str, limit: usize },
    #[error("the message is corrupt: it carries CRC {stored:#010x}, and its bytes give {computed:#010x}")]
    Checksum { stored: u32, computed: u32 },
}

/// Why a producer's message cannot be stored.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum MessageError {
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error("the message's metadata lacks its {0}")]
    Missing(&'static str),
    #[error("the message names the unknown compression type {0}")]
    UnknownCompression(i32),
    #[error("the batch declares {0} messages, and may have from 1 to {MAX_BATCH_MESSAGES}")]
    Count(i32),
    #[error("the batch declares a count of {0}, and holds more or fewer messages")]
    Miscounted(u32),
    #[error("the name of a property is not UTF-8")]
    PropertyName,
    #[error("the message decompresses to {size_bytes} bytes, and the limit is {limit_bytes}")]
    TooLarge { size_bytes: usize, limit_bytes: usize },
    #[error("the message's {compression:?} data cannot be decompressed: {reason}")]
    Decompression { compression: Compression, reason: Box<str> },
}
