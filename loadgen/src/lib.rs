//! A load generator for any Kafka-protocol broker.
//!
//! It writes records that prove their own content and order, checks every record that it reads, and counts latency
//! from when a record was due. It reaches the broker over the network only, and knows nothing of firn's engine.
//!
//! [`produce`], [`consume`] and [`tiers`] block, and each returns a [`Report`].

mod client;
mod consume;
mod consumer;
mod error;
mod pacing;
mod produce;
mod producer;
mod progress;
mod record;
mod report;
mod tiers;
mod verifier;

pub use client::Target;
pub use consume::{ConsumeOptions, Start, consume};
pub use error::Error;
pub use firn_settings::{Millis, Size};
pub use produce::{ProduceOptions, produce};
pub use producer::Shape;
pub use progress::Progress;
pub use report::{Percentiles, Report, Row, Span};
pub use tiers::{TiersOptions, tiers};
pub use verifier::Finding;
