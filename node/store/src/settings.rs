//! How calls to the bucket are timed, retried and bounded.

use firn_settings::{Fraction, Millis, Size, Value};

use crate::error::{Failure, Outcome};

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
        /// The least time for which a GET is silent before a second one races it. The wait is longer if recent reads
        /// of that size were slow too.
        #[setting(key = "remote.second.get.min.ms", default = "50", range = "4..=3600000")]
        pub second_get_floor: Millis,
        /// The most that second GETs add to the bytes read, as a share of them. 0 turns second GETs off.
        #[setting(key = "remote.second.get.share", default = "0.05")]
        pub second_get_share: Fraction,
        /// The most segment data that the node uploads in a second. 0 is no limit.
        #[setting(key = "remote.upload.max.bytes.per.second", default = "0", range = "0..=1024GiB")]
        pub upload_rate: Size,
        /// The most segment data that the node downloads in a second. 0 is no limit.
        #[setting(key = "remote.download.max.bytes.per.second", default = "0", range = "0..=1024GiB")]
        pub download_rate: Size,
        /// Where a request names its bucket: `path`, `host`, or `auto`, which is `path` with a custom endpoint.
        #[setting(key = "remote.s3.addressing", default = "auto")]
        pub s3_addressing: Addressing,
        /// The checksum by which the server verifies an upload: `crc32c`, or the slower `md5` for a server that
        /// refuses or ignores CRC32C.
        #[setting(key = "remote.s3.checksum", default = "crc32c")]
        pub s3_checksum: Checksum,
        /// How S3 encrypts each new object: `AES256`, `aws:kms`, or `default`, which leaves it to the bucket.
        #[setting(key = "remote.s3.encryption", default = "default")]
        pub s3_encryption: ServerEncryption,
        /// The id, alias or ARN of the key for `aws:kms`. If it is empty, S3 uses the key that AWS manages.
        #[setting(key = "remote.s3.kms.key.id", default = "")]
        pub s3_kms_key_id: String,
        /// The storage class of new segment data: `STANDARD`, `STANDARD_IA`, `ONEZONE_IA`, `INTELLIGENT_TIERING` or
        /// `GLACIER_IR`. Heads, indexes and metadata are always `STANDARD`.
        #[setting(key = "remote.s3.storage.class", default = "STANDARD")]
        pub s3_storage_class: StorageClass,
    }
}

impl StoreSettings {
    pub(crate) fn check(&self, is_s3: bool) -> Outcome<()> {
        let key_id = &self.s3_kms_key_id;
        let asks_of_s3 =
            self.s3_encryption != ServerEncryption::Default || self.s3_storage_class != StorageClass::Standard;
        if !key_id.is_empty() && self.s3_encryption != ServerEncryption::Kms {
            Err(Failure::invalid("remote.s3.kms.key.id needs remote.s3.encryption=aws:kms"))
        } else if key_id.len() > 2048 || !key_id.bytes().all(|byte| byte.is_ascii_graphic()) {
            Err(Failure::invalid("remote.s3.kms.key.id is not the id, alias or ARN of a key"))
        } else if asks_of_s3 && !is_s3 {
            Err(Failure::invalid("remote.s3.encryption and remote.s3.storage.class need an s3:// bucket"))
        } else if (self.s3_addressing != Addressing::Auto || self.s3_checksum != Checksum::Crc32c) && !is_s3 {
            Err(Failure::invalid("remote.s3.addressing and remote.s3.checksum need an s3:// bucket"))
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerEncryption {
    Default,
    Aes256,
    Kms,
}

firn_settings::words!(ServerEncryption: "default" = Self::Default, "AES256" = Self::Aes256, "aws:kms" = Self::Kms);

/// The classes whose objects can be read at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageClass {
    Standard,
    StandardIa,
    OneZoneIa,
    IntelligentTiering,
    GlacierIr,
}

impl StorageClass {
    /// In the order of the variants.
    const NAMES: [&str; 5] = ["STANDARD", "STANDARD_IA", "ONEZONE_IA", "INTELLIGENT_TIERING", "GLACIER_IR"];
}

impl Value for StorageClass {
    fn parse(text: &str) -> Result<Self, String> {
        let choices = [Self::Standard, Self::StandardIa, Self::OneZoneIa, Self::IntelligentTiering, Self::GlacierIr];
        let found = choices.into_iter().find(|choice| choice.show() == text.trim());
        found.ok_or_else(|| format!("a class that can be read at once: {}", Self::NAMES.join(", ")))
    }

    fn show(&self) -> String {
        Self::NAMES[*self as usize].to_owned()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    Auto,
    Path,
    Host,
}

firn_settings::words!(Addressing: "auto" = Self::Auto, "path" = Self::Path, "host" = Self::Host);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksum {
    Crc32c,
    Md5,
}

firn_settings::words!(Checksum: "crc32c" = Self::Crc32c, "md5" = Self::Md5);
