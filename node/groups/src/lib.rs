//! Consumer groups, by the classic protocol and by KIP-848, and their offsets.
//!
//! A [`Coordinator`] is the state machine of one shard's groups. [`Groups`] runs one on each shard, gives it the time,
//! and stores what it changes. This crate knows nothing of wire formats or files.

mod classic;
mod commits;
mod consumer;
mod context;
mod coordinator;
mod embedded;
mod error;
mod group;
mod instances;
mod lag;
mod metrics;
mod offsets;
mod requests;
mod service;
mod settings;
mod stored;
#[cfg(test)]
mod tests;

pub use classic::{Classic, ClassicMember, Join, Joined, JoinedMember, Offer, Sync, Synced, Waiting};
pub use commits::Commit;
pub use consumer::{Consumer, ConsumerMember, Guest, Heartbeat, HeartbeatAnswer, Partitions, Profile};
pub use context::{Caller, Client};
pub use coordinator::Coordinator;
pub use embedded::Embedded;
pub use error::GroupError;
pub use group::{Group, Protocol};
pub use offsets::{Committed, Offsets};
pub use service::{Groups, Options};
pub use settings::{GroupSettings, Migration};
pub use stored::{clamp_offsets, yet_to_read};
