use std::ops::RangeInclusive;

use firn_records::{Codec, Recoding};
use firn_settings::{Fraction, Millis, Size};

use crate::choices::{CleanupPolicy, Compression, QuotaPolicy, TimestampType};
use crate::error::TopicError;
use crate::layers::Layers;
use crate::offload::TieringOrigin;
use crate::schemas::Compatibility;

firn_settings::settings! {
    /// How topics come to be.
    pub struct CatalogSettings {
        /// Partitions of a topic that is created without a count.
        #[setting(key = "num.partitions", default = "1", range = "1..=1000000")]
        pub default_partitions: u32,
        /// Whether a client that asks about a missing topic may have it created.
        #[setting(key = "auto.create.topics.enable", default = "true")]
        pub auto_create: bool,
        /// Whether topics may be deleted.
        #[setting(key = "delete.topic.enable", default = "true")]
        pub may_delete: bool,
        /// The most partitions that the node holds, over all topics.
        #[setting(key = "max.partitions", default = "100000", range = "1..=10000000")]
        pub max_partitions: u32,
        /// The most that all topics' schemas take together. They are kept in memory.
        #[setting(key = "max.schema.bytes", default = "64MiB", range = "0..=512MiB")]
        pub max_schema_bytes: Size,
    }
}

firn_settings::settings! {
    /// Settings of a topic. Given to the node, under either name, they are the defaults of every topic.
    pub struct TopicSettings {
        /// A segment is sealed before it would exceed this size.
        #[setting(key = "segment.bytes", default = "1GiB", range = "1MiB..=2147483647", alias = "log.segment.bytes")]
        pub segment_bytes: Size,
        /// A segment is sealed once its first record was appended this long ago.
        #[setting(key = "segment.ms", default = "7d", range = "1..", alias = "log.roll.ms")]
        pub segment_ms: Millis,
        /// A segment expires, in both tiers, once its newest record is this old. -1 keeps it for ever.
        #[setting(key = "retention.ms", default = "7d", range = "-1..", alias = "log.retention.ms")]
        pub retention_ms: Millis,
        /// A partition's oldest segments expire, in both tiers, while at least this much remains. -1 sets no limit.
        #[setting(key = "retention.bytes", default = "-1", range = "-1..", alias = "log.retention.bytes")]
        pub retention_bytes: Size,
        /// Whether segments are offloaded to the bucket: once they are sealed, unless a threshold says otherwise. Where
        /// it is not given, a threshold, a deletion lag or an offload by hand turns it on.
        #[setting(key = "remote.storage.enable", default = "false")]
        pub is_tiered: bool,
        /// Pauses offload and eviction. What is in the bucket stays readable, and expires.
        #[setting(key = "remote.log.copy.disable", default = "false")]
        pub is_offload_paused: bool,
        /// Consents to losing the records that are only in the bucket when `remote.storage.enable` is turned off.
        #[setting(key = "remote.log.delete.on.disable", default = "false")]
        pub may_drop_remote: bool,
        /// An offloaded segment is evicted from the disk once its newest record is this old. -2 follows
        /// `retention.ms`, and -1 sets no limit.
        #[setting(key = "local.retention.ms", default = "-2", range = "-2..", alias = "log.local.retention.ms")]
        pub local_retention_ms: Millis,
        /// A partition's oldest offloaded segments are evicted while at least this much remains on the disk. -2
        /// follows `retention.bytes`, and -1 sets no limit.
        #[setting(key = "local.retention.bytes", default = "-2", range = "-2..", alias = "log.local.retention.bytes")]
        pub local_retention_bytes: Size,
        /// A partition's oldest segments are offloaded until no more than this is left that is not. 0 offloads each
        /// once it is sealed, -1 none by size, and -2 is unset.
        #[setting(key = "offload.threshold.bytes", default = "-2", range = "-2..")]
        pub offload_threshold_bytes: Size,
        /// A segment is offloaded once its last append is this old. 0 offloads each once it is sealed, -1 none by age,
        /// and -2 is unset.
        #[setting(key = "offload.threshold.ms", default = "-2", range = "-2..")]
        pub offload_threshold_ms: Millis,
        /// A segment is evicted this long after it was offloaded, if local retention has not done so. -1 leaves it to
        /// local retention. -2 is 4 hours if there is a threshold and no local retention, and otherwise -1.
        #[setting(key = "offload.deletion.lag.ms", default = "-2", range = "-2..")]
        pub offload_deletion_lag: Millis,
        /// A tiered topic's segment is sealed and offloaded once its first append is this old, whatever the
        /// thresholds. -1 sets no limit.
        #[setting(key = "offload.max.lag.ms", default = "1h", range = "-1..")]
        pub offload_max_lag: Millis,
        /// A tiered topic's segment is sealed once it has this size. -1 leaves it to `segment.bytes`.
        #[setting(key = "offload.segment.bytes", default = "-1", range = "-1..")]
        pub offload_segment_bytes: Size,
        /// The largest record batch that is accepted, as it is sent.
        #[setting(key = "max.message.bytes", default = "1048588", range = "0..=2147483647", alias = "message.max.bytes")]
        pub max_batch_bytes: Size,
        /// Whose clock gives records their timestamps: `CreateTime` for the producer's, `LogAppendTime` for the node's.
        #[setting(key = "message.timestamp.type", default = "CreateTime", alias = "log.message.timestamp.type")]
        pub timestamp_type: TimestampType,
        /// A batch is refused if a producer's timestamp in it is more than this behind the node's clock.
        #[setting(
            key = "message.timestamp.before.max.ms", default = "9223372036854775807",
            alias = "log.message.timestamp.before.max.ms"
        )]
        pub max_timestamp_behind: Millis,
        /// A batch is refused if a producer's timestamp in it is more than this ahead of the node's clock.
        #[setting(key = "message.timestamp.after.max.ms", default = "1h", alias = "log.message.timestamp.after.max.ms")]
        pub max_timestamp_ahead: Millis,
        /// The codec that batches are stored in: `uncompressed`, `gzip`, `snappy`, `lz4` or `zstd`. `producer` keeps
        /// each batch as it came, which costs nothing.
        #[setting(key = "compression.type", default = "producer")]
        pub compression: Compression,
        /// The level at which the node compresses with gzip. -1 is the codec's default.
        #[setting(key = "compression.gzip.level", default = "-1", range = "-1..=9")]
        pub gzip_level: i32,
        /// The level at which the node compresses with zstd. Above 19 it is 19, to bound the memory.
        #[setting(key = "compression.zstd.level", default = "3", range = "-131072..=22")]
        pub zstd_level: i32,
        /// What becomes of old records. `delete` expires them by `retention.ms` and `retention.bytes`, `compact` keeps
        /// the last of each key, and `compact,delete` does both.
        #[setting(key = "cleanup.policy", default = "delete", alias = "log.cleanup.policy")]
        pub cleanup_policy: CleanupPolicy,
        /// A partition is compacted once this part of its sealed segments has not been.
        #[setting(key = "min.cleanable.dirty.ratio", default = "0.5", alias = "log.cleaner.min.cleanable.ratio")]
        pub min_dirty_ratio: Fraction,
        /// How long a tombstone stays after the compaction that first kept it.
        #[setting(key = "delete.retention.ms", default = "1d", alias = "log.cleaner.delete.retention.ms")]
        pub tombstone_retention: Millis,
        /// A segment is not compacted until its newest record is this old.
        #[setting(key = "min.compaction.lag.ms", default = "0", alias = "log.cleaner.min.compaction.lag.ms")]
        pub min_compaction_lag: Millis,
        /// A record that is this old has its segment sealed and compacted, whatever the dirty ratio.
        #[setting(
            key = "max.compaction.lag.ms", default = "9223372036854775807", range = "1..",
            alias = "log.cleaner.max.compaction.lag.ms"
        )]
        pub max_compaction_lag: Millis,
        /// How a new schema has to relate to the latest: `BACKWARD`, `FORWARD` or `FULL`, each also with `_TRANSITIVE`
        /// for all versions; or `ALWAYS_COMPATIBLE` or `ALWAYS_INCOMPATIBLE`.
        #[setting(key = "schema.compatibility", default = "FULL")]
        pub schema_compatibility: Compatibility,
        /// Whether Pulsar producers without a schema are refused once the topic has one.
        #[setting(key = "schema.validation.enforce", default = "false")]
        pub enforces_schema: bool,
        /// Whether clients may add schemas, and not only operators.
        #[setting(key = "schema.auto.update", default = "true")]
        pub updates_schema: bool,
        /// A message that is this old counts as acknowledged by every Pulsar subscription. -1 sets no limit.
        #[setting(key = "message.ttl.ms", default = "-1", range = "-1..")]
        pub ttl: Millis,
        /// The size that a Pulsar subscription's backlog may have in one partition. -1 sets no limit.
        #[setting(key = "backlog.quota.bytes", default = "-1", range = "-1..")]
        pub backlog_quota_bytes: Size,
        /// The age that the oldest message of a Pulsar subscription's backlog may have. -1 sets no limit.
        #[setting(key = "backlog.quota.ms", default = "-1", range = "-1..")]
        pub backlog_quota_ms: Millis,
        /// What happens beyond `backlog.quota.bytes`: `hold` makes producers wait, `refuse` gives them an error, and
        /// `skip` acknowledges the oldest of the backlog.
        #[setting(key = "backlog.quota.size.policy", default = "hold")]
        pub backlog_bytes_policy: QuotaPolicy,
        /// What happens beyond `backlog.quota.ms`: `hold`, `refuse` or `skip`.
        #[setting(key = "backlog.quota.age.policy", default = "hold")]
        pub backlog_ms_policy: QuotaPolicy,
        /// Whether a message that a Pulsar producer sends again, by its name and sequence id, is stored only once.
        #[setting(key = "deduplication.enable", default = "false")]
        pub deduplicates: bool,
        /// A Pulsar consumer that shares a subscription gets no more while it has this many messages unacknowledged. 0
        /// sets no limit.
        #[setting(key = "max.unacked.per.consumer", default = "50000")]
        pub max_unacked_per_consumer: u32,
        /// The same limit for all consumers of a subscription together. 0 sets no limit.
        #[setting(key = "max.unacked.per.subscription", default = "200000")]
        pub max_unacked_per_subscription: u32,
    }
    with {
        pub tiering_origin: TieringOrigin,
    }
}

