//! How calls to the bucket are timed, retried and bounded.

use firn_settings::{Millis, Value};

firn_settings::settings! {
    /// How the node talks to its bucket.
    pub struct StoreSettings {
        /// How long a request to the bucket may go without progress before it is given up and retried.
        #[setting(key = "remote.request.timeout.ms", default = "15000", range = "10..=3600000")]
        pub request_timeout: Millis,
        /// How many times a request is tried before its failure is reported.
        #[setting(key = "remote.request.attempts", default = "4", range = "1..=100")]
        pub request_attempts: u32,
        /// The pause before the first retry. It doubles with each further one, and up to half is taken off at random.
        #[setting(key = "remote.retry.backoff.ms", default = "50", range = "1..=60000")]
        pub retry_backoff: Millis,
        /// The longest pause before a retry.
        #[setting(key = "remote.retry.backoff.max.ms", default = "2000", range = "1..=600000")]
        pub retry_backoff_max: Millis,
        /// The most reads and listings in flight to the bucket.
        #[setting(key = "remote.max.concurrent.reads", default = "512", range = "1..=4096")]
        pub max_concurrent_reads: usize,
        /// The most writes and deletes in flight to the bucket.
        #[setting(key = "remote.max.concurrent.writes", default = "32", range = "1..=4096")]
        pub max_concurrent_writes: usize,
        /// Where a request names its bucket: `path`, `host`, or `auto`, which is `path` with a custom endpoint.
        #[setting(key = "remote.s3.addressing", default = "auto")]
        pub s3_addressing: Addressing,
        /// The checksum by which the server verifies an upload: `crc32c`, or the slower `md5` for a server that
        /// refuses or ignores CRC32C.
        #[setting(key = "remote.s3.checksum", default = "crc32c")]
        pub s3_checksum: Checksum,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    Auto,
    Path,
    Host,
}

impl Value for Addressing {
    fn parse(text: &str) -> Result<Self, String> {
        let mut choices = [Self::Auto, Self::Path, Self::Host].into_iter();
        choices.find(|choice| choice.show() == text.trim()).ok_or_else(|| "auto, path or host".to_owned())
    }

    fn show(&self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksum {
    Crc32c,
    Md5,
}

impl Value for Checksum {
    fn parse(text: &str) -> Result<Self, String> {
        let mut choices = [Self::Crc32c, Self::Md5].into_iter();
        choices.find(|choice| choice.show() == text.trim()).ok_or_else(|| "crc32c or md5".to_owned())
    }

    fn show(&self) -> String {
        format!("{self:?}").to_lowercase()
    }
}
