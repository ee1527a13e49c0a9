//! What the server says of objects.

use chrono::DateTime;
use serde::Deserialize;

use crate::Version;
use crate::error::{Failure, Outcome};
use crate::rest::required;

/// The fields of a [`Resource`], to ask for no others.
pub(super) const FIELDS: &str = "name,size,generation,crc32c,updated";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Resource {
    pub name: String,
    size: String,
    generation: Option<String>,
    crc32c: String,
    updated: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listing {
    #[serde(default)]
    pub items: Vec<Resource>,
    pub next_page_token: Option<String>,
}

/// What an object's bytes are known by.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Contents {
    pub size_bytes: u64,
    pub crc32c: u32,
}

impl Contents {
    pub fn followed_by(self, next: Self) -> Self {
        // A join takes a size of 32 bits, so a longer run is passed in steps.
        let (mut shifted, mut left_bytes) = (self.crc32c, next.size_bytes);
        while left_bytes > 0 {
            let step_bytes = u32::try_from(left_bytes).unwrap_or(u32::MAX);
            shifted = firn_checksum::crc32c_join(shifted, 0, step_bytes);
            left_bytes -= u64::from(step_bytes);
        }
        Self { size_bytes: self.size_bytes + next.size_bytes, crc32c: shifted ^ next.crc32c }
    }
}

impl Resource {
    pub fn size_bytes(&self) -> Outcome<u64> {
        required(self.size.parse().ok(), "a size")
    }

    pub fn modified_ms(&self) -> Outcome<i64> {
        required(DateTime::parse_from_rfc3339(&self.updated).ok(), "a time").map(|time| time.timestamp_millis())
    }

    pub fn version(self) -> Outcome<Version> {
        required(self.generation, "a generation").map(Version)
    }

    pub fn contents(&self) -> Outcome<Contents> {
        let crc32c = base64_simd::STANDARD.decode_to_vec(&self.crc32c).ok().and_then(|bytes| bytes.try_into().ok());
        Ok(Contents { size_bytes: self.size_bytes()?, crc32c: u32::from_be_bytes(required(crc32c, "a CRC32C")?) })
    }

    pub fn holding(self, sent: Contents) -> Outcome<Self> {
        if self.contents()? == sent {
            Ok(self)
        } else {
            Err(Failure::unavailable("the stored object's size or CRC32C is not that of what was sent"))
        }
    }
}