/// How much is kept. `None` sets no limit.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Retention {
    pub bytes: Option<u64>,
    pub ms: Option<i64>,
}

/// The value of a local retention setting that stands for the total one.
pub(crate) const AS_TOTAL: i64 = -2;

impl TopicSettings {
    /// No limit unless the cleanup policy deletes.
    pub fn retention(&self) -> Retention {
        match self.cleanup_policy.deletes {
            true => Retention { bytes: self.retention_bytes.limit(), ms: self.retention_ms.limit() },
            false => Retention { bytes: None, ms: None },
        }
    }

    /// Whether segments are offloaded and evicted.
    pub fn offloads(&self) -> bool {
        self.is_tiered && !self.is_offload_paused
    }

    /// Whether whatever the bucket holds of the topic is to go.
    pub fn drops_remote(&self) -> bool {
        !self.is_tiered && self.may_drop_remote
    }

    pub fn recoding(&self) -> Option<Recoding> {
        let level = |codec| if codec == Codec::Gzip { self.gzip_level } else { self.zstd_level };
        self.compression.0.map(|codec| Recoding { codec, level: level(codec) })
    }

    /// The timestamps that a producer may send.
    pub fn timestamps(&self, now_ms: i64) -> RangeInclusive<i64> {
        match (self.timestamp_type, self.max_timestamp_behind.0) {
            (TimestampType::Append, _) => i64::MIN..=i64::MAX,
            (_, i64::MAX) => i64::MIN..=now_ms.saturating_add(self.max_timestamp_ahead.0),
            (_, behind_ms) => now_ms.saturating_sub(behind_ms)..=now_ms.saturating_add(self.max_timestamp_ahead.0),
        }
    }

