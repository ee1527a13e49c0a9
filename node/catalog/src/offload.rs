//! The one offload policy that Kafka's settings and Pulsar's come to.

use crate::settings::{AS_TOTAL, TopicSettings};

pub(crate) const TIERING_KEY: &str = "remote.storage.enable";
/// To give one of these a value that is not negative is to ask for tiering.
pub(crate) const POLICY_KEYS: [&str; 3] =
    ["offload.threshold.bytes", "offload.threshold.ms", "offload.deletion.lag.ms"];

const UNSET: i64 = -2;
const DEFAULT_DELETION_LAG_MS: i64 = 4 * 3_600_000;
/// A small threshold must not make an object of every batch.
const MIN_SEAL_BYTES: u64 = 1 << 20;

/// What [`TopicSettings::is_tiered`] rests on.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum TieringOrigin {
    #[default]
    Default,
    /// `remote.storage.enable` was given, as true or as false.
    Stated,
    /// It is on because of an offload policy, or an offload by hand.
    Derived,
}

/// When a topic's segments are sealed early, offloaded and evicted. `None` is never.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct OffloadPolicy {
    /// A segment is due once it and all newer ones together exceed this size.
    pub threshold_bytes: Option<u64>,
    /// A segment is due once its last append is this old.
    pub threshold_ms: Option<i64>,
    /// A segment is due once its first append is this old.
    pub max_lag_ms: Option<i64>,
    /// A segment is evicted this long after it was offloaded.
    pub deletion_lag_ms: Option<i64>,
    /// The open segment is sealed once it has this size.
    pub seal_bytes: Option<u64>,
    /// The open segment is sealed once its first append is this old.
    pub seal_ms: Option<i64>,
}

impl TopicSettings {
    pub(crate) fn has_offload_policy(&self) -> bool {
        self.has_offload_threshold() || self.offload_deletion_lag.0 >= 0
    }

    fn has_offload_threshold(&self) -> bool {
        self.offload_threshold_bytes.0 >= 0 || self.offload_threshold_ms.0 >= 0
    }

    /// All `None` unless the topic [offloads](Self::offloads).
    pub fn offload_policy(&self) -> OffloadPolicy {
        if !self.offloads() {
            return OffloadPolicy::default();
        }
        let (bytes, ms) = (self.offload_threshold_bytes, self.offload_threshold_ms);
        let is_kafkas = (bytes.0, ms.0) == (UNSET, UNSET) && self.tiering_origin != TieringOrigin::Derived;
        let has_local_retention = (self.local_retention_bytes.0, self.local_retention_ms.0) != (AS_TOTAL, AS_TOTAL);
        let deletion_lag_ms = match self.offload_deletion_lag {
            lag if lag.0 != UNSET => lag.limit(),
            _ => (self.has_offload_threshold() && !has_local_retention).then_some(DEFAULT_DELETION_LAG_MS),
        };
        let max_lag_ms = self.offload_max_lag.limit();
        let for_threshold = bytes.limit().filter(|&bytes| bytes > 0).map(|bytes| bytes.max(MIN_SEAL_BYTES));
        OffloadPolicy {
            threshold_bytes: if is_kafkas { Some(0) } else { bytes.limit() },
            threshold_ms: ms.limit(),
            max_lag_ms,
            deletion_lag_ms,
            seal_bytes: [for_threshold, self.offload_segment_bytes.limit()].into_iter().flatten().min(),
            seal_ms: [ms.limit().filter(|&ms| ms > 0), max_lag_ms].into_iter().flatten().min(),
        }
    }
}
