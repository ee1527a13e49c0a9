//! Google Cloud Storage, by its JSON API, which is the one that emulators serve in full.
//!
//! An object's generation is its version. Each write carries its CRC32C, which the server verifies.

mod api;
mod failure;
mod resource;
mod session;
mod uploads;

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use self::api::{Api, Placement};
use self::session::Session;
use crate::backend::Backend;
use crate::error::Outcome;
use crate::key::check_key;
use crate::rest::{header, receive_exactly, receive_range, required};
use crate::watchdog::Watchdog;
use crate::{Condition, DatedUploads, Entry, Object, Options, Page, Part, Upload, Version};

pub(crate) struct Bucket {
    api: Api,
}

impl Bucket {
    pub fn new(name: &str, prefix: &str, options: &Options) -> Outcome<Self> {
        let timeout = options.settings.request_timeout.duration();
        Ok(Self { api: Api::new(Session::from_environment()?, name, prefix, timeout) })
    }
}

#[async_trait]
impl Backend for Bucket {
    /// One name takes one write a second.
    const THROTTLED_WRITE_PAUSE: Duration = Duration::from_secs(1);

    async fn get(&self, key: String, watchdog: Watchdog) -> Outcome<Object> {
        let reply = self.api.download(&key, None, &watchdog).await?;
        let version = Version(required(header(&reply, "x-goog-generation"), "a generation")?.to_owned());
        let size_bytes = required(reply.content_length(), "a size")?;
        Ok(Object { body: receive_exactly(reply, size_bytes, &watchdog).await?, version })
    }

    async fn get_range(&self, key: String, range: Range<u64>, watchdog: Watchdog) -> Outcome<Bytes> {
        receive_range(self.api.download(&key, Some(&range), &watchdog).await?, &range, &watchdog).await
    }

    async fn size(&self, key: String, watchdog: Watchdog) -> Outcome<u64> {
        self.api.describe(&key, &watchdog).await?.size_bytes()
    }

    async fn put(&self, key: String, body: Vec<Bytes>, condition: Condition, watchdog: Watchdog) -> Outcome<Version> {
        self.api.insert(&key, body, Placement::Lasting(condition), &watchdog).await?.version()
    }

    async fn begin_upload(&self, key: String, watchdog: Watchdog) -> Outcome<Upload> {
        uploads::begin(&self.api, key, &watchdog).await
    }

    async fn put_part(&self, upload: Upload, number: u32, body: Vec<Bytes>, watchdog: Watchdog) -> Outcome<Part> {
        uploads::put_part(&self.api, &upload, number, body, &watchdog).await
    }

    async fn complete_upload(&self, upload: Upload, parts: Vec<Part>, watchdog: Watchdog) -> Outcome<()> {
        uploads::complete(&self.api, &upload, &parts, &watchdog).await
    }

    async fn abort_upload(&self, upload: Upload, watchdog: Watchdog) -> Outcome<()> {
        uploads::abort(&self.api, &upload, &watchdog).await
    }

    async fn list_uploads(&self, prefix: String, watchdog: Watchdog) -> Outcome<DatedUploads> {
        uploads::list(&self.api, &prefix, &watchdog).await
    }

    async fn delete(&self, keys: Vec<String>, watchdog: Watchdog) -> Outcome<()> {
        self.api.delete(keys, &watchdog).await
    }

    async fn list(&self, prefix: String, from: Option<String>, watchdog: Watchdog) -> Outcome<Page> {
        let listing = self.api.list(&prefix, from.as_deref(), &watchdog).await?;
        let mut entries = Vec::new();
        for object in listing.items {
            // That leaves out the pieces of uploads, and the markers that consoles make for folders.
            if check_key(&object.name).is_ok() {
                let (size_bytes, modified_ms) = (object.size_bytes()?, object.modified_ms()?);
                entries.push(Entry { key: object.name, size_bytes, modified_ms });
            }
        }
        Ok(Page { entries, next: listing.next_page_token })
    }
}
