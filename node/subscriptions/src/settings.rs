firn_settings::settings! {
    /// Subscriptions and Pulsar's producers.
    pub struct SubscriptionSettings {
        /// The most subscriptions that the node holds. Each counts once for each partition, and so does a reader. A
        /// small `--memory` lowers the limit.
        #[setting(key = "max.subscriptions", default = "1000000", range = "1..")]
        pub max_subscriptions: usize,
        /// The most Pulsar producers that are attached or waiting. Each counts once for each partition. A small
        /// `--memory` lowers the limit.
        #[setting(key = "max.producers", default = "1000000", range = "1..")]
        pub max_producers: usize,
    }
}
