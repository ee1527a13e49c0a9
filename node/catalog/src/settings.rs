use firn_settings::{Millis, Settings, Size, Value, nearest};

use crate::error::TopicError;

firn_settings::settings! {
    /// How topics come to be.
    pub struct CatalogSettings {
        /// Partitions of a topic that is created without a count.
        #[setting(key = "num.partitions", default = "1", range = "1..=1000000")]
        pub default_partitions: u32,
        /// Whether a client that asks about a missing topic may have it created.
        #[setting(key = "auto.create.topics.enable", default = "true")]
        pub auto_create: bool,
        /// The most partitions that the node holds, over all topics.
        #[setting(key = "max.partitions", default = "100000", range = "1..=10000000")]
        pub max_partitions: u32,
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
        /// Whether sealed segments are offloaded to the bucket.
        #[setting(key = "remote.storage.enable", default = "false")]
        pub is_tiered: bool,
        /// An offloaded segment is evicted from the disk once its newest record is this old. -2 follows
        /// `retention.ms`, and -1 sets no limit.
        #[setting(key = "local.retention.ms", default = "-2", range = "-2..", alias = "log.local.retention.ms")]
        pub local_retention_ms: Millis,
        /// A partition's oldest offloaded segments are evicted while at least this much remains on the disk. -2
        /// follows `retention.bytes`, and -1 sets no limit.
        #[setting(key = "local.retention.bytes", default = "-2", range = "-2..", alias = "log.local.retention.bytes")]
        pub local_retention_bytes: Size,
        /// The largest record batch that is accepted, as it is sent.
        #[setting(key = "max.message.bytes", default = "1048588", range = "0..=2147483647", alias = "message.max.bytes")]
        pub max_batch_bytes: Size,
        /// What becomes of old records: `delete` expires them.
        #[setting(key = "cleanup.policy", default = "delete", alias = "log.cleanup.policy")]
        pub cleanup_policy: CleanupPolicy,
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum CleanupPolicy {
    Delete,
}

impl Value for CleanupPolicy {
    fn parse(text: &str) -> Result<Self, String> {
        (text.trim() == "delete").then_some(Self::Delete).ok_or("delete, as compaction is not supported".to_owned())
    }

    fn show(&self) -> String {
        "delete".to_owned()
    }
}

/// How much is kept. `None` sets no limit.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Retention {
    pub bytes: Option<u64>,
    pub ms: Option<i64>,
}

/// The value of a local retention setting that stands for the total one.
const AS_TOTAL: i64 = -2;

impl TopicSettings {
    pub fn retention(&self) -> Retention {
        Retention { bytes: self.retention_bytes.limit(), ms: self.retention_ms.limit() }
    }

    pub fn local_retention(&self) -> Retention {
        let bytes =
            if self.local_retention_bytes.0 == AS_TOTAL { self.retention_bytes } else { self.local_retention_bytes };
        let ms = if self.local_retention_ms.0 == AS_TOTAL { self.retention_ms } else { self.local_retention_ms };
        Retention { bytes: bytes.limit(), ms: ms.limit() }
    }

    /// Sets one of a topic's own settings. The broker's names for them are not accepted here, as in Kafka.
    pub(crate) fn set_for_topic(&mut self, key: &str, text: &str) -> Result<(), TopicError> {
        let keys = || Self::DECLARED.iter().map(|declaration| declaration.key);
        if !keys().any(|known| known == key) {
            let hint = nearest(key, keys()).map(|near| format!("; did you mean {near}?")).unwrap_or_default();
            let key: String = key.chars().take(100).collect();
            return Err(TopicError::InvalidSetting(format!("firn has no topic setting {key:?}{hint}")));
        }
        self.set(key, text).map(drop).map_err(|error| TopicError::InvalidSetting(error.to_string()))
    }

    /// Refuses settings that contradict each other.
    pub fn check(&self) -> Result<(), TopicError> {
        let pairs = [
            ("retention.ms", self.retention_ms.0, self.local_retention_ms.0),
            ("retention.bytes", self.retention_bytes.0, self.local_retention_bytes.0),
        ];
        for (key, total, local) in pairs {
            if self.is_tiered && total >= 0 && (local == -1 || local > total) {
                let reason = format!("local.{key} is {local}, which would keep more than {key}, {total}, allows");
                return Err(TopicError::InvalidSetting(reason));
            }
        }
        Ok(())
    }
}
