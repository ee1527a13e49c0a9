//! Topics and their settings, as an immutable snapshot and as the keyed records that it is kept in.
//!
//! Everything here is a pure function: the engine journals the records and publishes the snapshots. This crate knows
//! nothing of wire formats.

mod catalog;
mod error;
mod records;
mod settings;
mod topic;

pub use catalog::{Catalog, NewTopic};
pub use error::TopicError;
pub use records::{TABLE, encode_table, producer_ids_record};
pub use settings::{CatalogSettings, CleanupPolicy, Retention, TopicSettings};
pub use topic::{Topic, check_topic_name};
