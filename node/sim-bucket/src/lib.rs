//! An in-process S3 server with settable distance and failures, for the demo, tests and benchmarks.
//!
//! It listens on loopback and keeps one bucket in memory. It knows nothing of logs, nor of the store that calls it.

mod api;
mod bucket;
mod conditions;
mod contents;
mod hold;
mod pace;
mod request;
mod server;

pub use bucket::{Options, SimBucket};
pub use conditions::{Distance, Faults};
pub use hold::Hold;
pub use request::{Kind, Request, Usage};
