//! What the front ends share: listening, TLS, knowing who a client is, moving frames that start with their size, and
//! bounding what clients can hold.
//!
//! A shard has one [`Memory`] for all its clients, a [`Port`] for each protocol, and a [`Peer`] for each connection.
//! This crate knows nothing of what a frame says.

mod access;
mod address;
mod close;
mod deadlines;
mod memory;
mod peer;
mod port;
mod protocol;
mod receive;
mod send;
mod server;
mod settings;
mod shard;
mod transport;

pub use access::Access;
pub use address::{Address, Advertised, Scheme};
pub use close::Close;
pub use memory::{Charge, Memory, Pool, Purpose, Transfer};
pub use peer::Peer;
pub use port::Port;
pub use protocol::{Metric, Protocol};
pub use receive::{FrameLimits, Received, Receiver};
pub use server::{Server, Service, serve};
pub use settings::ClientLimits;
pub use shard::{Options, Shards};
pub use transport::Transport;
