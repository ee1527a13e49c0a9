//! The admin port: `/ready`, `/metrics`, the topic, drain and check routes and Pulsar's, over HTTP/1 on one thread off
//! the shards; and its client.
//!
//! It answers from before recovery starts until the process ends. It knows nothing of files, buckets or the other
//! front ends.

pub mod check;
mod client;
mod drain;
pub mod messages;
mod pulsar;
mod readiness;
pub mod repair;
mod reply;
mod routes;
mod server;
mod services;
pub mod stats;
mod topics;

pub use client::{Client, ClientError, path_segment};
pub use readiness::Phase;
pub use server::{Admin, AdminOptions};
pub use services::{Bucket, PulsarAddress, Services};