    pub fn local_retention(&self) -> Retention {
        let bytes =
            if self.local_retention_bytes.0 == AS_TOTAL { self.retention_bytes } else { self.local_retention_bytes };
        let ms = if self.local_retention_ms.0 == AS_TOTAL { self.retention_ms } else { self.local_retention_ms };
        Retention { bytes: bytes.limit(), ms: ms.limit() }
    }

    /// [`Self::check`] for the node's defaults, which also asks what they would come to for a topic.
    pub fn check_as_defaults(&self) -> Result<(), TopicError> {
        self.check()?;
        Layers::of_namespace(self).resolve(&mut Default::default())?.check()
    }

    /// Refuses settings that contradict each other.
    pub fn check(&self) -> Result<(), TopicError> {
        let refuse = |reason: String| Err(TopicError::InvalidSetting(reason));
        if self.min_compaction_lag.0 > self.max_compaction_lag.0 {
            return refuse("min.compaction.lag.ms is above max.compaction.lag.ms".into());
        }
        if self.gzip_level == 0 {
            return refuse("compression.gzip.level cannot be 0: expected -1, or a value from 1 to 9".into());
        }
        if !self.is_tiered {
            return Ok(());
        }
        if self.cleanup_policy.compacts {
            return refuse(
                "a compacted topic cannot be tiered: remote.storage.enable needs cleanup.policy=delete".into(),
            );
        }
        let pairs = [
            ("retention.ms", self.retention_ms.0, self.local_retention_ms.0),
            ("retention.bytes", self.retention_bytes.0, self.local_retention_bytes.0),
        ];
        for (key, total, local) in pairs {
            if total >= 0 && (local == -1 || local > total) {
                return refuse(format!("local.{key} is {local}, which would keep more than {key}, {total}, allows"));
            }
            if self.is_offload_paused && local != AS_TOTAL && local != total {
                return refuse(format!(
                    "with remote.log.copy.disable nothing is evicted, so local.{key} must be -2 or equal to {key}"
                ));
            }
        }
        Ok(())
    }

    /// Refuses a change that would lose records without consent.
    pub(crate) fn check_change_from(&self, old: &Self) -> Result<(), TopicError> {
        if !old.is_tiered || self.is_tiered {
            return Ok(());
        }
        let reason = match (old.tiering_origin, self.may_drop_remote) {
            (_, false) if self.cleanup_policy.compacts => return Self { is_tiered: true, ..self.clone() }.check(),
            // What a policy has offloaded stays in the bucket when the policy goes.
            (TieringOrigin::Derived, false) => return Ok(()),
            (TieringOrigin::Derived, true) if self.tiering_origin != TieringOrigin::Stated => {
                "with remote.log.delete.on.disable=true, ending the offload policy would delete the records that are \
                 only in the bucket: set that to false, or confirm with remote.storage.enable=false"
            }
            (_, true) => return Ok(()),
            (_, false) => {
                "turning remote.storage.enable off deletes the records that are only in the bucket: consent with \
                 remote.log.delete.on.disable=true, or keep them with remote.log.copy.disable=true"
            }
        };
        Err(TopicError::InvalidSetting(reason.into()))
    }
}
