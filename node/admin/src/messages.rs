//! The JSON of the topic and drain routes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The path that the topic routes start with.
pub const TOPICS: &str = "/api/v1/topics";
pub const USERS: &str = "/api/v1/users";
pub const DRAIN: &str = "/api/v1/drain";

/// Part of a long list.
#[derive(Debug, Deserialize, Serialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// If there may be more, the `from` parameter that gets it.
    pub next: Option<String>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Topic {
    pub name: String,
    pub id: String,
    pub partitions: u32,
    pub tiered: bool,
    /// Those that the topic was given.
    pub settings: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct NewTopic {
    pub name: String,
    pub partitions: Option<u32>,
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct TopicChange {
    pub partitions: Option<u32>,
    /// Null takes a setting back to the node's default.
    #[serde(default)]
    pub settings: BTreeMap<String, Option<String>>,
}

/// The offsets are those that Kafka's tools know by these names.
#[derive(Debug, Deserialize, Serialize)]
pub struct Partition {
    pub partition: u32,
    pub earliest: u64,
    pub earliest_local: u64,
    pub latest_tiered: Option<u64>,
    /// One past the last record.
    pub latest: u64,
    pub local_bytes: u64,
    pub remote_bytes: u64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Segment {
    pub partition: u32,
    pub number: u64,
    pub first_offset: u64,
    pub last_offset: u64,
    pub size_bytes: u64,
    pub tier: Tier,
    pub sealed: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Local,
    Both,
    Remote,
}

/// An offload that has begun.
#[derive(Debug, Deserialize, Serialize)]
pub struct Offload {
    /// By partition: it is done once every record before this offset is in the bucket.
    pub ends: Vec<u64>,
}

/// How the last drain stands.
#[derive(Debug, Deserialize, Serialize)]
pub struct Drain {
    /// The bucket has the metadata and the tiered topics as they were when it began.
    pub done: bool,
    pub partitions: u64,
    pub pending_partitions: u64,
    pub pending_bytes: u64,
    pub pending_metadata: u64,
    /// Those that tiered topics have taken since it began.
    pub late_records: u64,
    pub skipped: Vec<SkippedTopic>,
    /// Why something that is pending is not getting on.
    pub failure: Option<String>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct SkippedTopic {
    pub name: String,
    pub reason: SkipReason,
    pub local_only_records: u64,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SkipReason {
    NotTiered,
    Paused,
}

/// The body of every reply with an error's status.
#[derive(Debug, Deserialize, Serialize)]
pub struct Problem {
    pub reason: String,
}
