use firn_settings::{Millis, Size};

use crate::choices::Words;

firn_settings::settings! {
    /// Kafka's topic settings that mean nothing here. They are checked, stored and shown, so that applications that
    /// set them run unchanged.
    pub struct InertSettings {
        /// No effect: there is one replica, and Kafka too asks for no more than there are.
        #[setting(key = "min.insync.replicas", default = "1", range = "1..")]
        min_replicas: i32,
        /// No effect: there are no elections.
        #[setting(key = "unclean.leader.election.enable", default = "false")]
        elects_unclean: bool,
        /// No effect: nothing is replicated.
        #[setting(key = "leader.replication.throttled.replicas", default = "")]
        throttled_leaders: Words,
        /// No effect: nothing is replicated.
        #[setting(key = "follower.replication.throttled.replicas", default = "")]
        throttled_followers: Words,
        /// No effect: every record is on the disk before it is acknowledged.
        #[setting(key = "flush.messages", default = "9223372036854775807", range = "1..", alias = "log.flush.interval.messages")]
        flush_messages: i64,
        /// No effect: every record is on the disk before it is acknowledged.
        #[setting(key = "flush.ms", default = "9223372036854775807", alias = "log.flush.interval.ms")]
        flush_ms: Millis,
        /// No effect: an index has an entry for every 256 KiB.
        #[setting(key = "index.interval.bytes", default = "4096", alias = "log.index.interval.bytes")]
        index_interval: Size,
        /// No effect: an index is as large as it needs to be.
        #[setting(key = "segment.index.bytes", default = "10MiB", range = "4..", alias = "log.index.size.max.bytes")]
        index_bytes: Size,
        /// No effect: segments that come due together are sealed in turn, in the background.
        #[setting(key = "segment.jitter.ms", default = "0", alias = "log.roll.jitter.ms")]
        jitter: Millis,
        /// No effect: no acknowledgement waits for a segment's file.
        #[setting(key = "preallocate", default = "false", alias = "log.preallocate")]
        preallocates: bool,
        /// No effect: a file goes as soon as it is no longer needed.
        #[setting(key = "file.delete.delay.ms", default = "1m", alias = "log.segment.delete.delay.ms")]
        delete_delay: Millis,
        /// No effect: no client that would need an older message format is served.
        #[setting(key = "message.downconversion.enable", default = "true", alias = "log.message.downconversion.enable")]
        converts_down: bool,
        /// No effect: LZ4 is written at its one fast level.
        #[setting(key = "compression.lz4.level", default = "9", range = "1..=17")]
        lz4_level: i32,
    }
}
