//! The admin port: `GET /ready` and `GET /metrics` over HTTP/1, on one thread off the shards.
//!
//! It answers from before recovery starts until the process ends. It knows nothing of files, buckets or the other
//! front ends.

mod readiness;
mod routes;
mod server;

pub use readiness::Phase;
pub use server::{Admin, AdminOptions};
