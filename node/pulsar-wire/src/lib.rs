//! Bounded codecs of Pulsar's binary protocol, for both ends of a connection. No I/O, and nothing of what a command
//! means.
//!
//! [`Frame::decode`] takes a frame without its four-byte size; [`Command::encode`] appends one with it. A SEND goes
//! through [`Payload::decode`], [`Incoming::read`] and [`Incoming::store`] to become a batch of the log, and
//! [`render_frame`] makes a MESSAGE of an entry, whichever protocol wrote it.

mod commands;
mod compression;
mod convert;
mod dates;
mod error;
mod frame;
mod metadata;
mod protobuf;

pub use commands::*;
pub use convert::{Incoming, MAX_BATCH_MESSAGES, Rendered, StoreOptions, Stored, producer_digest};
pub use convert::{render_frame, render_parts};
pub use dates::date;
pub use error::{DecodeError, MessageError};
pub use frame::{BatchMessages, FRAME_PADDING_BYTES, Frame, Payload, SIZE_BYTES};
pub use metadata::{Compression, EncryptionKey, KeyValue, MessageMetadata, SingleMessageMetadata};
/// Decodes and encodes the metadata structs.
pub use prost::Message as Protobuf;
