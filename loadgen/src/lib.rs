//! A load generator for any broker of Kafka's or Pulsar's protocol.
//!
//! It writes records that prove their own content and order, checks every record that it reads, and counts latency
//! from when a record was due. It reaches the broker over the network only, and knows nothing of firn's engine.
//!
//! [`main`] is the whole command line, and [`RunReport`] and its like read the JSON that it prints. [`tiers()`] is for
//! `firn demo`, and blocks.

mod client;
mod command_line;
mod compare;
mod consume;
mod consumer;
mod error;
mod meter;
mod output;
mod pacing;
mod produce;
mod producer;
mod progress;
mod pulsar;
mod record;
mod report;
mod run;
mod signals;
mod sweep;
mod tiers;
mod verifier;
pub mod workload;

pub use client::{SaslMechanism, Target};
pub use command_line::{Arguments, main};
pub use compare::{ComparedRow, Comparison};
pub use consume::Start;
pub use error::Error;
pub use output::table::Table;
pub use producer::Shape;
pub use progress::Progress;
pub use report::{Latency, Report, Row, Span};
pub use run::{CurvePoint, Generator, Group, RunReport, SeriesPoint};
pub use sweep::{Outcome, Step, SweepReport};
pub use tiers::{TiersOptions, tiers};
pub use verifier::Finding;
pub use workload::{Kind, Workload};
