use firn_settings::{Millis, Size};

firn_settings::settings! {
    /// What Kafka and Pulsar clients may hold.
    pub struct ClientLimits {
        /// Kafka and Pulsar connections together. A small `--memory` or limit on open files lowers it.
        #[setting(key = "max.connections", default = "100000", range = "1..")]
        pub max_connections: u32,
        /// The most that a batch may decompress to, wherever the node has to look inside it. A small `--memory` lowers
        /// the limit.
        #[setting(key = "max.decompressed.bytes", default = "64MiB", range = "64KiB..=64MiB")]
        pub max_decompressed_bytes: Size,
        /// A connection is closed once the node has waited this long for the rest of one request.
        #[setting(key = "connections.max.half.sent.ms", default = "5m", range = "10..")]
        pub max_half_sent: Millis,
        /// A connection is closed once its client has taken no byte of a waiting reply for this long.
        #[setting(key = "connections.max.unread.ms", default = "5m", range = "10..")]
        pub max_unread: Millis,
    }
}
