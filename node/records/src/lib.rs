//! Offsets, record batches and compression codecs.

mod ids;

pub use ids::{Epoch, Offset, PartitionId, TopicId};
