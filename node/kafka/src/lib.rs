//! The Kafka front end: it decodes a request, calls the engine and encodes the answer.
//!
//! `connection` moves bytes and keeps order, `memory` bounds what clients can hold, and `apis` has a file for each API.
//! This crate knows nothing of files, buckets or other front ends.

mod address;
mod apis;
mod call;
mod close;
mod connection;
mod front;
mod memory;
mod metrics;
mod peer;
mod server;
mod sessions;
mod settings;

pub use apis::EMBEDDED;
pub use server::{Options, Server, serve, served_versions};
pub use settings::KafkaSettings;
