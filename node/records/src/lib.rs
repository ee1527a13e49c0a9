//! Offsets, record batches and compression codecs.
//!
//! A [`Batch`] is Kafka's version 2 record batch, kept as the bytes its producer sent. This crate does no I/O and knows
//! nothing of requests, files or buckets.

mod batch;
mod builder;
mod check;
mod codec;
mod error;
mod header;
mod ids;
mod record;
mod retain;
mod varint;

pub use batch::{Batch, ProducerStamp};
pub use builder::BatchBuilder;
pub use check::{Checks, Recoding};
pub use codec::Codec;
pub use error::BatchError;
pub use ids::{Epoch, Offset, PartitionId, TopicId};
pub use record::{Headers, Record, Records};
