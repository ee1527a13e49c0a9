use firn_settings::Millis;

firn_settings::settings! {
    /// The admin listener.
    pub struct AdminSettings {
        /// Without sign-in, a request that comes over loopback must name an IP address or `localhost` as its host, or
        /// one of these names, between commas. That keeps out web pages whose own name leads to loopback.
        #[setting(key = "admin.host.names", default = "")]
        pub host_names: String,
        /// A shard that has not run for this long gets one warning in the log, and counts in `firn_shard_stalls_total`.
        #[setting(key = "shard.stall.ms", default = "1s", range = "250..=1h")]
        pub shard_stall: Millis,
    }
}
