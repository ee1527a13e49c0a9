use firn_catalog::{CatalogSettings, InertSettings, TopicSettings};
use firn_log::LogSettings;
use firn_settings::{Fraction, Millis, Size};
use firn_tier::TierSettings;

use crate::check::CheckSettings;

firn_settings::settings! {
    /// Retention, offload and reads.
    pub struct EngineSettings {
        /// How often every partition is checked for segments to seal, evict or expire.
        #[setting(key = "log.retention.check.interval.ms", default = "1s", range = "10..=1h")]
        pub check_interval: Millis,
        /// How long a read waits for the bucket before it returns without those records. The download goes on.
        #[setting(key = "remote.fetch.max.wait.ms", default = "500", range = "1..=1m")]
        pub remote_wait: Millis,
        /// Partitions that each shard offloads at once.
        #[setting(key = "offload.max.concurrent.partitions", default = "4", range = "1..=64")]
        pub concurrent_offloads: usize,
        /// A partition forgets an idempotent producer that has appended nothing for this long.
        #[setting(key = "producer.id.expiration.ms", default = "1d", range = "1..")]
        pub producer_expiry: Millis,
        /// While more than this part of the filesystem is in use, the oldest offloaded segments are evicted, whatever
        /// local retention and the deletion lag say. 1 turns that off.
        #[setting(key = "disk.eviction.threshold", default = "0.85")]
        pub eviction_threshold: Fraction,
        /// Segment writes and reads for offload that each shard has in flight. `firn tune disk` finds a good value.
        #[setting(key = "disk.background.max.bytes", default = "2MiB", range = "64KiB..=1GiB")]
        pub background_bytes: Size,
        /// Reads of segments that each shard has in flight. `firn tune disk` finds a good value.
        #[setting(key = "disk.catchup.max.bytes", default = "2MiB", range = "64KiB..=1GiB")]
        pub catch_up_bytes: Size,
        /// `/ready` fails while a journal write, or a shard, has been stuck for this long.
        #[setting(key = "journal.stall.ms", default = "10s", range = "100..=1h")]
        pub stall: Millis,
    }
}

/// The settings of the engine and of everything under it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeSettings {
    pub engine: EngineSettings,
    pub check: CheckSettings,
    pub catalog: CatalogSettings,
    pub topic_defaults: TopicSettings,
    /// Kept only to be shown.
    pub inert: InertSettings,
    pub log: LogSettings,
    pub tier: TierSettings,
}
