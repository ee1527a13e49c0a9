//! A small Kafka client for one thread: non-blocking sockets under `ppoll`, whose time-out is in nanoseconds.
//!
//! It knows brokers, leaders, versions and retries, and nothing of what the records hold.

mod cluster;
mod connection;
mod fault;
mod route;
mod sasl;
mod session;
mod socket;
mod target;

pub use cluster::{Cluster, Landmark, ProducerId};
pub use fault::{Backoff, Fault};
pub use route::{FetchLimits, Fetched, Route};
pub use sasl::SaslMechanism;
pub use socket::{Socket, open_stream, shake_hands};
pub use target::{Access, Target};
