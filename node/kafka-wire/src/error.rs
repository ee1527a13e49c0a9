//! Why a message could not be decoded or encoded.

use crate::ApiKey;

/// Why a frame is not the message it should be.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum DecodeError {
    #[error("the message ends in the middle of a field")]
    Truncated,
    #[error("an array of length {count} cannot fit in the {left_bytes}-byte rest of the message")]
    Count { count: usize, left_bytes: usize },
    #[error("the message would take more than the allowed {budget_bytes} bytes of memory to decode")]
    OverBudget { budget_bytes: usize },
    #[error("a variable-length integer is wider than 32 bits")]
    Varint,
    #[error("a field that may not be null is null")]
    Null,
    #[error("a string is not UTF-8")]
    Utf8,
    #[error("a string of {0} bytes is longer than the protocol's limit of 32767")]
    StringTooLong(usize),
    #[error("version {version} of {key} is not supported")]
    UnsupportedVersion { key: ApiKey, version: i16 },
}

/// Why a message has no wire form.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum EncodeError {
    #[error("a string of {0} bytes is longer than the protocol's limit of 32767")]
    StringTooLong(usize),
    #[error("the message is larger than the protocol's limit of 2 GiB")]
    FrameTooLarge,
    #[error("version {version} of {key} is not supported")]
    UnsupportedVersion { key: ApiKey, version: i16 },
}
