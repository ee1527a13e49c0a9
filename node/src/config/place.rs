//! The settings that say where a node runs and what it may use. `firn serve` has a flag for each.

use firn_settings::{Size, Value};
use tracing::Level;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Memory(pub Option<Size>);

impl Value for Memory {
    fn parse(text: &str) -> Result<Self, String> {
        Some(text).filter(|text| !text.trim().is_empty()).map(<Size as Value>::parse).transpose().map(Self)
    }

    fn show(&self) -> String {
        self.0.as_ref().map(Size::show).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogLevel(pub Level);

impl Value for LogLevel {
    fn parse(text: &str) -> Result<Self, String> {
        text.trim().parse().map(Self).map_err(|_| "one of error, warn, info, debug".to_owned())
    }

    fn show(&self) -> String {
        self.0.as_str().to_ascii_lowercase()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogFormat {
    Text,
    Json,
}

firn_settings::words!(LogFormat: "text" = LogFormat::Text, "json" = LogFormat::Json);

firn_settings::settings! {
    /// Where a node runs.
    pub struct PlaceSettings {
        /// As `--data-dir`.
        #[setting(key = "data.dir", default = "./firn-data")]
        pub data_dir: String,
        /// As `--remote`.
        #[setting(key = "remote.url", default = "")]
        pub remote: String,
        /// As `--kafka-listen`.
        #[setting(key = "kafka.listen", default = "127.0.0.1:9092")]
        pub kafka_listen: String,
        /// As `--pulsar-listen`.
        #[setting(key = "pulsar.listen", default = "127.0.0.1:6650")]
        pub pulsar_listen: String,
        /// As `--admin-listen`.
        #[setting(key = "admin.listen", default = "127.0.0.1:8080")]
        pub admin_listen: String,
        /// As `--cores`.
        #[setting(key = "cores", default = "")]
        pub cores: String,
        /// As `--helper-cores`.
        #[setting(key = "helper.cores", default = "")]
        pub helper_cores: String,
        /// As `--memory`.
        #[setting(key = "memory", default = "")]
        pub memory: Memory,
        /// As `--log-level`.
        #[setting(key = "log.level", default = "info")]
        pub log_level: LogLevel,
        /// As `--log-format`.
        #[setting(key = "log.format", default = "text")]
        pub log_format: LogFormat,
    }
}
