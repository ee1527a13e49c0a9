//! A load generator for any broker of Kafka's or Pulsar's protocol.
//!
//! It writes records that prove their own content and order, checks every record that it reads, and counts latency
//! from when a record was due. It reaches the broker over the network only, and knows nothing of firn's engine.
//!
//! [`run()`] runs a [`Workload`] and returns a [`RunReport`]. [`produce()`], [`consume()`] and [`tiers()`] each return a
//! [`Report`]. All of them block. [`main`] is the whole command line.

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
pub use consume::{ConsumeOptions, Start, consume};
pub use error::Error;
pub use firn_settings::{Millis, Size};
pub use output::table::Table;
pub use produce::{ProduceOptions, produce};
pub use producer::Shape;
pub use progress::Progress;
pub use report::{Percentiles, Report, Row, Span};
pub use run::{CurvePoint, Generator, Group, Latency, RunReport, SeriesPoint, run};
pub use sweep::{Outcome, Step, SweepOptions, SweepReport, sweep};
pub use tiers::{TiersOptions, tiers};
pub use verifier::Finding;
pub use workload::{Kind, Workload};
