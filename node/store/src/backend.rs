//! What a real store has to provide.

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::error::Outcome;
use crate::watchdog::Watchdog;
use crate::{Condition, DatedUploads, Object, Page, Part, Upload, Version};

/// One attempt at each operation of [`Store`](crate::Store). The driver has checked the arguments, and adds the
/// runtime, the limits, the retries and the metrics. An attempt reports the bytes that it moves to its watchdog, and
/// any request beyond its one.
#[async_trait]
pub(crate) trait Backend: Send + Sync + 'static {
    /// Added to the pause before a write is retried, if the server had asked for fewer requests.
    const THROTTLED_WRITE_PAUSE: Duration = Duration::ZERO;

    async fn get(&self, key: String, watchdog: Watchdog) -> Outcome<Object>;
    async fn get_range(&self, key: String, range: Range<u64>, watchdog: Watchdog) -> Outcome<Bytes>;
    async fn size(&self, key: String, watchdog: Watchdog) -> Outcome<u64>;
    async fn put(&self, key: String, body: Vec<Bytes>, condition: Condition, watchdog: Watchdog) -> Outcome<Version>;
    async fn begin_upload(&self, key: String, watchdog: Watchdog) -> Outcome<Upload>;
    async fn put_part(&self, upload: Upload, number: u32, body: Vec<Bytes>, watchdog: Watchdog) -> Outcome<Part>;
    async fn complete_upload(&self, upload: Upload, parts: Vec<Part>, watchdog: Watchdog) -> Outcome<()>;
    async fn abort_upload(&self, upload: Upload, watchdog: Watchdog) -> Outcome<()>;
    async fn list_uploads(&self, prefix: String, watchdog: Watchdog) -> Outcome<DatedUploads>;
    /// At most one page of keys.
    async fn delete(&self, keys: Vec<String>, watchdog: Watchdog) -> Outcome<()>;
    async fn list(&self, prefix: String, from: Option<String>, watchdog: Watchdog) -> Outcome<Page>;
}
