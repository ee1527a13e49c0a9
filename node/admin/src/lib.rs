//! The admin port: the status page, `/ready`, `/metrics`, firn's own routes and Pulsar's, over HTTP/1 on one thread off
//! the shards, which also watches them for stalls; and its client.
//!
//! It answers from before recovery starts until the process ends. It knows nothing of files, buckets or the other
//! front ends.

mod browsers;
pub mod check;
mod client;
mod drain;
mod link;
pub mod messages;
mod pulsar;
mod readiness;
pub mod repair;
mod reply;
mod routes;
mod server;
mod services;
mod settings;
mod shards;
mod sign_in;
pub mod stats;
mod status;
mod topics;
mod users;

pub use client::{Client, ClientError, path_segment};
pub use readiness::Phase;
pub use server::{Admin, AdminOptions};
pub use services::{Bucket, PulsarAddress, Services};
pub use settings::AdminSettings;
pub use status::{FindPositions, Position};
