use firn_settings::{Millis, Size};

use crate::consumer::Assignor;

firn_settings::settings! {
    /// Consumer groups and their offsets.
    pub struct GroupSettings {
        /// The most groups that the node holds, empty ones included. A small `--memory` lowers the limit.
        #[setting(key = "max.groups", default = "100000", range = "1..")]
        pub max_groups: usize,
        /// How long an empty classic group waits for more members before its first rebalance.
        #[setting(key = "group.initial.rebalance.delay.ms", default = "3s", range = "0..=1h")]
        pub initial_delay: Millis,
        /// The shortest session time-out that a member of a classic group may ask for.
        #[setting(key = "group.min.session.timeout.ms", default = "6s", range = "0..=2147483647")]
        pub min_session: Millis,
        /// The longest session time-out that a member of a classic group may ask for.
        #[setting(key = "group.max.session.timeout.ms", default = "30m", range = "1..=2147483647")]
        pub max_session: Millis,
        /// The most members in a classic group.
        #[setting(key = "group.max.size", default = "2147483647", range = "1..")]
        pub max_size: usize,
        /// A member of a KIP-848 group is removed after this long without a heartbeat.
        #[setting(key = "group.consumer.session.timeout.ms", default = "45s", range = "1..=2147483647")]
        pub consumer_session: Millis,
        /// The least that `group.consumer.session.timeout.ms` may be.
        #[setting(key = "group.consumer.min.session.timeout.ms", default = "1", range = "1..")]
        pub min_consumer_session: Millis,
        /// The most that `group.consumer.session.timeout.ms` may be.
        #[setting(key = "group.consumer.max.session.timeout.ms", default = "2147483647", range = "1..")]
        pub max_consumer_session: Millis,
        /// How often the members of a KIP-848 group are told to send a heartbeat.
        #[setting(key = "group.consumer.heartbeat.interval.ms", default = "5s", range = "1..=2147483647")]
        pub consumer_heartbeat: Millis,
        /// The least that `group.consumer.heartbeat.interval.ms` may be.
        #[setting(key = "group.consumer.min.heartbeat.interval.ms", default = "1", range = "1..")]
        pub min_consumer_heartbeat: Millis,
        /// The most that `group.consumer.heartbeat.interval.ms` may be.
        #[setting(key = "group.consumer.max.heartbeat.interval.ms", default = "2147483647", range = "1..")]
        pub max_consumer_heartbeat: Millis,
        /// The most members in a KIP-848 group.
        #[setting(key = "group.consumer.max.size", default = "2147483647", range = "1..")]
        pub max_consumer_size: usize,
        /// The assignors that members of a KIP-848 group may ask for. The first is the default.
        #[setting(key = "group.consumer.assignors", default = "uniform,range")]
        pub assignors: String,
        /// Which way a group may change protocol while it has members: `bidirectional`, `upgrade` (to KIP-848),
        /// `downgrade` or `disabled`.
        #[setting(key = "group.consumer.migration.policy", default = "bidirectional")]
        pub migration: Migration,
        /// The longest metadata that may be committed with an offset.
        #[setting(key = "offset.metadata.max.bytes", default = "4096", range = "0..=32767")]
        pub max_metadata_bytes: Size,
        /// For how many minutes offsets are kept once no member uses them.
        #[setting(key = "offsets.retention.minutes", default = "10080", range = "1..")]
        pub retention_minutes: i32,
        /// How often offsets and empty groups are checked for expiry.
        #[setting(key = "offsets.retention.check.interval.ms", default = "10m", range = "10..=365d")]
        pub retention_check: Millis,
        /// How often the lag of groups is measured for `/metrics`.
        #[setting(key = "group.lag.interval.ms", default = "5s", range = "10..=1h")]
        pub lag_interval: Millis,
    }
}

/// Which way a group may change protocol while it has members.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Migration {
    Bidirectional,
    Upgrade,
    Downgrade,
    Disabled,
}

firn_settings::words! {
    Migration:
    "bidirectional" = Migration::Bidirectional,
    "upgrade" = Migration::Upgrade,
    "downgrade" = Migration::Downgrade,
    "disabled" = Migration::Disabled
}

impl Migration {
    pub(crate) fn upgrades(self) -> bool {
        matches!(self, Self::Bidirectional | Self::Upgrade)
    }

    pub(crate) fn downgrades(self) -> bool {
        matches!(self, Self::Bidirectional | Self::Downgrade)
    }
}

impl GroupSettings {
    /// Says how the settings contradict each other, if they do.
    pub fn check(&self) -> Result<(), &'static str> {
        let (session_ms, heartbeat_ms) = (self.consumer_session.0, self.consumer_heartbeat.0);
        Err(if self.min_session.0 > self.max_session.0 {
            "group.min.session.timeout.ms is above group.max.session.timeout.ms"
        } else if !(self.min_consumer_session.0..=self.max_consumer_session.0).contains(&session_ms) {
            "group.consumer.session.timeout.ms is outside its min and max settings"
        } else if !(self.min_consumer_heartbeat.0..=self.max_consumer_heartbeat.0).contains(&heartbeat_ms) {
            "group.consumer.heartbeat.interval.ms is outside its min and max settings"
        } else if heartbeat_ms >= session_ms {
            "group.consumer.heartbeat.interval.ms must be below group.consumer.session.timeout.ms"
        } else if self.assignors().count() != self.assignors.split(',').count() {
            "group.consumer.assignors may list only uniform and range"
        } else {
            return Ok(());
        })
    }

    pub(crate) fn assignors(&self) -> impl Iterator<Item = Assignor> {
        self.assignors.split(',').filter_map(|name| Assignor::named(name.trim()))
    }
}
